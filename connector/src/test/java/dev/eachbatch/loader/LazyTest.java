package dev.eachbatch.loader;

import static java.util.stream.Collectors.toMap;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.Test;

class LazyTest {
  private final List<Set<Integer>> loads = new ArrayList<>();

  /** Gives each positive key its double, has no value for zero, and fails on a negative key. */
  private final Loader<Integer, Integer> doubles = new Loader<>(this::load, 1000);

  private Map<Integer, Integer> load(Set<Integer> keys) {
    loads.add(Set.copyOf(keys));
    if (keys.stream().anyMatch(key -> key < 0)) {
      throw new IllegalStateException("negative");
    }
    return keys.stream().filter(key -> key > 0).collect(toMap(key -> key, key -> 2 * key));
  }

  private Lazy<Integer> doubled(int key) {
    return doubles.find(key).map(Optional::orElseThrow);
  }

  @Test
  void eachLevelOfChainedLookupsIsOneLoad() {
    List<Lazy<Integer>> chains =
        Stream.of(1, 3, 5).map(key -> doubled(key).flatMap(this::doubled)).toList();
    assertThat(loads).isEmpty();
    assertThat(chains.stream().map(Lazy::get)).containsExactly(4, 12, 20);
    assertThat(loads).containsExactly(Set.of(1, 3, 5), Set.of(2, 6, 10));
  }

  @Test
  void aMissIsCachedAndAFailureIsNot() {
    for (int round = 0; round < 2; round++) {
      assertThat(doubles.find(0).get()).isEmpty();
      assertThatThrownBy(doubled(-1)::get).isInstanceOf(IllegalStateException.class);
    }
    assertThat(loads).containsExactly(Set.of(0), Set.of(-1), Set.of(-1));
  }

  @Test
  void theCacheForgetsTheKeysThatWereUsedLeastRecently() {
    Lazy.all(IntStream.rangeClosed(1, 10_000).mapToObj(this::doubled).toList()).get();
    doubled(1).combine(doubled(10_001), Integer::sum).get();
    loads.clear();
    assertThat(doubled(1).combine(doubled(2), Integer::sum).get()).isEqualTo(6);
    assertThat(loads).containsExactly(Set.of(2));
  }

  @Test
  void aValueThatDependsOnItselfIsAnError() {
    List<Lazy<Integer>> self = new ArrayList<>();
    self.add(doubled(1).map(unused -> self.get(0).get()));
    assertThatThrownBy(self.get(0)::get)
        .hasMessageContaining("inside a function that it depends on");
  }
}
