package dev.eachbatch.internal.spark.compat;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.nio.file.Path;
import org.junit.jupiter.api.Test;

class PackagesTest {
  @Test
  void eachSparkGetsItsOwnBuild() {
    assertThat(Packages.iceberg("3.5.10", "2.12.18"))
        .startsWith("org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:");
    assertThat(Packages.delta("3.5.10", "2.12.18")).startsWith("io.delta:delta-spark_2.12:3.");
    assertThat(Packages.delta("4.1.2-amzn-0", "2.13.17"))
        .startsWith("io.delta:delta-spark_4.1_2.13:4.");
    assertThatThrownBy(() -> Packages.iceberg("4.3.0", "2.13.18"))
        .hasMessageContaining("pip install 'pyspark<4.2'");
  }

  @Test
  void theVersionsAreThoseThatAreTested() {
    assertThat(Path.of("../pom.xml"))
        .content()
        .contains(
            "<iceberg.version>" + Packages.ICEBERG + "<",
            "<delta.compile.version>" + Packages.DELTA + "<",
            "<delta.version>" + Packages.DELTA_FOR_SPARK_3 + "<");
  }
}
