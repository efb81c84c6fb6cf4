package dev.eachbatch.internal.spark.scan;

import dev.eachbatch.internal.postgres.Request;
import dev.eachbatch.internal.postgres.Route;
import dev.eachbatch.internal.postgres.Target;
import dev.eachbatch.internal.types.Field;
import java.util.List;
import java.util.Optional;

/**
 * The requests whose rows, together, are a scan's, and the fields that those rows have.
 *
 * @param otherwise takes the place of a skip scan that would need several statements and has no
 *     snapshot: between two, an update could move a row to a value that has been passed
 */
record Read(List<Request> requests, List<Field> fields, Optional<Request> otherwise) {
  Read(List<Request> requests, List<Field> fields) {
    this(requests, fields, Optional.empty());
  }

  Route route() {
    return requests.get(0).route();
  }

  Target target() {
    return route().target();
  }

  /** Whether both give the same rows, in the same way. */
  boolean same(Read other) {
    return target().options() == other.target().options()
        && Field.schema(fields).equals(Field.schema(other.fields))
        && asked().equals(other.asked());
  }

  /** Without the target, whose sizes and statistics differ from one description to the next. */
  private List<List<Object>> asked() {
    return requests.stream()
        .map(
            request ->
                List.<Object>of(
                    request.route().strategy(),
                    request.route().key(),
                    request.route().source(),
                    request.route().bounds(),
                    request.route().alternatives(),
                    request.select(),
                    request.limit(),
                    request.misplaced()))
        .toList();
  }
}
