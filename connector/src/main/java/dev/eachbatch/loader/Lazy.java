package dev.eachbatch.loader;

import dev.eachbatch.internal.common.Errors;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collection;
import java.util.Collections;
import java.util.Deque;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.function.BiFunction;
import java.util.function.Function;
import java.util.function.Supplier;
import org.jspecify.annotations.Nullable;

/**
 * A value that is loaded when it is first needed, in one query with every other key that its loader
 * has queued. Like its {@link Loaders}, it must be used by one thread at a time.
 */
public final class Lazy<T extends @Nullable Object> {
  /** Something that a value is waiting for, which is normally a loader's queue. */
  interface Blocker {
    /** Loads the queued keys. Returns false if there are none. */
    boolean load();

    /** Runs the task after the next load. */
    void then(Runnable task);
  }

  /** Blocks a value while its own function runs, so that a cycle becomes an error. */
  private static final Blocker ITSELF =
      new Blocker() {
        @Override
        public boolean load() {
          return false;
        }

        @Override
        public void then(Runnable task) {}
      };

  /** Computes as much as it can without a query: it completes the value, or returns its blocker. */
  private interface Computation<T extends @Nullable Object> {
    Optional<Blocker> resume(Lazy<T> self);
  }

  private @Nullable Computation<T> computation;
  private boolean running;
  private Supplier<T> result =
      () -> {
        throw new IllegalStateException();
      };

  private Lazy(Computation<T> computation) {
    this.computation = computation;
  }

  /** Returns a value that needs no loading. */
  public static <T extends @Nullable Object> Lazy<T> of(T value) {
    return new Lazy<T>(self -> self.complete(value));
  }

  /** Returns a value that holds the results of all these, in order. Nothing is loaded yet. */
  public static <T extends @Nullable Object> Lazy<List<T>> all(Collection<Lazy<T>> values) {
    Deque<Lazy<T>> waiting = new ArrayDeque<>(values);
    List<T> found = new ArrayList<>();
    return new Lazy<List<T>>(
        self -> {
          for (; !waiting.isEmpty(); found.add(waiting.remove().result.get())) {
            Optional<Blocker> blocker = waiting.element().advance();
            if (blocker.isPresent()) {
              return blocker;
            }
          }
          return self.complete(Collections.unmodifiableList(found));
        });
  }

  static <T> Lazy<T> awaiting(CompletableFuture<T> future, Blocker queue) {
    return new Lazy<T>(
        self -> {
          try {
            return future.isDone() ? self.complete(future.join()) : Optional.of(queue);
          } catch (CompletionException wrapped) {
            throw wrapped.getCause() instanceof RuntimeException cause ? cause : wrapped;
          }
        });
  }

  /**
   * Returns the value, and loads it first if necessary. If its query or one of its functions has
   * failed, this throws that failure.
   */
  public T get() {
    for (Optional<Blocker> blocker = advance(); blocker.isPresent(); blocker = advance()) {
      if (!blocker.get().load()) {
        throw Errors.configuration(
            "A value was forced inside a function that it depends on. Return it from flatMap instead.");
      }
    }
    return result.get();
  }

  /** Returns a value that the function derives from this one. Nothing is loaded yet. */
  public <U extends @Nullable Object> Lazy<U> map(Function<? super T, ? extends U> function) {
    return new Lazy<U>(self -> advance().or(() -> self.complete(function.apply(result.get()))));
  }

  /**
   * Chains a second lookup that depends on this value. The function runs as soon as this value is
   * loaded, so the second lookups of many values share one query.
   */
  public <U extends @Nullable Object> Lazy<U> flatMap(Function<? super T, Lazy<U>> function) {
    Lazy<Lazy<U>> next = map(function);
    next.advanceEagerly();
    return new Lazy<U>(
        self ->
            next.advance()
                .or(() -> next.result.get().advance())
                .or(() -> self.complete(next.result.get().result.get())));
  }

  /**
   * Returns a value that the function derives from this one and another. Nothing is loaded yet. For
   * many values use {@link #all}, because a chain of thousands overflows the stack.
   */
  public <U extends @Nullable Object, V extends @Nullable Object> Lazy<V> combine(
      Lazy<U> other, BiFunction<? super T, ? super U, ? extends V> function) {
    return new Lazy<V>(
        self ->
            advance()
                .or(other::advance)
                .or(() -> self.complete(function.apply(result.get(), other.result.get()))));
  }

  private void advanceEagerly() {
    advance().ifPresent(blocker -> blocker.then(this::advanceEagerly));
  }

  private Optional<Blocker> advance() {
    Computation<T> next = computation;
    if (next == null || running) {
      return next == null ? Optional.empty() : Optional.of(ITSELF);
    }
    running = true;
    try {
      return next.resume(this);
    } catch (RuntimeException failure) {
      computation = null;
      result =
          () -> {
            throw failure;
          };
      return Optional.empty();
    } finally {
      running = false;
    }
  }

  private Optional<Blocker> complete(T value) {
    computation = null;
    result = () -> value;
    return Optional.empty();
  }
}
