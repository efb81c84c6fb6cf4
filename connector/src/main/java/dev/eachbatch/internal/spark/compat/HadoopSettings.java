package dev.eachbatch.internal.spark.compat;

import org.apache.hadoop.conf.Configuration;
import org.apache.spark.sql.SparkSession;

/** Gives the Hadoop configuration with which Spark itself would read and write files. */
public final class HadoopSettings {
  private HadoopSettings() {}

  public static Configuration of(SparkSession spark) {
    return spark.sessionState().newHadoopConf();
  }
}
