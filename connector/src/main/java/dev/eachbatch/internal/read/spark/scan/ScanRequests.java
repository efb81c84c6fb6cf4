package dev.eachbatch.internal.read.spark.scan;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Digits;
import dev.eachbatch.internal.plan.resolve.NumericSample;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.postgres.types.codec.ReadGuard;
import dev.eachbatch.internal.read.AccessPath;
import dev.eachbatch.internal.read.ReadRequest;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.spark.sql.types.StructField;

/**
 * The requests whose rows, together, are a scan's, and the fields that those rows have.
 *
 * @param otherwise takes the place of a skip scan that would need several statements and has no
 *     snapshot: between two, an update could move a row to a value that has been passed
 */
record ScanRequests(
    List<ReadRequest> requests, List<Field> fields, Optional<ReadRequest> otherwise) {
  ScanRequests(List<ReadRequest> requests, List<Field> fields) {
    this(requests, fields, Optional.empty());
  }

  AccessPath path() {
    return requests.get(0).path();
  }

  ResolvedTable target() {
    return path().target();
  }

  /** Whether that field is an instant, made of a local time. */
  boolean readsInJvmZone(int position) {
    StructField field = fields.get(position).struct();
    return field.dataType().simpleString().matches("(array<)*timestamp>*")
        && target().columns().stream()
            .anyMatch(
                column ->
                    column.name().equals(field.name())
                        && column.type().scalar().is("timestamp", "time"));
  }

  Optional<Integer> sampledPlaces(int position) {
    String name = fields.get(position).struct().name();
    List<Column> columns =
        target().columns().stream()
            .filter(column -> column.name().equals(name) && column.type().is("numeric"))
            .toList();
    try (Session session = Sessions.of(target().options()).underGivenSnapshot().open("catalog")) {
      return Optional.ofNullable(NumericSample.of(session, target(), columns).get(name))
          .map(Digits::places);
    }
  }

  /**
   * Its fields under these guards. The old values of a MERGE must compare with the guarded new
   * ones.
   */
  List<Field> guarded(Map<Integer, ReadGuard> guards) {
    List<Field> guarded = new ArrayList<>();
    for (Field field : fields) {
      ReadGuard guard =
          field.struct().name().equals(ChangeColumns.OLD)
              ? new ReadGuard.Marks(true)
              : guards.get(guarded.size());
      guarded.add(guard == null ? field : field.guarded(guard));
    }
    return guarded;
  }

  /** Whether both give the same rows, in the same way. */
  boolean same(ScanRequests other) {
    return target().options() == other.target().options()
        && Field.schema(fields).equals(Field.schema(other.fields))
        && asked().equals(other.asked());
  }

  /** Without the target, whose sizes and statistics differ from one description to the next. */
  private List<Object> asked() {
    List<Object> asked = new ArrayList<>();
    for (ReadRequest request : requests) {
      AccessPath way = request.path();
      asked.add(List.of(way.strategy(), way.key(), way.source(), way.bounds(), way.alternatives()));
      asked.add(List.of(request.select(), request.limit(), request.misplaced()));
    }
    return asked;
  }
}
