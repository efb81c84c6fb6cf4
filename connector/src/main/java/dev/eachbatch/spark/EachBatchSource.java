package dev.eachbatch.spark;

import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.spark.compat.Callers;
import dev.eachbatch.internal.spark.compat.JdbcWriter;
import dev.eachbatch.internal.spark.table.EachBatchTable;
import dev.eachbatch.internal.spark.table.Save;
import dev.eachbatch.internal.spark.table.SessionDefaults;
import dev.eachbatch.internal.stream.StreamKey;
import java.util.Map;
import java.util.Optional;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SQLContext;
import org.apache.spark.sql.SaveMode;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.SessionConfigSupport;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.sources.BaseRelation;
import org.apache.spark.sql.sources.CreatableRelationProvider;
import org.apache.spark.sql.sources.DataSourceRegister;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/**
 * The source behind {@code format("eachbatch")}. Spark finds it by that name, so programs need not
 * refer to it.
 */
public final class EachBatchSource
    implements SessionConfigSupport, DataSourceRegister, CreatableRelationProvider {
  /** Spark asks for the schema and then for the table. One look at the catalog answers both. */
  private final Map<CaseInsensitiveStringMap, EachBatchTable> inferred = new ConcurrentHashMap<>();

  @Override
  public String shortName() {
    return "eachbatch";
  }

  @Override
  public String keyPrefix() {
    return shortName();
  }

  @Override
  public StructType inferSchema(CaseInsensitiveStringMap options) {
    if (Callers.save()) {
      return new StructType();
    }
    EachBatchTable table = load(options.asCaseSensitiveMap());
    inferred.put(options, table);
    return table.schema();
  }

  @Override
  public Table getTable(
      StructType schema, Transform[] partitioning, Map<String, String> properties) {
    if (Callers.save()) {
      return Save.table();
    }
    EachBatchTable table = inferred.remove(new CaseInsensitiveStringMap(properties));
    return table == null ? load(properties) : table;
  }

  @Override
  public BaseRelation createRelation(
      SQLContext context,
      SaveMode mode,
      scala.collection.immutable.Map<String, String> options,
      Dataset<Row> rows) {
    new Save(rows, JdbcWriter.options(options)).run(mode);
    return new BaseRelation() {
      @Override
      public SQLContext sqlContext() {
        return context;
      }

      @Override
      public StructType schema() {
        return rows.schema();
      }
    };
  }

  /** Every type is accepted here, since the write checks each against its column. */
  @Override
  public boolean supportsDataType(DataType type) {
    return true;
  }

  private static EachBatchTable load(Map<String, String> options) {
    SparkSession spark = SparkSession.active();
    Options checked = SessionDefaults.merged(spark, options);
    // A stream is checked now, since Spark would start it on another thread, and report what it
    // lacks only there.
    return new EachBatchTable(
        spark,
        Callers.readStream() ? StreamKey.load(checked) : ResolvedTable.load(checked),
        Optional.empty());
  }
}
