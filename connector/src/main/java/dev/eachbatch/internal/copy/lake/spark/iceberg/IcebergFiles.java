package dev.eachbatch.internal.copy.lake.spark.iceberg;

import dev.eachbatch.internal.common.Parallel;
import dev.eachbatch.internal.copy.lake.spark.format.CommitConflict;
import dev.eachbatch.internal.copy.lake.spark.format.Compaction;
import dev.eachbatch.internal.copy.lake.spark.format.LakeChange;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.function.Function;
import java.util.function.UnaryOperator;
import org.apache.iceberg.DataFile;
import org.apache.iceberg.DataFiles;
import org.apache.iceberg.DeleteFile;
import org.apache.iceberg.FileContent;
import org.apache.iceberg.FileFormat;
import org.apache.iceberg.FileScanTask;
import org.apache.iceberg.Metrics;
import org.apache.iceberg.MetricsConfig;
import org.apache.iceberg.PartitionKey;
import org.apache.iceberg.SerializableTable;
import org.apache.iceberg.Table;
import org.apache.iceberg.TableProperties;
import org.apache.iceberg.TableUtil;
import org.apache.iceberg.data.BaseDeleteLoader;
import org.apache.iceberg.data.GenericFileWriterFactory;
import org.apache.iceberg.data.InternalRecordWrapper;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.deletes.DeleteGranularity;
import org.apache.iceberg.deletes.PositionDelete;
import org.apache.iceberg.deletes.PositionDeleteIndex;
import org.apache.iceberg.formats.FormatModelRegistry;
import org.apache.iceberg.io.CloseableIterable;
import org.apache.iceberg.io.DeleteWriteResult;
import org.apache.iceberg.io.FanoutDataWriter;
import org.apache.iceberg.io.FanoutPositionOnlyDeleteWriter;
import org.apache.iceberg.io.InputFile;
import org.apache.iceberg.io.OutputFileFactory;
import org.apache.iceberg.io.PartitioningDVWriter;
import org.apache.iceberg.io.PartitioningWriter;
import org.apache.iceberg.parquet.ParquetUtil;
import org.apache.iceberg.util.ContentFileUtil;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;
import org.roaringbitmap.longlong.Roaring64NavigableMap;

/**
 * Makes Iceberg's data files from the Parquet files that tasks wrote, and writes its delete files.
 */
final class IcebergFiles {
  private static final int THREADS = 4;

  /**
   * A smaller file gets no bounds: taking them from its footer costs more than skipping it saves.
   */
  private static final long TINY_BYTES = 16 << 10;

  private IcebergFiles() {}

  /**
   * Whether the table is partitioned or has another file format, so that it cannot take our files
   * as they are.
   */
  static boolean needsRewrite(Table table) {
    return table.spec().isPartitioned() || fileFormat(table) != FileFormat.PARQUET;
  }

  static List<DataFile> adopt(SparkSession spark, Table table, List<LakeChange.NewFile> files) {
    if (files.isEmpty()) {
      return List.of();
    } else if (needsRewrite(table)) {
      Table shipped = SerializableTable.copyOf(table);
      return JavaSparkContext.fromSparkContext(spark.sparkContext())
          .parallelize(files.stream().map(LakeChange.NewFile::location).toList(), files.size())
          .flatMap(location -> rewrite(shipped, location).iterator())
          .collect();
    }
    Map<LakeChange.NewFile, DataFile> adopted = new ConcurrentHashMap<>();
    Parallel.forEach(
        files,
        THREADS,
        file -> {
          InputFile input = table.io().newInputFile(file.location(), file.bytes());
          adopted.put(
              file,
              DataFiles.builder(table.spec())
                  .withInputFile(input)
                  .withFormat(FileFormat.PARQUET)
                  .withMetrics(metrics(table, input, file))
                  .build());
        });
    return files.stream().map(adopted::get).toList();
  }

