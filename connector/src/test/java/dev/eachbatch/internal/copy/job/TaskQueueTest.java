package dev.eachbatch.internal.copy.job;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.common.Errors;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.stream.IntStream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.IntRange;
import net.jqwik.api.constraints.Size;
import org.junit.jupiter.api.Test;

class TaskQueueTest {
  /** Returns a queue of tables named a, b and so on, each with tasks of these sizes. */
  private static TaskQueue<Character, Integer> queue(List<List<Integer>> bytes) {
    Map<Character, List<Amount>> tables = new LinkedHashMap<>();
    for (List<Integer> table : bytes) {
      tables.put(
          (char) ('a' + tables.size()),
          table.stream().map(size -> new Amount(10, 1, size)).toList());
    }
    return new TaskQueue<>(tables);
  }

  @Test
  void theLargestTableStartsFirst() {
    TaskQueue<Character, Integer> queue = queue(List.of(List.of(5), List.of(3, 4)));
    assertThat(IntStream.range(0, 4).map(queue::taskFor)).containsExactly(1, 2, 0, TaskQueue.NONE);
  }

  @Test
  void aFailedTableGetsNoMoreTasks() {
    TaskQueue<Character, Integer> queue = queue(List.of(List.of(9, 9), List.of(1)));
    queue.fail(0, queue.taskFor(0), Errors.data("bad"));
    assertThat(queue.taskFor(0)).isEqualTo(2);
    assertThat(queue.failures()).containsOnlyKeys('a');
  }

  /** Each worker has two attempts, as under Spark's speculation, which answer in any order. */
  @Property(seed = "25", tries = 200)
  void eachTaskCountsOnce(
      @ForAll @Size(min = 1, max = 5)
          List<@Size(min = 1, max = 5) List<@IntRange(max = 99) Integer>> bytes,
      @ForAll long seed) {
    TaskQueue<Character, Integer> queue = queue(bytes);
    Random random = new Random(seed);
    int[] attempts = IntStream.range(0, 6).map(attempt -> queue.taskFor(attempt / 2)).toArray();
    List<Integer> told = new ArrayList<>();
    while (IntStream.of(attempts).anyMatch(task -> task != TaskQueue.NONE)) {
      int attempt = random.nextInt(attempts.length);
      queue.report(attempt / 2, attempts[attempt], 10);
      queue.finish(attempt / 2, attempts[attempt], attempts[attempt]);
      attempts[attempt] = queue.taskFor(attempt / 2);
      queue.takeFresh().values().forEach(told::addAll);
    }
    List<Integer> all =
        IntStream.range(0, bytes.stream().mapToInt(List::size).sum()).boxed().toList();
    assertThat(told).containsExactlyInAnyOrderElementsOf(all);
    assertThat(new TreeMap<>(queue.results()).values().stream().flatMap(List::stream))
        .containsExactlyElementsOf(all);
    assertThat(queue.rows()).isEqualTo(10L * all.size());
    assertThat(queue.share()).isEqualTo(1);
  }
}
