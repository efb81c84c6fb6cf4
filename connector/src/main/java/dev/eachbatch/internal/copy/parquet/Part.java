package dev.eachbatch.internal.copy.parquet;

import java.io.Serializable;
import java.util.Locale;
import java.util.UUID;
import java.util.regex.Pattern;
import java.util.zip.CRC32C;

/**
 * One range of one table, in one file. The JSON names are a released format.
 *
 * @param file its name in the table's folder; empty for a range that has no rows
 * @param crc32c of the file, in hexadecimal
 * @param range for people to read
 * @param storage the oid, the tablespace and the file node of the table or partition whose pages it
 *     has; empty if it was read otherwise
 * @param stamp a digest of all that gave its rows their values, besides the rows; empty if that
 *     cannot be known
 */
public record Part(
    String file,
    long rows,
    long bytes,
    String crc32c,
    String range,
    String storage,
    long fromPage,
    long toPage,
    String stamp)
    implements Serializable {
  static final Pattern FILE = Pattern.compile("part-\\d{5,}-\\p{XDigit}{16}\\.parquet");

  /** A name that no other attempt has. */
  public static String newFile(int number) {
    return String.format(
        Locale.ROOT,
        "part-%05d-%016x.parquet",
        number,
        UUID.randomUUID().getLeastSignificantBits());
  }

  /** The same range, once it is written. */
  public Part in(String name, long count, Checksum checksum) {
    return new Part(
        name, count, checksum.bytes(), checksum.crc32c(), range, storage, fromPage, toPage, stamp);
  }

  public Checksum checksum() {
    return new Checksum(bytes, crc32c);
  }

  /** A file's length and CRC-32C. */
  public record Checksum(long bytes, String crc32c) {

    public static Checksum of(long bytes, CRC32C sum) {
      return new Checksum(bytes, "%08x".formatted(sum.getValue()));
    }
  }
}