  /**
   * Takes a file's statistics from its footer. Floats get no bounds, since Iceberg would leave out
   * those of a row group that has a NaN, and then skip a file that has matching rows.
   */
  private static Metrics metrics(Table table, InputFile input, LakeChange.NewFile file) {
    if (file.bytes() < TINY_BYTES) {
      // Older readers fail on a map that is null.
      return new Metrics(file.rows(), Map.of(), Map.of(), Map.of(), Map.of(), Map.of(), Map.of());
    }
    Metrics all = ParquetUtil.fileMetrics(input, MetricsConfig.forTable(table));
    UnaryOperator<Map<Integer, ByteBuffer>> exact =
        bounds -> {
          Map<Integer, ByteBuffer> kept = new HashMap<>(bounds);
          kept.keySet()
              .removeIf(id -> table.schema().findType(id).toString().matches("float|double"));
          return kept;
        };
    return new Metrics(
        all.recordCount(),
        all.columnSizes(),
        all.valueCounts(),
        all.nullValueCounts(),
        all.nanValueCounts(),
        exact.apply(all.lowerBounds()),
        exact.apply(all.upperBounds()));
  }

  /** Writes one delete file for each data file, which takes the place of its earlier one. */
  static Collection<DeleteWriteResult> markDeleted(
      Table table, Map<String, FileScanTask> tasks, Map<String, Roaring64NavigableMap> deleted) {
    Queue<DeleteWriteResult> results = new ConcurrentLinkedQueue<>();
    Parallel.forEach(
        deleted.entrySet(),
        THREADS,
        file ->
            results.add(
                markDeleted(
                    table, CommitConflict.unlessFound(tasks.get(file.getKey())), file.getValue())));
    return results;
  }

  /** Returns the positions that these delete files mark in one data file. */
  static PositionDeleteIndex deleted(Table table, List<DeleteFile> deletes, CharSequence location) {
    return new BaseDeleteLoader(file -> table.io().newInputFile(file), DiskFiles.readers(table))
        .loadPositionDeletes(deletes, location);
  }

  private static DeleteWriteResult markDeleted(
      Table table, FileScanTask task, Roaring64NavigableMap positions) {
    boolean vectors = TableUtil.formatVersion(table) > 2;
    // A deletion vector must hold all of a file's earlier deletes. A delete file can replace only
    // those that are about no other file.
    List<DeleteFile> earlier =
        task.deletes().stream()
            .filter(
                file ->
                    file.content() == FileContent.POSITION_DELETES
                        && (vectors || ContentFileUtil.isFileScoped(file)))
            .toList();
    Function<CharSequence, @Nullable PositionDeleteIndex> loadEarlier =
        location -> earlier.isEmpty() ? null : deleted(table, earlier, location);
    PartitioningWriter<PositionDelete<Record>, DeleteWriteResult> writer =
        vectors
            ? new PartitioningDVWriter<>(names(table, FileFormat.PUFFIN), loadEarlier)
            : new FanoutPositionOnlyDeleteWriter<>(
                writers(table),
                names(table, fileFormat(table)),
                table.io(),
                Long.MAX_VALUE,
                DeleteGranularity.FILE,
                loadEarlier);
    try (writer) {
      PositionDelete<Record> delete = PositionDelete.create();
      positions.forEach(
          position ->
              writer.write(
                  delete.set(task.file().location(), position),
                  task.spec(),
                  task.file().partition()));
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return writer.result();
  }

  /** Writes a file's rows again, into a file for each partition. */
  private static List<DataFile> rewrite(Table table, String location) throws IOException {
    PartitionKey partition = new PartitionKey(table.spec(), table.schema());
    InternalRecordWrapper wrapper = new InternalRecordWrapper(table.schema().asStruct());
    FanoutDataWriter<Record> writer =
        new FanoutDataWriter<>(
            writers(table), names(table, fileFormat(table)), table.io(), Compaction.TARGET_BYTES);
    try (writer;
        CloseableIterable<Record> rows =
            FormatModelRegistry.<Record, Object>readBuilder(
                    FileFormat.PARQUET, Record.class, table.io().newInputFile(location))
                .project(table.schema())
                .build()) {
      for (Record row : rows) {
        partition.partition(wrapper.wrap(row));
        writer.write(row, table.spec(), partition);
      }
    }
    return writer.result().dataFiles();
  }

  private static GenericFileWriterFactory writers(Table table) {
    return new GenericFileWriterFactory.Builder(table).deleteFileFormat(fileFormat(table)).build();
  }

  private static OutputFileFactory names(Table table, FileFormat format) {
    return OutputFileFactory.builderFor(table, 0, 0).format(format).build();
  }

  private static FileFormat fileFormat(Table table) {
    return FileFormat.fromString(
        table
            .properties()
            .getOrDefault(
                TableProperties.DEFAULT_FILE_FORMAT, TableProperties.DEFAULT_FILE_FORMAT_DEFAULT));
  }
}
