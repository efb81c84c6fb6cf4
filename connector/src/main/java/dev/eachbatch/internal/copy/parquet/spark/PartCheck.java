package dev.eachbatch.internal.copy.parquet.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.copy.job.spark.SliceTask;
import dev.eachbatch.internal.copy.job.spark.ValueSurvey;
import dev.eachbatch.internal.copy.job.spark.Worker;
import dev.eachbatch.internal.copy.parquet.Folder;
import dev.eachbatch.internal.copy.parquet.Part;
import dev.eachbatch.internal.copy.parquet.spark.file.RowHashes;
import java.util.Arrays;
import java.util.BitSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Supplier;
import java.util.stream.LongStream;
import org.jspecify.annotations.Nullable;

/**
 * Compares a part's file with the manifest, and its rows with those of the database. Where the two
 * are no longer cut alike, one check has the file and another the database's rows.
 *
 * @param unchecked the columns that are not compared
 * @param rounded whether the export is of version 1, which stored what it could of a value
 * @param horizon that of the export's moment; or null, if the age of a row says nothing of it
 */
record PartCheck(
    SharedFolder dir,
    String table,
    String folder,
    List<String> key,
    Set<String> unchecked,
    boolean rounded,
    @Nullable Part part,
    @Nullable PlannedPart planned,
    @Nullable Long horizon)
    implements SliceTask<PartCheck.Verdict> {
  static final int MOST_KEYS = 5;

  /** To name keys, it holds a hash for each row of the file. */
  private static final int MOST_ROWS_HELD = 5_000_000;

  /**
   * What it found.
   *
   * @param balance the sum of the hashes of the database's rows, less that of the file's
   * @param damage what is wrong with the file; or empty
   * @param keys of some rows that only one side has
   * @param misfit whether the database has a value that the file's types cannot hold
   */
  record Verdict(long balance, String damage, List<String> keys, boolean misfit) {}

  @Override
  public long rows() {
    return planned == null ? 0 : planned.share().rows();
  }

  @Override
  public long bytes() {
    return planned == null ? 0 : planned.share().bytes();
  }

  @Override
  public Verdict run(Worker worker) {
    boolean paired = part != null && planned != null;
    Difference difference =
        new Difference(paired && !key.isEmpty() && requireNonNull(part).rows() <= MOST_ROWS_HELD);
    String damage =
        part == null || part.file().isEmpty() ? "" : checkFile(dir.get(), part, difference);
    if (planned != null) {
      difference.sort();
      try {
        worker.read(
            planned.share(),
            RowHashes.ofVectors(
                planned.share().table().schema(), key, this::compared, difference::inDatabase));
      } catch (EachBatchException e) {
        if (!ValueSurvey.isMisfit(e)) {
          throw e;
        }
        return new Verdict(
            0,
            damage.isEmpty() && rounded && part != null ? Verifier.ROUNDED : damage,
            List.of(),
            true);
      }
    }
    if (part != null && planned != null && damage.isEmpty() && difference.balance != 0) {
      if (difference.naming && !part.file().isEmpty() && difference.keys.size() < MOST_KEYS) {
        readFile(part, difference::againInFile);
      }
      damage =
          horizon != null && planned.unchanged(worker, part, horizon)
              ? "its rows differ from those of the database, which shows no change since the export"
              : "";
    }
    return new Verdict(difference.balance, damage, List.copyOf(difference.keys), false);
  }

  private String checkFile(Folder files, Part own, Difference difference) {
    Optional<Part.Checksum> found = files.checksum(folder + "/" + own.file());
    if (found.isEmpty()) {
      return "the file is missing";
    }
    boolean intact = found.get().equals(own.checksum());
    try {
      readFile(own, difference::inFile);
    } catch (RuntimeException e) {
      // Bytes at random can make Parquet's reader throw anything.
      if (intact) {
        throw e;
      }
    }
    return !intact
        ? "the file's checksum is not the manifest's"
        : difference.fileRows != own.rows()
            ? "the file has %d rows, and the manifest says %d"
                .formatted(difference.fileRows, own.rows())
            : "";
  }

  private void readFile(Part own, RowHashes.Visitor visitor) {
    dir.hash(folder + "/" + own.file(), key, this::compared, visitor);
  }

  private boolean compared(String column) {
    return !unchecked.contains(column);
  }

  /** The rows that only the file or only the database has. */
  private static final class Difference {
    final boolean naming;
    final Set<String> keys = new LinkedHashSet<>();
    long balance;
    long fileRows;
    private final LongStream.Builder read = LongStream.builder();
    private final BitSet matched = new BitSet();
    private long[] hashes = {};

    Difference(boolean naming) {
      this.naming = naming;
    }

    void inFile(long hash, Supplier<String> unusedKey) {
      balance -= hash;
      if (fileRows++ < MOST_ROWS_HELD && naming) {
        read.add(hash);
      }
    }

    void sort() {
      hashes = read.build().sorted().toArray();
    }

    void inDatabase(long hash, Supplier<String> key) {
      balance += hash;
      int place = Arrays.binarySearch(hashes, hash);
      if (place >= 0) {
        matched.set(place);
      } else {
        name(key);
      }
    }

    void againInFile(long hash, Supplier<String> key) {
      int place = Arrays.binarySearch(hashes, hash);
      if (place >= 0 && !matched.get(place)) {
        name(key);
      }
    }

    private void name(Supplier<String> key) {
      if (naming && keys.size() < MOST_KEYS) {
        keys.add(key.get());
      }
    }
  }
}
