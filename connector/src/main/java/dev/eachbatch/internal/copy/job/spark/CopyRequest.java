package dev.eachbatch.internal.copy.job.spark;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.ProgressListener;
import dev.eachbatch.internal.copy.selection.Choices;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import java.util.List;
import org.apache.spark.sql.SparkSession;

/** What a user has asked of an export, a sync or a verification, apart from where the copy is. */
public record CopyRequest(
    SparkSession spark, Options options, Choices choices, ProgressListener listener) {
  /** Returns a request for all tables, with the defaults of a copy. */
  public static CopyRequest of(SparkSession spark, Options given) {
    for (Option<?> option :
        List.of(
            Option.DBTABLE,
            Option.QUERY,
            Option.PREPARE_QUERY,
            Option.BATCH_QUERY,
            Option.DISTINCT_KEYS)) {
      Errors.refuse(
          given.text(option).filter(text -> !text.equalsIgnoreCase("false")).isPresent(),
          "A whole database cannot have the option %s. Choose its tables with include, and name a view to export a query.",
          option.name());
    }
    Errors.refuse(
        given.has(Option.CHANGED_SINCE),
        "A whole database cannot have the option changedSince. An export or a sync finds the changes by itself.");
    Errors.refuse(
        given.get(Option.MAX_CONNECTIONS) < 2 && !given.has(Option.SNAPSHOT_ID),
        "Option maxConnections is 1: give 2 or more, since the snapshot keeps one.");
    String ntz = given.find(Option.PREFER_TIMESTAMP_NTZ).orElse(true).toString();
    String wide = given.find(Option.WIDE_NUMERIC).orElse("scale");
    Options options = given.with(Option.PREFER_TIMESTAMP_NTZ, ntz).with(Option.WIDE_NUMERIC, wide);
    return new CopyRequest(spark, options, Choices.ALL, ProgressListener.NONE);
  }
}
