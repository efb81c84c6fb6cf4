package dev.eachbatch.internal.copy.parquet;

import dev.eachbatch.internal.copy.job.Amount;
import dev.eachbatch.internal.copy.job.Folder.Checksum;
import java.io.Serializable;
import java.util.Locale;
import java.util.UUID;
import java.util.regex.Pattern;

/**
 * One range of one table, in one file. The JSON names are a stored format.
 *
 * @param file its name in the table's folder, or empty for a range that has no rows
 * @param crc32c the file's checksum, in hexadecimal
 * @param range a description for people to read
 * @param storage the oid, the tablespace and the file node of the leaf whose pages it has, or empty
 *     if it was not read by pages
 */
public record Part(
    String file,
    long rows,
    long bytes,
    String crc32c,
    String range,
    String storage,
    long fromPage,
    long toPage)
    implements Serializable {
  static final Pattern FILE = Pattern.compile("part-\\d{5,}-\\p{XDigit}{16}\\.parquet");

  /** The page of a leaf's file at which a part begins. */
  public record Start(String storage, long page) {}

  /** Returns a part that is yet to be written. */
  public static Part planned(String range, String storage, long fromPage, long toPage) {
    return new Part("", 0, 0, "", range, storage, fromPage, toPage);
  }

  /** Returns a file name that no other attempt has. */
  public static String newFile(int number) {
    return String.format(
        Locale.ROOT,
        "part-%05d-%016x.parquet",
        number,
        UUID.randomUUID().getLeastSignificantBits());
  }

  /** Returns this range with the file that it was written to. */
  public Part in(String name, long count, Checksum checksum) {
    return new Part(
        name, count, checksum.bytes(), checksum.crc32c(), range, storage, fromPage, toPage);
  }

  public boolean hasFile() {
    return !file.isEmpty();
  }

  public Checksum checksum() {
    return new Checksum(bytes, crc32c);
  }

  public Amount size() {
    return new Amount(rows, 1, bytes);
  }

  public Start start() {
    return new Start(storage, fromPage);
  }

  /** Returns whether this part was read from all the pages of the other. */
  public boolean covers(Part other) {
    return start().equals(other.start()) && toPage >= other.toPage;
  }
}
