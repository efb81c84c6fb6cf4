package dev.eachbatch.internal.copy.lake.spark.delta;

import static java.util.stream.Collectors.toMap;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.Folder;
import dev.eachbatch.internal.copy.lake.spark.format.CommitConflict;
import dev.eachbatch.internal.copy.lake.spark.format.Compaction;
import dev.eachbatch.internal.copy.lake.spark.format.FileTarget;
import dev.eachbatch.internal.copy.lake.spark.format.FormatTable;
import dev.eachbatch.internal.copy.lake.spark.format.LakeChange;
import dev.eachbatch.internal.copy.lake.spark.format.LakeColumns;
import dev.eachbatch.internal.copy.parquet.spark.file.PartWriter;
import dev.eachbatch.internal.spark.compat.Catalogs;
import dev.eachbatch.internal.spark.compat.Seqs;
import java.io.IOException;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.ConcurrentModificationException;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.apache.hadoop.fs.Path;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.catalyst.InternalRow;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.delta.DeltaLog;
import org.apache.spark.sql.delta.DeltaOperations;
import org.apache.spark.sql.delta.OptimisticTransaction;
import org.apache.spark.sql.delta.Snapshot;
import org.apache.spark.sql.delta.actions.Action;
import org.apache.spark.sql.delta.actions.AddFile;
import org.apache.spark.sql.delta.actions.FileAction;
import org.apache.spark.sql.delta.catalog.DeltaTableV2;
import org.apache.spark.sql.types.StructField;
import org.apache.spark.sql.types.StructType;
import org.jspecify.annotations.Nullable;

/**
 * A Delta table. Its SQL cannot commit finished files, deleted positions and properties together,
 * so this uses the transaction that Delta's own commands use.
 */
public final class DeltaTable implements FormatTable {
  /**
   * A table with one of these properties needs Delta's own writer, to name or check its columns.
   */
  private static final Pattern NEEDS_WRITER =
      Pattern.compile(
          "delta\\.(columnMapping\\.maxColumnId|constraints\\..*|enableIcebergCompat.*)");

  private final SparkSession spark;
  private final DeltaTableV2 table;
  private final DeltaLog log;
  private final Snapshot snapshot;
  private final String sql;
  private @Nullable List<AddFile> dataFiles;

  private record Storage(Folder folder) implements FileTarget.Storage {
    @Override
    public String location(String fileName) {
      return folder.path(fileName).toString();
    }

    @Override
    public OutputStream create(String location) throws IOException {
      return folder.files().create(new Path(location), false);
    }

    @Override
    public void delete(String location) throws IOException {
      folder.files().delete(new Path(location), false);
    }
  }

  /** The operation that a table's history shows for a sync. */
  private static final class Sync extends DeltaOperations.Operation {
    Sync() {
      super("SYNC");
    }

    @Override
    public scala.collection.immutable.Map<String, Object> parameters() {
      return scala.collection.immutable.Map$.MODULE$.empty();
    }

    @Override
    public boolean changesData() {
      return true;
    }

    @Override
    public boolean checkAddFileWithDeletionVectorStatsAreNotTightBounds() {
      return true;
    }

    @Override
    public scala.Option<Object> isInPlaceFileMetadataUpdate() {
      return scala.Option.apply(false);
    }

    @Override
    public boolean canChangePartitionColumns() {
      return true;
    }
  }

  /** {@code sql} is the table's name in Spark's SQL. */
  public DeltaTable(SparkSession spark, Table loaded, String sql) {
    this.spark = spark;
    this.sql = sql;

    table = (DeltaTableV2) loaded;
    log = table.deltaLog();
    snapshot = table.initialSnapshot();
  }

  @Override
  public long version() {
    return snapshot.version();
  }

  @Override
  public boolean rowsChangedSince(long earlier) {
    // Delta 4 added a parameter for the catalog's table.
    Object[] arguments =
        spark.version().startsWith("3.")
            ? new Object[] {earlier + 1, false}
            : new Object[] {earlier + 1, table.catalogTable(), false};
    long next = earlier + 1;
    if (version() > earlier) {
      scala.collection.Iterator<?> commits =
          (scala.collection.Iterator<?>) Seqs.call(log, "getChanges", arguments);
      for (; next <= version() && commits.hasNext(); next++) {
        scala.Tuple2<?, ?> commit = (scala.Tuple2<?, ?>) commits.next();
        if (!commit._1().equals(next)
            || Seqs.items(commit._2(), Action.class).stream()
                .anyMatch(action -> action instanceof FileAction file && file.dataChange())) {
          return true;
        }
      }
    }
    return next != version() + 1;
  }

  @Override
  public boolean marksDeletes() {
    return org.apache.spark.sql.delta.commands.DeletionVectorUtils$.MODULE$.deletionVectorsWritable(
        snapshot.protocol(), snapshot.metadata());
  }

  @Override
  public List<String> positionColumns() {
    return List.of("_metadata.file_path", "_metadata.row_index");
  }

  @Override
  public Optional<List<InternalRow>> locateIfSmall(StructType columns) {
    return snapshot.metadata().partitionSchema().isEmpty() && !mapsColumns()
        ? SmallDeltaTables.locate(log, dataFiles(), columns)
        : Optional.empty();
  }

