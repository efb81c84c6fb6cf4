package dev.eachbatch.internal.copy.lake.spark;

import java.io.ByteArrayInputStream;
import org.apache.commons.io.input.ClassLoaderObjectInputStream;
import org.apache.commons.lang3.function.Failable;

/** Opens what a task has serialized. */
final class Packed {
  private Packed() {}

  /**
   * SerializationUtils would look for the class among Spark's jars, and not where --jars puts ours.
   */
  static <T> T open(byte[] bytes, Class<T> type) {
    return type.cast(
        Failable.get(
            () ->
                new ClassLoaderObjectInputStream(
                        type.getClassLoader(), new ByteArrayInputStream(bytes))
                    .readObject()));
  }
}
