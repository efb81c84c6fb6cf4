package dev.eachbatch.internal.spark.compat;

import static java.util.Objects.requireNonNull;

import java.lang.reflect.InvocationTargetException;
import java.util.ArrayList;
import java.util.List;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.commons.lang3.reflect.MethodUtils;

/** Calls a method that returns a Seq by reflection, as Scala 2.12 and 2.13 differ in that class. */
public final class Seqs {
  private Seqs() {}

  public static <T> List<T> of(Object target, String method, Class<T> type) {
    return items(call(target, method), type);
  }

  /** Calls a public method whose signature differs among the versions of Scala, Spark or Delta. */
  public static Object call(Object target, String method, Object... arguments) {
    try {
      return MethodUtils.invokeMethod(target, method, arguments);
    } catch (InvocationTargetException e) {
      return ExceptionUtils.rethrow(requireNonNull(e.getCause()));
    } catch (ReflectiveOperationException e) {
      throw new LinkageError(target.getClass().getName() + " has no " + method + "()", e);
    }
  }

  /** Returns a Scala List, which is a Seq in both versions. */
  public static Object from(List<?> items) {
    scala.collection.immutable.List<Object> list = scala.collection.immutable.List$.MODULE$.empty();
    for (int i = items.size() - 1; i >= 0; i--) {
      list = list.$colon$colon(items.get(i));
    }
    return list;
  }

  public static <T> List<T> items(Object seq, Class<T> type) {
    List<T> list = new ArrayList<>();
    for (scala.collection.Iterator<?> items = ((scala.collection.Iterable<?>) seq).iterator();
        items.hasNext(); ) {
      list.add(type.cast(items.next()));
    }
    return list;
  }
}