  @Override
  public Map<String, String> columnIdentities(long version, StructType columns) {
    return Stream.of(columns.fields()).collect(toMap(StructField::name, DeltaMetadata::identity));
  }

  @Override
  public FileTarget fileTarget(LakeColumns columns) {
    Errors.refuse(
        isOn("delta.enableChangeDataFeed")
            && mapsColumns()
            && !DeltaMetadata.keepsAll(snapshot.schema(), columns),
        "Delta cannot drop, rename or retype a column of %s while it has both a change data feed and column mapping. Set delta.enableChangeDataFeed to false, and use eachbatch's changes().",
        sql);
    Folder folder = new Folder(log.dataPath().toString(), log.newDeltaHadoopConf());
    return new FileTarget(
        new Storage(folder), List.of(), PartWriter.compression(spark, folder.configuration()));
  }

  @Override
  public long commit(LakeChange change) {
    OptimisticTransaction transaction = table.startTransactionWithInitialSnapshot();
    transaction.readWholeTable();
    List<Action> actions;
    try {
      actions = actions(transaction, change);
    } catch (CommitConflict conflict) {
      throw conflict;
    } catch (Exception refusal) {
      discard(change);
      throw refusal;
    }
    try {
      long committed = (Long) Seqs.call(transaction, "commit", Seqs.from(actions), new Sync());
      if (!takesOurFiles(transaction)) {
        discard(change);
      }
      return committed;
    } catch (ConcurrentModificationException e) {
      throw new CommitConflict(e);
    }
  }

  private List<Action> actions(OptimisticTransaction transaction, LakeChange change) {
    Errors.refuse(
        isOn("delta.appendOnly")
            && !change.deleted().map(Map::isEmpty).orElseGet(() -> dataFiles().isEmpty()),
        "Rows must leave %s, but it has delta.appendOnly. Set that to false.",
        sql);
    List<Action> actions =
        new ArrayList<>(
            DeltaMetadata.update(
                transaction,
                table.properties(),
                change.columns(),
                change.properties().apply(version() + 1)));
    DeltaFiles files = new DeltaFiles(log);
    if (change.deleted().isEmpty()) {
      dataFiles().forEach(file -> actions.add(file.remove()));
    } else if (!change.deleted().get().isEmpty()) {
      actions.addAll(files.markDeleted(dataFiles(), change.deleted().get()));
    }
    if (takesOurFiles(transaction)) {
      change.added().forEach(file -> actions.add(files.adopt(file, change.columns().schema())));
    } else if (!change.added().isEmpty()) {
      Dataset<Row> rows =
          spark
              .read()
              .schema(change.columns().schema())
              .parquet(
                  change.added().stream().map(LakeChange.NewFile::location).toArray(String[]::new));
      actions.addAll(Seqs.items(Seqs.call(transaction, "writeFiles", rows), Action.class));
    }
    return actions;
  }

  private boolean takesOurFiles(OptimisticTransaction transaction) {
    return transaction.metadata().partitionSchema().isEmpty()
        && table.properties().keySet().stream().noneMatch(NEEDS_WRITER.asMatchPredicate());
  }

  private void discard(LakeChange change) {
    FileTarget target = fileTarget(change.columns());
    change.added().forEach(file -> target.discard(file.location()));
  }

  private boolean mapsColumns() {
    return !table.properties().getOrDefault("delta.columnMapping.mode", "none").equals("none");
  }

  private boolean isOn(String property) {
    return Boolean.parseBoolean(table.properties().get(property));
  }

  @Override
  public List<Compaction.FileStats> files() {
    return dataFiles().stream()
        .map(
            file ->
                new Compaction.FileStats(
                    file.partitionValues().toString(),
                    file.size(),
                    file.numPhysicalRecords().isEmpty()
                        ? 0
                        : (Long) file.numPhysicalRecords().get(),
                    file.numDeletedRecords()))
        .toList();
  }

  @Override
  public void compact() {
    SparkSession own = Catalogs.cloneOf(spark);
    own.conf().set("spark.databricks.delta.optimize.minFileSize", Compaction.SMALL_BYTES);
    own.conf().set("spark.databricks.delta.optimize.maxFileSize", Compaction.TARGET_BYTES);
    own.conf()
        .set(
            "spark.databricks.delta.optimize.maxDeletedRowsRatio",
            "" + Compaction.FILE_DELETED_SHARE);
    // Only one task can read a row group, and Parquet's default would make a whole file one.
    own.conf().set("parquet.block.size", 2 * Compaction.SMALL_BYTES);
    if (Compaction.hasManyDeleted(files(), 0)) {
      // OPTIMIZE passes over a large file, however many of its rows are deleted.
      own.sql("REORG TABLE %s APPLY (PURGE)".formatted(sql));
    }
    own.sql("OPTIMIZE " + sql);
  }

  @Override
  public void sort() {
    if (!table.properties().getOrDefault("clusteringColumns", "[]").equals("[]")) {
      spark.sql("OPTIMIZE " + sql);
    }
  }

  private List<AddFile> dataFiles() {
    if (dataFiles == null) {
      dataFiles = snapshot.allFiles().collectAsList();
    }
    return dataFiles;
  }
}
