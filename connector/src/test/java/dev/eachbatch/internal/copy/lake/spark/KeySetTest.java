package dev.eachbatch.internal.copy.lake.spark;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.toSet;
import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.spark.compat.Rows;
import java.util.List;
import java.util.Set;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.LongRange;
import org.apache.spark.sql.execution.vectorized.OnHeapColumnVector;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;
import org.apache.spark.unsafe.types.UTF8String;
import org.junit.jupiter.api.Test;

class KeySetTest {
  private static final StructType ID = StructType.fromDDL("id BIGINT");

  private static KeySet ids(LongStream values) {
    return keys(ID, values);
  }

  private static KeySet keys(StructType key, LongStream values) {
    long[] all = values.toArray();
    OnHeapColumnVector vector = new OnHeapColumnVector(all.length, DataTypes.LongType);
    vector.putLongs(0, all.length, all, 0);
    KeySet keys = new KeySet(key);
    keys.addAll(new ColumnarBatch(new OnHeapColumnVector[] {vector}, all.length), new int[] {0});
    return keys;
  }

  @Property(tries = 200, seed = "26")
  void theSetsOfTasksJoinToExactlyTheirKeys(
      @ForAll Set<Long> one, @ForAll Set<Long> other, @ForAll long probe) {
    KeySet all =
        KeySet.union(
                ID,
                Stream.of(one, other)
                    .map(keys -> ids(keys.stream().mapToLong(key -> key)).pack())
                    .toList())
            .orElseThrow();
    Stream.of(one, other, Set.of(probe))
        .flatMap(Set::stream)
        .forEach(
            key ->
                assertThat(all.contains(Rows.internal(new Object[] {key}), new int[] {0}))
                    .isEqualTo(one.contains(key) || other.contains(key)));
  }

  @Test
  void sparseIdsAreTooLargeAndThenSpoilTheUnion() {
    assertThat(ids(LongStream.range(0, 50_000).map(id -> id * 2)).isTooLarge(50_000, 0.001))
        .isFalse();
    assertThat(ids(LongStream.range(0, 50_000).map(id -> id << 22)).isTooLarge(50_000, 0.001))
        .isTrue();
    assertThat(KeySet.union(ID, List.of(ids(LongStream.of(1)).pack(), new byte[0]))).isEmpty();
  }

  @Test
  void aHashedKeyKeepsItsColumnsApart() {
    OnHeapColumnVector[] vectors =
        OnHeapColumnVector.allocateColumns(1, StructType.fromDDL("a STRING, b STRING"));
    vectors[0].putByteArray(0, "ab".getBytes(UTF_8));
    vectors[1].putByteArray(0, "c".getBytes(UTF_8));
    StructType pair = StructType.fromDDL("a STRING, b STRING");
    KeySet collected = new KeySet(pair);
    collected.addAll(new ColumnarBatch(vectors, 1), new int[] {0, 1});
    KeySet keys =
        KeySet.union(pair, List.of(collected.pack(), new KeySet(pair).pack())).orElseThrow();
    assertThat(
            Stream.of("ab c", "a bc", "c ab")
                .filter(
                    key ->
                        keys.contains(
                            Rows.internal(
                                Stream.of(key.split(" ", -1))
                                    .map(UTF8String::fromString)
                                    .toArray()),
                            new int[] {0, 1})))
        .containsExactly("ab c");
  }

  @Property(tries = 200, seed = "26")
  void theTablesThatMayHashTheirKeysFitTheDriver(
      @ForAll List<@LongRange(max = 12_000_000) Long> rows) {
    long most = KeySet.mostHashed(rows.stream().mapToLong(count -> count));
    assertThat(rows.stream().filter(count -> count <= most).mapToLong(count -> count).sum())
        .isLessThanOrEqualTo(16_000_000);
    assertThat(KeySet.mostHashed(LongStream.of(100, 5_000_000, 900_000_000)))
        .isGreaterThanOrEqualTo(5_000_000);
  }

  @Property(tries = 300, seed = "26")
  void aQuickSetHasTheSameKeys(
      @ForAll long base, @ForAll Set<Short> offsets, @ForAll short near, @ForAll long far) {
    KeySet quick = ids(offsets.stream().mapToLong(offset -> base + offset)).quick();
    Set<Long> keys = offsets.stream().map(offset -> base + offset).collect(toSet());
    Stream.concat(keys.stream(), Stream.of(base + near, base + near + (1L << 32), far))
        .forEach(
            key ->
                assertThat(quick.contains(Rows.internal(new Object[] {key}), new int[] {0}))
                    .isEqualTo(keys.contains(key)));
  }

  @Property(tries = 200, seed = "26")
  void aSetWithoutAnotherHasOnlyItsOwnKeys(
      @ForAll Set<Byte> one, @ForAll Set<Byte> other, @ForAll boolean hashed) {
    StructType key = hashed ? StructType.fromDDL("id TIMESTAMP") : ID;
    List<KeySet> sets =
        Stream.of(one, other)
            .map(
                values ->
                    KeySet.union(
                            key,
                            List.of(keys(key, values.stream().mapToLong(value -> value)).pack()))
                        .orElseThrow())
            .toList();
    KeySet rest = sets.get(0).without(sets.get(1)).quick();
    for (long probe = Byte.MIN_VALUE; probe <= Byte.MAX_VALUE; probe++) {
      assertThat(rest.contains(Rows.internal(new Object[] {probe}), new int[] {0}))
          .isEqualTo(one.contains((byte) probe) && !other.contains((byte) probe));
    }
  }
}
