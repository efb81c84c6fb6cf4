package dev.eachbatch.internal.archive.spark;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.archive.ArchiveLayout;
import dev.eachbatch.internal.archive.ArchiveSql;
import dev.eachbatch.internal.archive.RowVersions;
import dev.eachbatch.internal.backfill.Rounds;
import dev.eachbatch.internal.common.Blocks;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.job.Folder;
import dev.eachbatch.internal.copy.parquet.spark.file.PartWriter;
import dev.eachbatch.internal.postgres.types.Field;
import dev.eachbatch.internal.read.spark.reader.RowDecoder;
import java.io.IOException;
import java.io.OutputStream;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.ListIterator;
import java.util.Map;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import org.apache.commons.io.IOUtils;
import org.apache.spark.sql.types.StructType;
import org.apache.spark.sql.vectorized.ColumnarBatch;

/** Writes the rows of one round to a staged file, and keeps their versions. */
final class StagedFile implements Rounds.Input, AutoCloseable {
  /** A file ends at about this size. */
  private static final long MOST_BYTES = 128 << 20;

  /** A value has come for which the files need one more column. */
  static final class Misfit extends RuntimeException {
    private static final long serialVersionUID = 1L;

    final ArchivedColumn column;

    Misfit(ArchivedColumn column) {
      this.column = column;
    }
  }

  final RowVersions versions = new RowVersions();

  private final Folder folder;
  private final String file;
  private final List<ArchivedColumn> doubtful;
  private final List<String> outputs = new ArrayList<>(ArchiveSql.VERSION);
  private final RowDecoder decoder;
  private final PartWriter writer;
  private final Runnable claim;
  private boolean claimed;
  private boolean stored;

  StagedFile(
      Claims claims, String job, String file, ArchiveLayout layout, List<ArchivedColumn> columns) {
    this.folder = claims.archive().folder();
    this.file = file;
    this.doubtful = columns.stream().filter(column -> column.mayLackRoom(layout)).toList();
    outputs.add(
        IntStream.range(0, doubtful.size())
            .mapToObj(i -> " WHEN %s THEN %d".formatted(doubtful.get(i).misfit(), i))
            .collect(joining("", "CASE WHEN false THEN 0", " END")));
    List<Field> fields =
        new ArrayList<>(Collections.nCopies(outputs.size(), Field.ofLong("own").absent()));
    Map<String, ArchivedColumn> byName =
        columns.stream().collect(Collectors.toMap(ArchivedColumn::name, column -> column));
    StructType schema = new StructType();
    for (ArchiveLayout.Stored kept : layout.columns()) {
      ArchivedColumn column = byName.get(kept.column());
      if (column != null) {
        outputs.add(column.select(layout, kept.form()));
        fields.add(column.field(kept.form()));
        schema = schema.add(kept.name(), column.field(kept.form()).mapping().sparkType());
      }
    }
    this.decoder = new RowDecoder(fields);
    this.claim = () -> claims.claim(file, job);
    Folder.Io<OutputStream> opener =
        () -> {
          claimed = true;
          claim.run();
          return folder.files().create(folder.path(Claims.staged(file)));
        };
    this.writer =
        new PartWriter(
            opener,
            schema,
            List.of(),
            folder.configuration(),
            claims.archive().compression(),
            new Blocks());
  }

  @Override
  public List<String> outputs() {
    return outputs;
  }

  @Override
  public boolean take(List<byte[]> rows) {
    for (byte[] row : rows) {
      ByteBuffer fields = ByteBuffer.wrap(row).position(Short.BYTES);
      versions.add(fields);
      if (fields.getInt() > 0) {
        throw new Misfit(doubtful.get(fields.getInt()));
      }
    }
    for (ListIterator<byte[]> each = rows.listIterator(); each.hasNext(); ) {
      ColumnarBatch batch = RowDecoder.after(ArchiveSql.VERSION.size() + 1, decoder.next(each));
      folder.io(() -> writer.write(batch));
    }
    return writer.bytes() < MOST_BYTES;
  }

  /** Ends the file and reads it back, if it has any row. Only then may its rows be deleted. */
  void store() {
    if (writer.rows() != versions.size()) {
      throw Errors.internal(
          "A file has %d rows, and %d were read.", writer.rows(), versions.size());
    } else if (writer.rows() > 0) {
      try {
        Claims.verify(folder, Claims.staged(file), folder.io(this::finish));
      } catch (EachBatchException failure) {
        // If another runner has settled the job, it has deleted this file, and that is no failure.
        claim.run();
        throw failure;
      }
      stored = true;
    }
  }

  private Folder.Checksum finish() throws IOException {
    try (writer) {
      return writer.finish();
    }
  }

  boolean claimed() {
    return claimed;
  }

  /** Drops the file unless it was stored. */
  @Override
  public void close() {
    if (!stored) {
      IOUtils.closeQuietly(writer);
      if (claimed) {
        folder.delete(Claims.staged(file));
      }
    }
  }
}
