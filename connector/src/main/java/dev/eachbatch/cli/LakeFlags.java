package dev.eachbatch.cli;

import dev.eachbatch.EachBatchException;
import java.util.Optional;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine.Option;

/** The flags that make a folder a catalog. */
final class LakeFlags {
  @Option(
      names = "--iceberg",
      paramLabel = "DIR",
      order = 10,
      description = "The copy is Iceberg tables in this folder. Their catalog is named lake.")
  @Nullable String iceberg;

  @Option(
      names = "--delta",
      paramLabel = "DIR",
      order = 11,
      description = "The copy is Delta tables in this folder.")
  @Nullable String delta;

  void applyTo(SparkSetup setup) {
    if (iceberg != null && delta != null) {
      throw new EachBatchException("Give --iceberg or --delta, not both.");
    }
    Optional.ofNullable(iceberg).ifPresent(setup::iceberg);
    Optional.ofNullable(delta).ifPresent(setup::delta);
  }
}
