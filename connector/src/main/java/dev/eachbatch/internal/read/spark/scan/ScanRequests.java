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
import java.util.stream.Stream;

/**
 * The requests whose rows together make up a scan, and the fields of those rows.
 *
 * @param fallback replaces a skip scan that has no snapshot and needs several statements. Between
 *     two statements, an update could move a row to a value that the scan has passed.
 */
record ScanRequests(
    List<ReadRequest> requests, List<Field> fields, Optional<ReadRequest> fallback) {
  ScanRequests(List<ReadRequest> requests, List<Field> fields) {
    this(requests, fields, Optional.empty());
  }

  AccessPath path() {
    return requests.get(0).path();
  }

  ResolvedTable target() {
    return path().target();
  }

  /** Returns whether the field is an instant that is made from a local time in the JVM's zone. */
  boolean readsInJvmZone(int position) {
    return fields.get(position).struct().dataType().simpleString().matches("(array<)*timestamp>*")
        && columnsAt(position).anyMatch(column -> column.type().scalar().is("timestamp", "time"));
  }

  private Stream<Column> columnsAt(int position) {
    String name = fields.get(position).struct().name();
    return target().columns().stream().filter(column -> column.name().equals(name));
  }

  /** Samples a numeric field, and returns the most decimal places that the sample has. */
  Optional<Integer> sampledPlaces(int position) {
    List<Column> columns = columnsAt(position).filter(c -> c.type().is("numeric")).toList();
    try (Session session = Sessions.of(target().options()).underGivenSnapshot().open("catalog")) {
      return NumericSample.of(session, target(), columns).values().stream()
          .findFirst()
          .map(Digits::places);
    }
  }

  /**
   * Returns the fields with their guards. A MERGE's old values get the same marks as the guarded
   * new ones, so that the two compare.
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

  /** Returns whether both scans give the same rows in the same way. */
  boolean same(ScanRequests other) {
    return target().options() == other.target().options()
        && Field.schema(fields).equals(Field.schema(other.fields))
        && asked().equals(other.asked());
  }

  /** Lists what makes scans equal. That omits the table, whose statistics vary between loads. */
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
