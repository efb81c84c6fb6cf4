package dev.eachbatch.internal.spark.compat;

import java.util.ArrayList;
import java.util.List;

/** Calls a method that returns a Seq by reflection, as Scala 2.12 and 2.13 differ in that class. */
public final class Seqs {
  private Seqs() {}

  public static <T> List<T> of(Object target, String method, Class<T> type) {
    try {
      return items(target.getClass().getMethod(method).invoke(target), type);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("This Spark has no " + method + "()", e);
    }
  }

  static <T> List<T> items(Object seq, Class<T> type) {
    List<T> list = new ArrayList<>();
    for (scala.collection.Iterator<?> items = ((scala.collection.Iterable<?>) seq).iterator();
        items.hasNext(); ) {
      list.add(type.cast(items.next()));
    }
    return list;
  }
}
