package dev.eachbatch.internal.copy.lake.spark.delta;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.toMap;

import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.copy.lake.spark.format.CommitConflict;
import dev.eachbatch.internal.copy.lake.spark.format.LakeChange;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.math.BigDecimal;
import java.net.URI;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.format.DateTimeFormatter;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.UUID;
import java.util.stream.Stream;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.Path;
import org.apache.parquet.HadoopReadOptions;
import org.apache.parquet.column.statistics.Statistics;
import org.apache.parquet.hadoop.ParquetFileReader;
import org.apache.parquet.hadoop.metadata.BlockMetaData;
import org.apache.parquet.hadoop.metadata.ColumnChunkMetaData;
import org.apache.parquet.hadoop.util.HadoopInputFile;
import org.apache.parquet.io.api.Binary;
import org.apache.spark.sql.delta.DeltaLog;
import org.apache.spark.sql.delta.actions.Action;
import org.apache.spark.sql.delta.actions.AddFile;
import org.apache.spark.sql.delta.actions.DeletionVectorDescriptor;
import org.apache.spark.sql.delta.deletionvectors.RoaringBitmapArray;
import org.apache.spark.sql.delta.deletionvectors.RoaringBitmapArrayFormat;
import org.apache.spark.sql.delta.storage.dv.DeletionVectorStore;
import org.apache.spark.sql.delta.storage.dv.DeletionVectorStoreUtils;
import org.apache.spark.sql.types.DataType;
import org.apache.spark.sql.types.DataTypes;
import org.apache.spark.sql.types.DecimalType;
import org.apache.spark.sql.types.StructType;
import org.roaringbitmap.longlong.Roaring64NavigableMap;

/**
 * Makes Delta's actions for the Parquet files that tasks wrote, and writes its deletion vectors.
 */
final class DeltaFiles {
  /** Delta keeps statistics of this many columns by default. */
  private static final int INDEXED_COLUMNS = 32;

  private static final int LONGEST_BOUND = 64;

  private final DeltaLog log;
  private final Configuration hadoop;
  private final DeletionVectorStore store;

  DeltaFiles(DeltaLog log) {
    this.log = log;
    hadoop = log.newDeltaHadoopConf();
    store =
        org.apache.spark.sql.delta.storage.dv.DeletionVectorStore$.MODULE$.createInstance(hadoop);
  }

  ParquetFileReader open(Path file) throws IOException {
    return ParquetFileReader.open(
        HadoopInputFile.fromPath(file, hadoop), HadoopReadOptions.builder(hadoop).build());
  }

  /** Returns the positions of a file's rows that are marked as deleted. */
  RoaringBitmapArray deleted(AddFile file) {
    return file.deletionVector() == null
        ? new RoaringBitmapArray()
        : store.read(file.deletionVector(), log.dataPath());
  }

  Action adopt(LakeChange.NewFile file, StructType columns) {
    Path path = new Path(file.location());
    return Action.fromJson(
        Json.write(
            Map.of(
                "add",
                Map.of(
                    "path",
                    path.getName(),
                    "partitionValues",
                    Map.of(),
                    "size",
                    file.bytes(),
                    "modificationTime",
                    System.currentTimeMillis(),
                    "dataChange",
                    true,
                    "stats",
                    statistics(path, file.rows(), columns)))));
  }

  /** Writes one file with a new deletion vector for each of the data files that lose rows. */
  List<Action> markDeleted(List<AddFile> files, Map<String, Roaring64NavigableMap> deleted) {
    Map<Path, AddFile> byPath =
        files.stream().collect(toMap(file -> file.absolutePath(log), file -> file));

    UUID id = UUID.randomUUID();
    List<Action> actions = new ArrayList<>();
    try (DeletionVectorStoreUtils.Writer writer =
        store.createWriter(
            store.generateFileNameInTable(store.pathWithFileSystem(log.dataPath()), id, ""))) {
      deleted.forEach(
          (location, positions) -> {
            AddFile file = CommitConflict.unlessFound(byPath.get(new Path(URI.create(location))));
            RoaringBitmapArray vector = deleted(file);
            positions.forEach(vector::add);
            var range =
                writer.write(vector.serializeAsByteArray(RoaringBitmapArrayFormat.Portable()));
            var descriptor =
                DeletionVectorDescriptor.onDiskWithRelativePath(
                    id,
                    "",
                    range.length(),
                    vector.cardinality(),
                    scala.Option.apply(range.offset()),
                    scala.Option.empty());
            scala.Tuple2<AddFile, ? extends Action> replaced =
                file.removeRows(descriptor, true, true);
            actions.addAll(List.of(replaced._1(), replaced._2()));
          });
    }
    return actions;
  }

