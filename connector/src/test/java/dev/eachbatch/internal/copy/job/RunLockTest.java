package dev.eachbatch.internal.copy.job;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.nio.file.Path;
import java.util.HashSet;
import java.util.Optional;
import java.util.Set;
import org.apache.hadoop.conf.Configuration;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class RunLockTest {
  private final Set<String> openSnapshots = new HashSet<>(Set.of("a", "b"));
  @TempDir Path directory;

  private Optional<RunLock> take(long server, String snapshot, String... tables) {
    RunLock.Runner runner =
        new RunLock.Runner(server, Optional.of(snapshot), openSnapshots::contains);
    return RunLock.take(
        new Folder(directory.toString(), new Configuration()), runner, Set.of(tables), pause -> {});
  }

  @Test
  void twoRunsShareAFolderOnlyForOtherTables() {
    try (RunLock first = take(1, "a", "t", "u").orElseThrow()) {
      assertThat(take(1, "b", "u")).isEmpty();
      assertThat(take(1, "b")).isEmpty();
      take(1, "b", "v").orElseThrow().close();
      first.require();
    }
    assertThat(directory).isEmptyDirectory();
  }

  @Test
  void onlyTheSameServerCanTellThatARunIsDead() {
    try (RunLock dead = take(1, "a").orElseThrow()) {
      openSnapshots.remove("a");
      assertThat(take(2, "b")).isEmpty();
      take(1, "b").orElseThrow().close();
      assertThatThrownBy(dead::require).hasMessageStartingWith("Another run has taken over");
    }
  }
}
