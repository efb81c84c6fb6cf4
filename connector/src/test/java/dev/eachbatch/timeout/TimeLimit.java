package dev.eachbatch.timeout;

import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.List;
import java.util.Locale;
import java.util.Properties;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import net.jqwik.api.lifecycle.AroundTryHook;
import net.jqwik.api.lifecycle.PropagationMode;
import net.jqwik.api.lifecycle.TryExecutionResult;
import net.jqwik.api.lifecycle.TryExecutor;
import net.jqwik.api.lifecycle.TryLifecycleContext;
import org.junit.jupiter.api.extension.DynamicTestInvocationContext;
import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.InvocationInterceptor;
import org.junit.jupiter.api.function.ThrowingSupplier;

/**
 * Gives Jupiter's default timeout to what that setting does not reach: each try of a jqwik
 * property, and each dynamic test. Both engines find it in META-INF/services.
 */
public final class TimeLimit implements AroundTryHook, InvocationInterceptor {
  private static final String SETTING = "junit.jupiter.execution.timeout.default";
  private static final ExecutorService THREADS = Executors.newCachedThreadPool();

  private final Duration limit = configured();

  @Override
  public TryExecutionResult aroundTry(
      TryLifecycleContext context, TryExecutor attempt, List<Object> parameters) throws Throwable {
    return within(() -> attempt.execute(parameters));
  }

  /** Runs this hook innermost, since jqwik's own hooks keep their state in the calling thread. */
  @Override
  public int aroundTryProximity() {
    return Integer.MAX_VALUE;
  }

  @Override
  public PropagationMode propagateTo() {
    return PropagationMode.ALL_DESCENDANTS;
  }

  @Override
  public void interceptDynamicTest(
      Invocation<Void> test, DynamicTestInvocationContext invocation, ExtensionContext context)
      throws Throwable {
    within(test::proceed);
  }

  /** JUnit's assertTimeoutPreemptively would start a thread for each of thousands of tries. */
  private <T> T within(ThrowingSupplier<T> work) throws Throwable {
    CompletableFuture<T> result = new CompletableFuture<>();
    Future<?> running =
        THREADS.submit(
            () -> {
              try {
                result.complete(work.get());
              } catch (Throwable e) {
                result.completeExceptionally(e);
              }
            });
    try {
      return result.get(limit.toMillis(), TimeUnit.MILLISECONDS);
    } catch (ExecutionException e) {
      throw e.getCause();
    } catch (TimeoutException e) {
      running.cancel(true);
      throw new AssertionError("It timed out after " + limit.toSeconds() + " seconds", e);
    }
  }

  /** jqwik does not show its hooks the platform's settings. */
  private static Duration configured() {
    Properties settings = new Properties();
    try (InputStream file = TimeLimit.class.getResourceAsStream("/junit-platform.properties")) {
      settings.load(file);
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    String time = System.getProperty(SETTING, settings.getProperty(SETTING));
    return Duration.parse("PT" + time.replace(" ", "").toUpperCase(Locale.ROOT));
  }
}
