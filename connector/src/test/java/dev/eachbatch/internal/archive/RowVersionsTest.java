package dev.eachbatch.internal.archive;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.postgres.connection.TextRow;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import net.jqwik.api.Arbitraries;
import net.jqwik.api.Arbitrary;
import net.jqwik.api.Combinators;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.Provide;
import org.apache.commons.collections4.ListUtils;

class RowVersionsTest {
  private record Version(long storage, long page, int item, int transaction) {
    ByteBuffer copied() {
      return ByteBuffer.allocate(30)
          .putInt(8)
          .putLong(storage)
          .putInt(6)
          .putInt((int) page)
          .putShort((short) item)
          .putInt(4)
          .putInt(transaction)
          .flip();
    }

    TextRow listed() {
      return new TextRow(
          List.of("eachbatch_storage", "eachbatch_version"),
          List.of(
              "" + storage,
              "16384(%d,%d)%s".formatted(page, item, Integer.toUnsignedString(transaction))));
    }

    TextRow deleted() {
      byte[] bytes = copied().array();
      return new TextRow(
          List.of("storage", "places", "transactions"),
          List.of(
              "" + storage,
              Base64.getEncoder().encodeToString(Arrays.copyOfRange(bytes, 16, 22)),
              Base64.getEncoder().encodeToString(Arrays.copyOfRange(bytes, 26, 30))));
    }
  }

  /** Few values for each part, so that many versions differ in only one. */
  @Provide
  Arbitrary<List<Version>> versions() {
    return Combinators.combine(
            Arbitraries.of(1L, -1L, 1L << 32),
            Arbitraries.of(0L, 1L, 0xFFFFFFFEL),
            Arbitraries.of(1, 2, 0xFFFF),
            Arbitraries.of(3, 4, -1))
        .as(Version::new)
        .list()
        .uniqueElements()
        .ofMaxSize(60);
  }

  @Property(seed = "28", tries = 200)
  void aVersionIsFoundOnlyIfEachOfItsPartsIsTheSame(
      @ForAll("versions") List<Version> stored, @ForAll("versions") List<Version> asked) {
    RowVersions file = new RowVersions();
    stored.forEach(version -> file.add(version.copied()));
    for (Version version : ListUtils.union(asked, stored)) {
      assertThat(file.deleted(version.deleted())).containsExactly(stored.indexOf(version));
      assertThat(file.listed(version.listed())).isEqualTo(stored.indexOf(version));
    }
  }
}
