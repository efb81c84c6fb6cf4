package dev.eachbatch.internal.copy.job;

import java.util.Map;
import java.util.Optional;
import java.util.regex.Pattern;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.hadoop.fs.UnsupportedFileSystemException;
import org.apache.hadoop.util.VersionInfo;

/** Names the package that has a file system which Spark lacks. */
public final class FileSystemPackages {
  private static final Map<String, String> BY_ERROR =
      Map.of(
          "fs\\.s3a\\.|scheme \"s3a\"|amazon\\.awssdk|amazonaws", "org.apache.hadoop:hadoop-aws:%s",
          "scheme \"s3n?\"", "org.apache.hadoop:hadoop-aws:%s, and write s3a://",
          "fs\\.azure|scheme \"(abfs|wasb)s?\"", "org.apache.hadoop:hadoop-azure:%s",
          "fs\\.gs\\.|GoogleHadoop|scheme \"gs\"",
              "com.google.cloud.bigdataoss:gcs-connector:<a version for Hadoop %s>");

  private FileSystemPackages() {}

  /** Returns a sentence with the remedy, if the failure is that of a missing file system. */
  public static Optional<String> remedy(Throwable failure) {
    Throwable root = ExceptionUtils.getRootCause(failure);
    boolean missing =
        root instanceof ClassNotFoundException || root instanceof UnsupportedFileSystemException;
    return BY_ERROR.entrySet().stream()
        .filter(
            each ->
                missing
                    && Pattern.compile(each.getKey())
                        .matcher(String.valueOf(root.getMessage()))
                        .find())
        .findFirst()
        .map(
            each ->
                "Spark lacks its file system. Start Spark with --packages "
                    + each.getValue().replace("%s", VersionInfo.getVersion()));
  }
}
