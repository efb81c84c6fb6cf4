package dev.eachbatch.internal.spark.compat;

import java.util.List;
import java.util.stream.Stream;

/** What Spark does not tell a source about who is asking for it. */
public final class Callers {
  private Callers() {}

  /** Whether this thread is inside {@code readStream.load()}. */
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
   * Whether {@code write.save()} is asking this source for its table, and not from inside the
   * source's own {@code createRelation}.
   */
  public static boolean save(Class<?> source) {
    List<StackWalker.StackFrame> frames = StackWalker.getInstance().walk(Stream::toList);
    return frames.stream()
            .map(StackWalker.StackFrame::getClassName)
            .filter(
                name -> name.startsWith("org.apache.spark.") && !name.contains("DataSourceV2Utils"))
            .findFirst()
            .orElse("")
            .endsWith(".DataFrameWriter")
        && frames.stream()
            .noneMatch(
                frame ->
                    frame.getClassName().equals(source.getName())
                        && frame.getMethodName().equals("createRelation"));
  }

  /** Whether Spark is asking if it may leave an UPDATE or a MERGE unresolved, and so undone. */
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

  /** Whether this thread is inside {@code mergeInto(..).merge()}. */
  static boolean mergeInto() {
    return StackWalker.getInstance()
        .walk(
            frames ->
                frames.anyMatch(
                    frame ->
                        frame
                            .getClassName()
                            .matches("org\\.apache\\.spark\\..*\\.MergeIntoWriter")));
  }
}
