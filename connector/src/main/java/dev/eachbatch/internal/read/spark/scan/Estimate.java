package dev.eachbatch.internal.read.spark.scan;

import dev.eachbatch.internal.model.ColumnConstraint;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.plan.range.Narrowing;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.ReadRequest;
import java.util.List;
import java.util.OptionalLong;
import org.apache.spark.sql.connector.read.Statistics;
import org.apache.spark.sql.types.ArrayType;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;

/**
 * A scan's size, from which Spark decides whether to broadcast it. Too low a guess can crash a job,
 * so views and queries get no estimate.
 */
record Estimate(OptionalLong sizeInBytes, OptionalLong numRows) implements Statistics {
  private static final int ROW_OVERHEAD = 8;

  static Estimate of(ScanRequests read) {
    Table table = read.target().table();
    ReadRequest request = read.requests().get(0);
    // TimescaleDB keeps the rows of a compressed chunk in another table.
    if (!table.stored()
        || table.kind() == Table.Kind.HYPERTABLE
        || !read.path().source().batchQuery().isEmpty()) {
      return new Estimate(OptionalLong.empty(), OptionalLong.empty());
    }
    long rows =
        Math.min(
            table.rows(), Math.min(request.limit(), uniqueMatches(table, read.path().bounds())));
    double onDisk = (double) table.bytes() / Math.max(1, table.rows());
    double known = table.statistics().values().stream().mapToInt(Table.Spread::width).sum();
    double width = ROW_OVERHEAD;
    boolean varying = false;
    for (Field field : read.fields()) {
      DataType type = field.mapping().sparkType();
      Table.Spread spread = table.statistics().get(field.struct().name());
      width += Math.max(type.defaultSize(), spread == null ? 0 : spread.width());
      varying |=
          type instanceof ArrayType
              || type.equals(DataTypes.StringType)
              || type.equals(DataTypes.BinaryType);
    }
    // Bytes that the statistics do not explain, such as TOAST, may be in any variable-width column.
    width += varying ? Math.max(0, onDisk - known) : 0;
    return new Estimate(OptionalLong.of((long) Math.max(1, rows * width)), OptionalLong.of(rows));
  }

  private static long uniqueMatches(Table table, List<ColumnConstraint> bounds) {
    Narrowing narrowing = new Narrowing(table, bounds);
    return table.indexes().stream()
        .filter(index -> index.columns().size() == 1 && table.isUnique(index.columns()))
        .flatMap(index -> narrowing.lookup(index).stream())
        .filter(term -> term.op() == Op.EQ)
        .mapToLong(term -> term.values().size())
        .min()
        .orElse(Long.MAX_VALUE);
  }
}
