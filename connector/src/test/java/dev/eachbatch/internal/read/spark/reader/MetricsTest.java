package dev.eachbatch.internal.read.spark.reader;

import static org.assertj.core.api.Assertions.assertThat;

import org.apache.spark.sql.connector.metric.CustomMetric;
import org.junit.jupiter.api.Test;

class MetricsTest {
  @Test
  void sparkCanInstantiateEachMetricByReflection() {
    for (CustomMetric metric : Metrics.all()) {
      assertThat(metric.getClass()).isPublic();
      assertThat(metric.getClass().getConstructors())
          .anyMatch(made -> made.getParameterCount() == 0);
    }
  }
}
