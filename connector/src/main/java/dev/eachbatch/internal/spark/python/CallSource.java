package dev.eachbatch.internal.spark.python;

import dev.eachbatch.internal.spark.compat.Rows;
import java.util.Map;
import java.util.Set;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.catalog.SupportsRead;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.catalog.TableProvider;
import org.apache.spark.sql.connector.expressions.Transform;
import org.apache.spark.sql.connector.read.LocalScan;
import org.apache.spark.sql.connector.read.ScanBuilder;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;
import org.apache.spark.unsafe.types.UTF8String;

/**
 * The data source through which the Python module calls the Java API. A read is the one request
 * that a classic session and Spark Connect both have, on every version and with no set-up.
 *
 * <p>The option {@code call} names a setting of the session that holds the request. So its password
 * and its masks are in no plan, and the request is taken only once. The answer is one row of JSON.
 */
public final class CallSource implements TableProvider {
  private static final StructType ANSWER = new StructType().add("answer", DataTypes.StringType);

  @Override
  public StructType inferSchema(CaseInsensitiveStringMap options) {
    return ANSWER;
  }

  @Override
  public Table getTable(StructType schema, Transform[] partitioning, Map<String, String> options) {
    return new CallTable(options.getOrDefault("call", ""));
  }

  private record Answer(String json) implements LocalScan {
    @Override
    public StructType readSchema() {
      return ANSWER;
    }

    @Override
    public InternalRow[] rows() {
      return new InternalRow[] {Rows.internal(new Object[] {UTF8String.fromString(json)})};
    }
  }

  private record CallTable(String id) implements SupportsRead {
    @Override
    public String name() {
      return "eachbatch call";
    }

    @Override
    @SuppressWarnings("deprecation") // Spark 3.5 requires it.
    public StructType schema() {
      return ANSWER;
    }

    @Override
    public Set<TableCapability> capabilities() {
      return Set.of(TableCapability.BATCH_READ);
    }

    /** Only while Spark plans a query is the caller's session sure to be the active one. */
    @Override
    public ScanBuilder newScanBuilder(CaseInsensitiveStringMap options) {
      return () -> new Answer(Calls.answer(SparkSession.active(), id));
    }
  }
}
