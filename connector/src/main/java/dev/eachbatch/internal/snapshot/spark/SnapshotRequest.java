package dev.eachbatch.internal.snapshot.spark;

import dev.eachbatch.internal.spark.compat.DriverEndpoint;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;

/** What a task tells the driver when it asks for its snapshot. */
record SnapshotRequest(
    int stage, int partition, String table, int scan, boolean shared, int statements) {
  /** In a task. */
  Optional<String> ask(String tag) {
    return DriverEndpoint.ask(
            endpoint(tag), List.of(stage, partition, table, scan, shared, statements))
        .stream()
        .map(String.class::cast)
        .findFirst();
  }

  /** On the driver, from now on. */
  static void answer(String tag, Function<SnapshotRequest, Optional<String>> answers) {
    new DriverEndpoint(parts -> answers.apply(of(parts)).stream().toList()).start(endpoint(tag));
  }

  private static SnapshotRequest of(List<?> parts) {
    return new SnapshotRequest(
        (Integer) parts.get(0),
        (Integer) parts.get(1),
        (String) parts.get(2),
        (Integer) parts.get(3),
        (Boolean) parts.get(4),
        (Integer) parts.get(5));
  }

  private static String endpoint(String tag) {
    return "eachbatch-snapshots-" + tag;
  }
}
