package dev.eachbatch.internal.copy.parquet.spark;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.Amount;
import dev.eachbatch.internal.copy.job.Folder;
import dev.eachbatch.internal.copy.job.spark.ChangeScan;
import dev.eachbatch.internal.copy.job.spark.SliceTask;
import dev.eachbatch.internal.copy.job.spark.TableSlice;
import dev.eachbatch.internal.copy.job.spark.ValueSurvey;
import dev.eachbatch.internal.copy.job.spark.Worker;
import dev.eachbatch.internal.copy.parquet.Part;
import dev.eachbatch.internal.copy.parquet.spark.PartCheck.Verdict;
import dev.eachbatch.internal.copy.parquet.spark.file.RowHashes;
import dev.eachbatch.internal.copy.verify.spark.Finding;
import java.io.Serializable;
import java.util.Arrays;
import java.util.BitSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * Compares a part's file with the manifest, and its rows with those of the database. Where the two
 * are no longer cut alike, one check has only the file and another only the database's rows.
 *
 * @param scan proves that the database's rows have not changed, if xmin can prove that
 */
record PartCheck(
    TableFiles table, @Nullable Part part, @Nullable TableSlice slice, @Nullable ChangeScan scan)
    implements SliceTask<Verdict> {
  /** To name the keys that differ, a check holds a hash for each row of a file, up to this many. */
  private static final int MOST_ROWS_HELD = 5_000_000;

  /** A table's folder, the key that names its rows, and the columns that are not compared. */
  record TableFiles(SharedFolder dir, String folder, List<String> key, Set<String> unchecked)
      implements Serializable {
    private boolean compares(String column) {
      return !unchecked.contains(column);
    }

    private void hash(Part part, RowHashes.Visitor visitor) {
      dir.hash(folder + "/" + part.file(), key, this::compares, visitor);
    }
  }

  /**
   * What a check has found.
   *
   * @param balance the sum of the hashes of the database's rows, less that of the file's
   * @param damage what is wrong with the file, if anything
   * @param keys the keys of some rows that only one side has
   * @param valueError the packed error, if a value of the database could not be read
   */
  record Verdict(
      long balance,
      @Nullable String damage,
      List<String> keys,
      @Nullable List<String> valueError) {}

  @Override
  public Amount size() {
    return slice == null ? Amount.NONE : slice.size();
  }

  @Override
  public Verdict run(Worker worker) {
    boolean namesKeys =
        part != null && slice != null && !table.key.isEmpty() && part.rows() <= MOST_ROWS_HELD;
    Difference difference = new Difference(namesKeys, part == null ? 0 : part.rows());
    String damage = part != null && part.hasFile() ? checkFile(part, difference) : null;
    if (slice != null) {
      difference.sort();
      try {
        worker.read(
            slice,
            RowHashes.ofVectors(
                slice.table().schema(), table.key, table::compares, difference::inDatabase));
      } catch (EachBatchException e) {
        if (!ValueSurvey.mayHelp(e)) {
          throw e;
        }
        return new Verdict(0, damage, List.of(), Errors.pack(e));
      }
    }
    if (part != null && damage == null && difference.balance != 0) {
      if (difference.wantsKeys() && part.hasFile()) {
        table.hash(part, difference::againInFile);
      }
      if (scan != null && scan.findsOnly(part.rows(), worker)) {
        damage =
            "its rows differ from those of the database, which shows no change since the export";
      }
    }
    return new Verdict(difference.balance, damage, List.copyOf(difference.keys), null);
  }

  private @Nullable String checkFile(Part own, Difference difference) {
    Optional<Folder.Checksum> found = table.dir.get().checksum(table.folder + "/" + own.file());
    if (found.isEmpty()) {
      return "the file is missing";
    }
    boolean intact = found.get().equals(own.checksum());
    try {
      table.hash(own, difference::inFile);
    } catch (RuntimeException e) {
      // Damaged bytes can make Parquet's reader throw anything.
      if (intact) {
        throw e;
      }
    }
    if (!intact) {
      return "the file's checksum is not the manifest's";
    }
    return difference.fileRows == own.rows()
        ? null
        : "the file has %d rows, and the manifest says %d"
            .formatted(difference.fileRows, own.rows());
  }

  /** Finds the rows that only the file or only the database has. The file's rows come first. */
  private static final class Difference {
    final Set<String> keys = new LinkedHashSet<>();
    long balance;
    long fileRows;
    private final boolean namesKeys;
    private final BitSet matched = new BitSet();
    private long[] hashes;
    private int held;

    Difference(boolean namesKeys, long expectedRows) {
      this.namesKeys = namesKeys;
      hashes = new long[namesKeys ? (int) Math.max(1, expectedRows) : 0];
    }

    boolean wantsKeys() {
      return namesKeys && keys.size() < Finding.MOST_KEYS;
    }

    void inFile(long hash, Supplier<String> unusedKey) {
      balance -= hash;
      if (fileRows++ < MOST_ROWS_HELD && namesKeys) {
        if (held == hashes.length) {
          hashes = Arrays.copyOf(hashes, 2 * held);
        }
        hashes[held++] = hash;
      }
    }

    void sort() {
      Arrays.sort(hashes, 0, held);
    }

    void inDatabase(long hash, Supplier<String> key) {
      balance += hash;
      int place = Arrays.binarySearch(hashes, 0, held, hash);
      if (place >= 0) {
        matched.set(place);
      } else if (wantsKeys()) {
        keys.add(key.get());
      }
    }

    void againInFile(long hash, Supplier<String> key) {
      int place = Arrays.binarySearch(hashes, 0, held, hash);
      if (place >= 0 && !matched.get(place) && wantsKeys()) {
        keys.add(key.get());
      }
    }
  }
}
