package dev.eachbatch.it;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.File;
import java.io.IOException;
import java.net.URL;
import java.net.URLClassLoader;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.jar.JarEntry;
import java.util.jar.JarFile;
import org.junit.jupiter.api.Test;

/** The jar for --jars, which has the dependencies inside. */
class BundleIT {
  private static final File BUNDLE =
      new File(
          "../connector/target/eachbatch-spark-"
              + System.getProperty("eachbatch.version")
              + "-bundle.jar");

  @Test
  void onlyPgjdbcKeepsItsNames() throws IOException {
    try (JarFile jar = new JarFile(BUNDLE)) {
      assertThat(jar.stream().map(JarEntry::getName).filter(name -> name.endsWith(".class")))
          .anyMatch(name -> name.startsWith("dev/eachbatch/shaded/failsafe/"))
          .allMatch(
              name -> name.matches("(META-INF/versions/\\d+/)?(dev/eachbatch|org/postgresql)/.*"));
    }
  }

  @Test
  void aLoaderRunsOnItsOwnCopyOfDataloader() throws Exception {
    List<URL> path = new ArrayList<>(List.of(BUNDLE.toURI().toURL()));
    for (String entry : System.getProperty("java.class.path").split(File.pathSeparator, -1)) {
      if (!entry.matches(".*(eachbatch-|failsafe|dataloader|reactive-streams)[^/]*")) {
        path.add(new File(entry).toURI().toURL());
      }
    }
    try (var classes =
        new URLClassLoader(path.toArray(URL[]::new), ClassLoader.getPlatformClassLoader())) {
      Class<?> type = classes.loadClass("dev.eachbatch.loader.Loaders");
      Object loaders =
          type.getMethod("open", Map.class)
              .invoke(null, Map.of("url", "postgresql://localhost/db"));
      Function<Set<Integer>, Map<Integer, String>> names = keys -> Map.of(1, "one");
      Object loader =
          type.getMethod("custom", String.class, Function.class).invoke(loaders, "names", names);
      Object lazy = loader.getClass().getMethod("find", Object.class).invoke(loader, 1);
      assertThat(lazy.getClass().getMethod("get").invoke(lazy)).isEqualTo(Optional.of("one"));
    }
  }
}
