package dev.eachbatch.internal.spark.compat;

/**
 * Tells from the stack who is asking for a table, where DataSource V2 has no way to. Each method
 * says why it has none, as of Spark 3.5 to 4.3.
 */
public final class Callers {
  private Callers() {}

  /**
   * Whether this thread is inside {@code readStream.load()}. Spark asks for a stream's table just
   * as for a batch's, and calls toMicroBatchStream only later, on the stream's own thread. Without
   * this check a table that cannot be streamed is still refused, but only after start() has
   * returned.
   */
  public static boolean readStream() {
    return StackWalker.getInstance()
        .walk(
            frames ->
                frames.anyMatch(
                    frame ->
                        frame
                            .getClassName()
                            .matches("org\\.apache\\.spark\\..*\\.DataStreamReader")));
  }

  /**
   * Whether {@code write.save()} is asking for the table. Spark asks just as it does for a read or
   * a view, and tells the save mode only to a V1 source, to which it turns if the table cannot be
   * written. But a view's table must be writable, and a read must fail if the table is missing.
   * SupportsCatalogOptions would give all the modes, but it needs a configured catalog, and it
   * never creates a table for an append or an overwrite.
   */
  public static boolean save() {
    return StackWalker.getInstance()
        .walk(
            frames ->
                frames
                    .map(StackWalker.StackFrame::getClassName)
                    .filter(
                        name ->
                            name.startsWith("org.apache.spark.")
                                && !name.contains("DataSourceV2Utils"))
                    .findFirst())
        .filter(name -> name.endsWith(".DataFrameWriter"))
        .isPresent();
  }

  /**
   * Whether Spark is asking if it may leave an UPDATE or a MERGE unresolved, and so undone. It asks
   * for ACCEPT_ANY_SCHEMA, which an INSERT needs and those two must not get. The privileges that
   * loadTable is given do not tell them apart: a MERGE that only inserts asks for those of an
   * INSERT, and one that also deletes for those of an INSERT OVERWRITE.
   */
  public static boolean resolvesAssignments() {
    return StackWalker.getInstance()
        .walk(
            frames ->
                frames
                    .limit(12)
                    .dropWhile(frame -> !frame.getMethodName().equals("skipSchemaResolution"))
                    .map(StackWalker.StackFrame::getClassName)
                    .dropWhile(name -> name.contains("DataSourceV2Relation"))
                    .limit(1)
                    .anyMatch(
                        name ->
                            name.matches(".*(UpdateTable|MergeIntoTable|ResolveReferences).*")));
  }
}
