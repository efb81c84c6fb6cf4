package dev.eachbatch.internal.read.spark.reader;

import dev.eachbatch.internal.read.BatchReader;
import org.apache.spark.sql.connector.metric.CustomMetric;
import org.apache.spark.sql.connector.metric.CustomSumMetric;
import org.apache.spark.sql.connector.metric.CustomTaskMetric;

/** What Spark's UI shows of a scan. */
public final class Metrics {
  private Metrics() {}

  public static CustomMetric[] all() {
    return new CustomMetric[] {
      new Sum("batches", "batches read"),
      new Sum("bytes", "bytes read"),
      new Sum("repeats", "batches retried or halved"),
      new Sum("planningTime", "planning time (ms)")
    };
  }

  static CustomTaskMetric[] ofTask(BatchReader batchReader) {
    return new CustomTaskMetric[] {
      new Value("batches", batchReader.batches()),
      new Value("bytes", batchReader.bytes()),
      new Value("repeats", batchReader.repeats())
    };
  }

  public static CustomTaskMetric[] ofDriver(long planningMillis) {
    return new CustomTaskMetric[] {new Value("planningTime", planningMillis)};
  }

  private record Value(String name, long value) implements CustomTaskMetric {}

  /** Spark makes one by reflection, so it is public and needs no arguments. */
  static final class Sum extends CustomSumMetric {
    private final String name;
    private final String description;

    Sum() {
      this("", "");
    }

    private Sum(String name, String description) {
      this.name = name;
      this.description = description;
    }

    @Override
    public String name() {
      return name;
    }

    @Override
    public String description() {
      return description;
    }
  }
}
