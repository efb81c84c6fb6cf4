package dev.eachbatch.internal.spark.table;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.catalog.Listing;
import dev.eachbatch.internal.read.spark.pushdown.Relation;
import dev.eachbatch.internal.read.spark.scan.EachBatchScanBuilder;
import dev.eachbatch.internal.snapshot.spark.ActionSnapshots;
import dev.eachbatch.internal.stream.spark.EachBatchStream;
import dev.eachbatch.internal.write.WriteMode;
import dev.eachbatch.internal.write.spark.EachBatchWrite;
import dev.eachbatch.internal.write.spark.SelfReads;
import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.connector.catalog.SupportsRead;
import org.apache.spark.sql.connector.catalog.SupportsWrite;
import org.apache.spark.sql.connector.catalog.TableCapability;
import org.apache.spark.sql.connector.write.LogicalWriteInfo;
import org.apache.spark.sql.connector.write.WriteBuilder;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/**
 * A table for Spark to read and write. The table keeps its options, since CREATE TABLE .. USING
 * passes none to its scans.
 */
public class EachBatchTable implements SupportsRead, SupportsWrite, SelfReads.Described {
  private static final Duration FRESH = Duration.ofSeconds(1);

  private final SparkSession spark;
  private final Relation relation;
  private final String snapshotTag;
  private final Optional<Listing.ListedTable> listed;
  private final long loadedAt = System.nanoTime();
  private final AtomicBoolean scanned = new AtomicBoolean();

  /**
   * The table is {@code listed} if it is in the catalog, and not if it comes from
   * format("eachbatch").
   */
  public EachBatchTable(
      SparkSession spark, ResolvedTable target, Optional<Listing.ListedTable> listed) {
    this.spark = spark;
    this.listed = listed;
    this.relation = Relation.of(target);
    this.snapshotTag =
        relation.target().opensSnapshot()
            ? ActionSnapshots.tag(spark.sparkContext(), target.options())
            : "";
  }

  @Override
  public String name() {
    return ActionSnapshots.mark(relation.target().table().name(), snapshotTag);
  }

  @Override
  @SuppressWarnings("deprecation") // Spark 3.5 requires this method.
  public StructType schema() {
    return new StructType(
        Arrays.stream(relation.schema().fields())
            .map(
                field ->
                    listed
                        .map(table -> table.comments().get(field.name()))
                        .map(field::withComment)
                        .orElse(field))
            .toArray(StructField[]::new));
  }

  @Override
  public Map<String, String> properties() {
    return listed.map(EachBatchTable::properties).orElse(Map.of());
  }

  /** Spark's listTables() shows only the comment, and whether the table is external. */
  private static Map<String, String> properties(Listing.ListedTable listed) {
    Map<String, String> properties = new HashMap<>();
    if (!listed.kind().matches("(partitioned )?table")) {
      properties.put("external", "true");
      properties.put("table_type", listed.kind().endsWith("view") ? "VIEW" : "EXTERNAL");
      properties.put("kind", listed.kind());
      properties.put(
          "comment", listed.kind() + listed.parent().map(parent -> " of " + parent).orElse(""));
    }
    listed.parent().ifPresent(parent -> properties.put("partition_of", parent));
    listed.comment().ifPresent(comment -> properties.put("comment", comment));
    return properties;
  }

  @Override
  public Set<TableCapability> capabilities() {
    return Set.of(
        TableCapability.BATCH_READ,
        TableCapability.MICRO_BATCH_READ,
        TableCapability.BATCH_WRITE,
        TableCapability.STREAMING_WRITE,
        TableCapability.TRUNCATE,
        TableCapability.ACCEPT_ANY_SCHEMA);
  }

  @Override
  public EachBatchScanBuilder newScanBuilder(CaseInsensitiveStringMap given) {
    return new EachBatchScanBuilder(
        spark, current(options(given)), relation.schema(), name(), EachBatchStream.FACTORY);
  }

  @Override
  public WriteBuilder newWriteBuilder(LogicalWriteInfo info) {
    return new EachBatchWrite.Builder(
        spark, options(info.options()), info, new WriteMode.Append(), listed.isPresent());
  }

  @Override
  public ResolvedTable described() {
    return relation.target();
  }

  public final Relation loaded() {
    return relation;
  }

  /** Describes the table as it is now, with the columns that it was loaded with. */
  protected final Relation reloaded() {
    return relation.within(ResolvedTable.reload(relation.target().options()));
  }

  /** A query may add options to those of a catalog's table, or of a view's. */
  protected final Options options(CaseInsensitiveStringMap given) {
    return relation.target().options().overridden(given.asCaseSensitiveMap());
  }

  /**
   * Describes the table again unless it is fresh, since a DataFrame or a view can outlive its
   * table's indexes, constraints and partitions.
   */
  private Relation current(Options options) {
    if (options.equals(relation.target().options())
        && !scanned.getAndSet(true)
        && System.nanoTime() - loadedAt < FRESH.toNanos()) {
      return relation;
    }
    Relation current = relation.within(ResolvedTable.reload(options));
    if (current.target().opensSnapshot()
        && snapshotTag.isEmpty()
        && (options.get(Option.SNAPSHOT) || !current.target().rowsMayMove())) {
      Errors.refuse(
          options.get(Option.SNAPSHOT) || options.get(Option.STRATEGY).equals("pages"),
          "%s was loaded without a snapshot, so one query cannot ask for snapshot or strategy=pages. Set spark.datasource.eachbatch.snapshot instead.",
          name());
      throw Errors.changed(
          "%s has lost its index, and now needs a snapshot for each action. Load it again.",
          name());
    }
    return current;
  }
}
