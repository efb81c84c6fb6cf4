package dev.eachbatch.internal.copy.lake.spark.format;

import org.jspecify.annotations.Nullable;

/** Another writer has committed to a lake table first. Nothing of ours was committed. */
public final class CommitConflict extends RuntimeException {
  private static final long serialVersionUID = 1L;

  public CommitConflict(@Nullable Throwable cause) {
    super(cause);
  }

  /**
   * Rows are looked for in the table's latest version, so a file that ours lacks is another
   * writer's.
   */
  public static <T> T unlessFound(@Nullable T file) {
    if (file == null) {
      throw new CommitConflict(null);
    }
    return file;
  }
}
