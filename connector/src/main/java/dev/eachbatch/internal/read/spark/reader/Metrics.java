package dev.eachbatch.internal.read.spark.reader;

import dev.eachbatch.internal.read.BatchReader;
import org.apache.spark.sql.connector.metric.CustomMetric;
import org.apache.spark.sql.connector.metric.CustomSumMetric;
import org.apache.spark.sql.connector.metric.CustomTaskMetric;

/** The metrics that Spark's UI shows for a scan. */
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
      new TaskMetric("batches", batchReader.batches()),
      new TaskMetric("bytes", batchReader.bytes()),
      new TaskMetric("repeats", batchReader.repeats())
    };
  }

  public static CustomTaskMetric[] ofDriver(long planningMillis) {
    return new CustomTaskMetric[] {new TaskMetric("planningTime", planningMillis)};
  }

  private record TaskMetric(String name, long value) implements CustomTaskMetric {}

  /** Spark adds up the values with an instance made by reflection, so this must stay public. */
  public static final class Sum extends CustomSumMetric {
    private final String name;
    private final String description;

    public Sum() {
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
