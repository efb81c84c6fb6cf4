package dev.eachbatch.internal.spark.compat;

import dev.eachbatch.internal.common.Errors;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.SparkSessionExtensionsProvider;
import org.apache.spark.sql.connector.catalog.CatalogPlugin;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import scala.runtime.BoxedUnit;

/**
 * Explains on Spark 3 that the catalog needs Spark 4. Spark 3 cannot even load the catalog's class,
 * and says only that some interface is missing. So this extension, which Spark finds by itself,
 * points each session's settings at a catalog that says why.
 */
public final class Spark3Catalog implements SparkSessionExtensionsProvider {
  private static final String CATALOG = "dev.eachbatch.spark.EachBatchCatalog";

  /** The catalog that says why. Spark makes it by reflection. */
  public static final class Refusal implements CatalogPlugin {
    @Override
    public void initialize(String name, CaseInsensitiveStringMap options) {
      throw Errors.configuration(
          "The catalog in spark.sql.catalog.%s needs Spark 4. On Spark 3.5, use format(\"eachbatch\"), or CREATE TEMPORARY VIEW .. USING eachbatch.",
          name);
    }

    @Override
    public String name() {
      return "eachbatch";
    }
  }

  @Override
  public BoxedUnit apply(SparkSessionExtensions extensions) {
    if (org.apache.spark.package$.MODULE$.SPARK_VERSION().startsWith("3.")) {
      // Spark builds the rule before a session's first query, and runs it after each one.
      extensions.injectCheckRule(
          session -> {
            replace(session);
            return plan -> replace(session);
          });
    }
    return BoxedUnit.UNIT;
  }

  private static BoxedUnit replace(SparkSession session) {
    for (var all = session.conf().getAll().iterator(); all.hasNext(); ) {
      scala.Tuple2<String, String> setting = all.next();
      if (setting._1().startsWith("spark.sql.catalog.") && setting._2().strip().equals(CATALOG)) {
        session.conf().set(setting._1(), Refusal.class.getName());
      }
    }
    return BoxedUnit.UNIT;
  }
}
