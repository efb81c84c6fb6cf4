package dev.eachbatch.internal.copy.parquet.spark;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.Folder;
import dev.eachbatch.internal.copy.parquet.spark.file.RowHashes;
import java.io.Serializable;
import java.util.List;
import java.util.function.Predicate;
import org.apache.parquet.hadoop.util.HadoopInputFile;

/** A folder as a task sees it, once the task has checked that it is the driver's. */
public final class SharedFolder implements Serializable {
  private static final long serialVersionUID = 1L;

  private final Folder folder;
  private final String landmark;
  private transient boolean seen;

  /** The landmark is a file that the driver has seen in the folder, and that a task must find. */
  public SharedFolder(Folder folder, String landmark) {
    this.folder = folder;
    this.landmark = landmark;
  }

  public Folder get() {
    Errors.refuse(
        !seen && !folder.exists(landmark),
        "An executor does not see the driver's files in %s. On a cluster, give a folder that all machines share, such as hdfs:// or s3a://.",
        folder);
    seen = true;
    return folder;
  }

  /** Gives the visitor a hash of the chosen columns of each row of a file. */
  void hash(String path, List<String> key, Predicate<String> columns, RowHashes.Visitor visitor) {
    Folder files = get();
    files.io(
        () -> {
          RowHashes.ofFile(
              HadoopInputFile.fromPath(files.path(path), files.configuration()),
              files.configuration(),
              key,
              columns,
              visitor);
          return true;
        });
  }
}
