package dev.eachbatch.internal.snapshot.spark;

import dev.eachbatch.internal.spark.compat.DriverEndpoint;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;

/** A task's request for its snapshot. It travels to the driver as a list of JDK values. */
record SnapshotRequest(int stage, int partition, SnapshotClaim claim) {
  private static final String ENDPOINT = "eachbatch-snapshots-";

  Optional<String> send() {
    List<?> parts =
        List.of(stage, partition, claim.table(), claim.scan(), claim.shared(), claim.statements());
    return DriverEndpoint.ask(ENDPOINT + claim.tag(), parts).stream()
        .findFirst()
        .map(String.class::cast);
  }

  /** Starts answering the requests with this tag, on the driver. */
  static void serve(String tag, Function<SnapshotRequest, Optional<String>> answers) {
    new DriverEndpoint(parts -> answers.apply(of(tag, parts)).stream().toList())
        .start(ENDPOINT + tag);
  }

  private static SnapshotRequest of(String tag, List<?> parts) {
    SnapshotClaim claim =
        new SnapshotClaim(
            tag,
            (String) parts.get(2),
            (int) parts.get(3),
            (boolean) parts.get(4),
            (int) parts.get(5));
    return new SnapshotRequest((int) parts.get(0), (int) parts.get(1), claim);
  }
}
