package dev.eachbatch.internal.write;

import static java.util.stream.Collectors.toMap;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.internal.write.Routing.Visit;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import org.junit.jupiter.api.Test;

class RowQueueTest {
  private static RowQueue queueOf(int rows) {
    RowQueue queue = new RowQueue();
    IntStream.range(0, rows).forEach(i -> queue.add(Fixtures.row(i, "key " + i)));
    return queue;
  }

  /** Each key has stored rows in a few groups, and the batches change their size all the time. */
  @Property(tries = 200, seed = "25")
  void eachRowIsWrittenOnceInEachOfItsGroups(@ForAll long seed) {
    Random random = new Random(seed);
    RowQueue queue = queueOf(40);
    List<List<Integer>> groups =
        Stream.generate(
                () -> random.ints(1 + random.nextInt(3), 0, 5).distinct().sorted().boxed().toList())
            .limit(40)
            .toList();
    List<List<Integer>> written = Stream.<List<Integer>>generate(ArrayList::new).limit(40).toList();
    int counted = 0;
    while (queue.size() > 0) {
      int most = 1 + random.nextInt(queue.size());
      queue.route(
          most,
          rows ->
              rows.stream()
                  .flatMap(
                      row ->
                          groups.get((int) row.position).stream()
                              .map(group -> new Visit(row, group, 1)))
                  .toList());
      List<Visit> batch = queue.next(most);
      assertThat(batch)
          .hasSizeBetween(1, most)
          .extracting(Visit::group)
          .containsOnly(batch.get(0).group());
      assertThat(queue.first()).isSameAs(batch.get(0).row());
      batch.forEach(visit -> written.get((int) visit.row().position).add(visit.group()));
      counted += queue.committed(batch, batch.stream().collect(toMap(Visit::row, Visit::expected)));
    }
    assertThat(written).isEqualTo(groups);
    assertThat(counted).isEqualTo(40);
    assertThat(queue.memory()).isZero();
  }

  @Test
  void rowsOfOneGroupKeepTheirOrder() {
    RowQueue queue = queueOf(6);
    queue.route(
        6, rows -> rows.stream().map(row -> new Visit(row, (int) row.position % 2, 0)).toList());
    assertThat(queue.next(6)).extracting(visit -> visit.row().position).containsExactly(0L, 2L, 4L);
  }

  @Test
  void aKeyThatHasLostOneOfItsRowsIsRoutedAgainAndIsNotMissing() {
    RowQueue queue = queueOf(1);
    PendingRow row = queue.first();
    queue.route(1, rows -> List.of(new Visit(row, 0, 2)));
    assertThat(queue.committed(queue.next(1), Map.of(row, 1L))).isEqualTo(1);
    assertThat(queue.size()).isEqualTo(1);
    assertThat(row.mayBeGone).isTrue();
    queue.route(1, rows -> List.of(new Visit(row, 3, 1)));
    assertThat(queue.committed(queue.next(1), Map.of(row, 1L))).isZero();
    assertThat(queue.size()).isZero();
  }

  @Test
  void aRowThatAlwaysEscapesFailsTheWrite() {
    RowQueue queue = queueOf(1);
    assertThatThrownBy(
            () -> {
              for (int i = 0; i < 100; i++) {
                queue.route(1, rows -> List.of(new Visit(rows.get(0), 0, 1)));
                queue.committed(queue.next(1), Map.of());
              }
            })
        .hasMessageContaining("moved its row to another partition each time");
  }
}
