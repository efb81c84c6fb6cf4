package dev.eachbatch.internal.lookup.spark;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.math.BigDecimal;
import org.apache.spark.sql.types.DataTypes;
import org.junit.jupiter.api.Test;

class LoaderKeysTest {
  @Test
  void aNumberOfAnyClassFindsTheEqualKey() {
    assertThat(LoaderBackend.converted(7, DataTypes.LongType)).isEqualTo(7L);
    assertThat(LoaderBackend.converted(7.0, DataTypes.ShortType)).isEqualTo((short) 7);
    assertThat(LoaderBackend.converted("1.5", DataTypes.createDecimalType(5, 2)))
        .isEqualTo(new BigDecimal("1.50"));
  }

  @Test
  void aNumberIsNeverRoundedOrWrappedIntoAnotherKey() {
    assertThatThrownBy(() -> LoaderBackend.converted(1L << 32, DataTypes.IntegerType))
        .isInstanceOf(ArithmeticException.class);
    assertThatThrownBy(() -> LoaderBackend.converted(1.505, DataTypes.createDecimalType(5, 2)))
        .isInstanceOf(ArithmeticException.class);
  }
}