  /** Turns the file's footer into the statistics by which Delta's readers skip files. */
  private String statistics(Path path, long rows, StructType columns) {
    Map<String, Statistics<?>> merged = new HashMap<>();
    Set<String> unbounded = new HashSet<>();
    try (ParquetFileReader reader = open(path)) {
      for (BlockMetaData group : reader.getRowGroups()) {
        for (ColumnChunkMetaData chunk : group.getColumns()) {
          String name = chunk.getPath().toArray()[0];
          Statistics<?> own = chunk.getStatistics();
          if (chunk.getPath().size() > 1
              || (!own.hasNonNullValue() && own.getNumNulls() != group.getRowCount())) {
            unbounded.add(name);
          } else if (merged.putIfAbsent(name, own) != null) {
            merged.get(name).mergeStatistics(own);
          }
        }
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    Map<String, Object> least = new LinkedHashMap<>();
    Map<String, Object> most = new LinkedHashMap<>();
    Map<String, Object> nulls = new LinkedHashMap<>();
    Stream.of(columns.fields())
        .limit(INDEXED_COLUMNS)
        .filter(column -> !unbounded.contains(column.name()))
        .forEach(
            column -> {
              Statistics<?> own = requireNonNull(merged.get(column.name()));
              nulls.put(column.name(), own.getNumNulls());
              if (own.hasNonNullValue()) {
                bound(column.dataType(), own.genericGetMin())
                    .ifPresent(value -> least.put(column.name(), value));
                bound(column.dataType(), own.genericGetMax())
                    .ifPresent(value -> most.put(column.name(), value));
              }
            });
    return Json.write(
        Map.of(
            "numRecords",
            rows,
            "minValues",
            least,
            "maxValues",
            most,
            "nullCount",
            nulls,
            "tightBounds",
            true));
  }

  /** Returns a bound as Delta's JSON has it. There is none for a float, which may be NaN. */
  private static Optional<Object> bound(DataType type, Object value) {
    if (type instanceof DecimalType decimal && value instanceof Number unscaled) {
      return Optional.of(BigDecimal.valueOf(unscaled.longValue(), decimal.scale()));
    }
    return switch (type.typeName()) {
      case "byte", "short", "integer", "long" -> Optional.of(value);
      case "date" ->
          inFourDigitYears(LocalDate.ofEpochDay((Integer) value).atStartOfDay())
              .map(time -> time.toLocalDate().toString());
      // Delta's readers add a millisecond to a greatest timestamp, since its own are truncated so.
      case "timestamp", "timestamp_ntz" ->
          inFourDigitYears(
                  LocalDate.EPOCH
                      .atStartOfDay()
                      .plus(Math.floorDiv((Long) value, 1000), ChronoUnit.MILLIS))
              .map(
                  time ->
                      time.format(DateTimeFormatter.ISO_LOCAL_DATE_TIME)
                          + (type.equals(DataTypes.TimestampType) ? "Z" : ""));
      // A longer string may have been cut short in the footer, and be no valid UTF-8.
      case "string" ->
          Optional.of((Binary) value)
              .filter(text -> text.length() < LONGEST_BOUND - 4)
              .map(Binary::toStringUsingUTF8);
      default -> Optional.empty();
    };
  }

  private static Optional<LocalDateTime> inFourDigitYears(LocalDateTime time) {
    return Optional.of(time).filter(each -> each.getYear() > 1900 && each.getYear() < 9999);
  }
}
