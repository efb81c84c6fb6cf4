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
 * A value that is loaded when it is first needed, together with all else that its loader has
 * pending. Like its {@link Loaders}, it is for one thread at a time.
 */
public final class Lazy<T extends @Nullable Object> {
  /** What a value waits for. */
  interface Obstacle {
    /** Loads what is pending. Returns false if there is nothing. */
    boolean load();

    /** Runs this after the next load. */
    void then(Runnable task);
  }

  /** A value whose own function is running, which cannot force what waits for that value. */
  private static final Obstacle ITSELF =
      new Obstacle() {
        @Override
        public boolean load() {
          return false;
        }

        @Override
        public void then(Runnable task) {}
      };

  /** Does all that needs no query. It completes the result, or returns what is in the way. */
  private interface Step<T extends @Nullable Object> {
    Optional<Obstacle> take(Lazy<T> self);
  }

  private @Nullable Step<T> step;
  private boolean running;
  private Supplier<T> result =
      () -> {
        throw new IllegalStateException();
      };

  private Lazy(Step<T> step) {
    this.step = step;
  }

  /** One that needs no loading. */
  public static <T extends @Nullable Object> Lazy<T> of(T value) {
    return new Lazy<T>(self -> self.complete(value));
  }

  /** The values of all of these, in order. */
  public static <T extends @Nullable Object> Lazy<List<T>> all(Collection<Lazy<T>> values) {
    Deque<Lazy<T>> waiting = new ArrayDeque<>(values);
    List<T> found = new ArrayList<>();
    return new Lazy<List<T>>(
        self -> {
          for (; !waiting.isEmpty(); found.add(waiting.remove().result.get())) {
            Optional<Obstacle> obstacle = waiting.element().advance();
            if (obstacle.isPresent()) {
              return obstacle;
            }
          }
          return self.complete(Collections.unmodifiableList(found));
        });
  }

  static <T> Lazy<T> awaiting(CompletableFuture<T> future, Obstacle queue) {
    return new Lazy<T>(
        self -> {
          try {
            return future.isDone() ? self.complete(future.join()) : Optional.of(queue);
          } catch (CompletionException wrapped) {
            throw wrapped.getCause() instanceof RuntimeException cause ? cause : wrapped;
          }
        });
  }

  /** Loads it if need be. If its batch or one of its functions failed, throws that failure. */
  public T get() {
    for (Optional<Obstacle> obstacle = advance(); obstacle.isPresent(); obstacle = advance()) {
      if (!obstacle.get().load()) {
        throw Errors.configuration(
            "A value was forced inside a function that it depends on. Return it from flatMap instead.");
      }
    }
    return result.get();
  }

  /** A value derived from this one. It forces nothing. */
  public <U extends @Nullable Object> Lazy<U> map(Function<? super T, ? extends U> function) {
    return new Lazy<U>(self -> advance().or(() -> self.complete(function.apply(result.get()))));
  }

  /**
   * A value that is found by this one. The function runs as soon as this is loaded, so a level is
   * one query.
   */
  public <U extends @Nullable Object> Lazy<U> flatMap(Function<? super T, Lazy<U>> function) {
    Lazy<Lazy<U>> next = map(function);
    next.keepUp();
    return new Lazy<U>(
        self ->
            next.advance()
                .or(() -> next.result.get().advance())
                .or(() -> self.complete(next.result.get().result.get())));
  }

  /**
   * A value derived from this one and another. It forces nothing. For many values use {@link #all}:
   * a chain of thousands overflows the stack.
   */
  public <U extends @Nullable Object, V extends @Nullable Object> Lazy<V> combine(
      Lazy<U> other, BiFunction<? super T, ? super U, ? extends V> function) {
    return new Lazy<V>(
        self ->
            advance()
                .or(other::advance)
                .or(() -> self.complete(function.apply(result.get(), other.result.get()))));
  }

  private void keepUp() {
    advance().ifPresent(obstacle -> obstacle.then(this::keepUp));
  }

  private Optional<Obstacle> advance() {
    Step<T> next = step;
    if (next == null || running) {
      return next == null ? Optional.empty() : Optional.of(ITSELF);
    }
    running = true;
    try {
      return next.take(this);
    } catch (RuntimeException failure) {
      step = null;
      result =
          () -> {
            throw failure;
          };
      return Optional.empty();
    } finally {
      running = false;
    }
  }

  private Optional<Obstacle> complete(T value) {
    step = null;
    result = () -> value;
    return Optional.empty();
  }
}
