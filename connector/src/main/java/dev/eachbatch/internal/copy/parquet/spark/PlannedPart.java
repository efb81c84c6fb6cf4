package dev.eachbatch.internal.copy.parquet.spark;

import dev.eachbatch.internal.copy.changes.XminTrust;
import dev.eachbatch.internal.copy.job.spark.ChangeScan;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.parquet.Part;
import dev.eachbatch.internal.model.Range;
import java.io.Serializable;
import java.util.Optional;

/** A part that has no file yet, and the slice that gives its rows. */
record PlannedPart(TableSlice slice, Part part) implements Serializable {
  /** Returns the scan that proves an earlier part unchanged, if xmin can prove that at all. */
  Optional<ChangeScan> scanFor(Part earlier, XminTrust trust) {
    if (trust instanceof XminTrust.Trusted trusted && earlier.covers(part)) {
      return Optional.of(
          new ChangeScan(slice, trusted.changedRows(slice.pages().map(Range.Pages::leaf)), 0));
    }
    return Optional.empty();
  }
}
