package dev.eachbatch.cli;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.eachbatch.internal.spark.compat.Packages;
import java.io.OutputStream;
import java.io.PrintStream;
import java.net.URI;
import java.net.URL;
import java.net.URLClassLoader;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.apache.commons.lang3.function.Failable;

/**
 * Loads eachbatch a second time, together with fetched packages, so that it sees the classes of
 * Iceberg and Delta. All else stays the parent's.
 */
final class PackageLoader extends URLClassLoader {
  private static final Duration QUICK = Duration.ofSeconds(5);

  static {
    registerAsParallelCapable();
  }

  private PackageLoader(URL[] jars) {
    super(jars, PackageLoader.class.getClassLoader());
  }

  /** Fetches the packages, and runs the command again with them. Returns its exit code. */
  static int rerun(
      SparkSetup setup, boolean verbose, PrintStream out, PrintStream err, List<String> arguments) {
    List<String> jars = fetch(setup, verbose, err);
    Stream<URL> own = Stream.of(Main.class.getProtectionDomain().getCodeSource().getLocation());
    // The loader is never closed, since Spark's shutdown hooks use it.
    PackageLoader loader =
        new PackageLoader(
            Stream.concat(
                    own, jars.stream().map(Failable.asFunction(jar -> URI.create(jar).toURL())))
                .toArray(URL[]::new));
    String[] again = Main.withFlags(arguments, List.of(Job.FETCHED + "=" + String.join(",", jars)));
    Thread.currentThread().setContextClassLoader(loader);
    return (Integer)
        Failable.get(
            () ->
                loader
                    .loadClass(Main.class.getName())
                    .getMethod("run", PrintStream.class, PrintStream.class, String[].class)
                    .invoke(null, out, err, again));
  }

  @Override
  protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
    if (!name.startsWith("dev.eachbatch.")) {
      return super.loadClass(name, resolve);
    }
    synchronized (getClassLoadingLock(name)) {
      Class<?> loaded = findLoadedClass(name);
      return loaded == null ? findClass(name) : loaded;
    }
  }

  /** Ivy prints a long report at every run, so that is shown only on request. */
  private static List<String> fetch(SparkSetup setup, boolean verbose, PrintStream err) {
    PrintStream usual = System.err;
    CompletableFuture<Void> notice =
        CompletableFuture.runAsync(
            () -> err.println("Fetching " + setup.packages() + ". It is kept for later runs."),
            CompletableFuture.delayedExecutor(QUICK.toMillis(), TimeUnit.MILLISECONDS));
    try {
      System.setErr(
          verbose ? usual : new PrintStream(OutputStream.nullOutputStream(), false, UTF_8));
      return Packages.fetch(setup.packages(), setup.settings());
    } finally {
      notice.cancel(false);
      System.setErr(usual);
    }
  }
}
