package dev.eachbatch.internal.copy.lake.spark.format;

import java.io.IOException;
import java.io.OutputStream;
import java.io.Serializable;
import java.util.List;
import org.slf4j.LoggerFactory;

/**
 * Where and how tasks write a lake table's Parquet files.
 *
 * @param fieldIds Iceberg's id for each field, depth first; none for Delta
 * @param compression Parquet's name for the codec
 */
public record FileTarget(Storage storage, List<Integer> fieldIds, String compression)
    implements Serializable {
  /** The table's own way to its files, with any credentials that its catalog has given it. */
  public interface Storage extends Serializable {
    String location(String fileName);

    OutputStream create(String location) throws IOException;

    void delete(String location) throws IOException;
  }

  /** Deletes a file that no commit has taken. If that fails, the format's own clean-up finds it. */
  public void discard(String location) {
    try {
      storage.delete(location);
    } catch (IOException | RuntimeException e) {
      LoggerFactory.getLogger(FileTarget.class).info("Cannot delete {}.", location, e);
    }
  }
}
