package dev.eachbatch.internal.spark.compat;

import static dev.eachbatch.internal.spark.compat.Seqs.call;

import java.util.List;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.CatalogPlugin;

/** Reaches a session's catalogs by reflection, since their classes differ among Spark versions. */
public final class Catalogs {
  private Catalogs() {}

  /** Splits a name as Spark SQL does. The result is empty if the text is not a valid name. */
  public static List<String> parse(SparkSession spark, String name) {
    try {
      return Seqs.items(
          call(call(call(spark, "sessionState"), "sqlParser"), "parseMultipartIdentifier", name),
          String.class);
    } catch (Exception parseError) {
      return List.of();
    }
  }

  public static CatalogPlugin named(SparkSession spark, String name) {
    return (CatalogPlugin)
        call(call(call(spark, "sessionState"), "catalogManager"), "catalog", name);
  }

  /**
   * Returns a copy of the session, whose settings can be changed without affecting the original.
   */
  public static SparkSession cloneOf(SparkSession spark) {
    return (SparkSession) call(spark, "cloneSession");
  }

  /**
   * Drops a temporary view, and returns whether it existed. Spark's own dropTempView would also
   * uncache the view's DataFrame.
   */
  public static boolean forgetView(SparkSession spark, String name) {
    return (Boolean) call(call(call(spark, "sessionState"), "catalog"), "dropTempView", name);
  }
}
