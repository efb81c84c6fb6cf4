package dev.eachbatch.internal.lookup.spark;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.lookup.spark.KeyedReader.KeyedRow;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.spark.compat.SqlSettings;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.HashSet;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.NoSuchElementException;
import java.util.Optional;
import java.util.Set;
import org.apache.spark.TaskContext;
import org.apache.spark.api.java.function.MapPartitionsFunction;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.RowFactory;
import org.apache.spark.util.TaskCompletionListener;
import org.jspecify.annotations.Nullable;

/**
 * Joins one partition of a DataFrame with a table. Each input row ends with its key columns. A
 * window of input rows is the hash table and the table's rows stream past it, so a key with many
 * matches needs no more memory than a key with few.
 */
record LookupJoin(KeyedRead read, boolean left, String applicationId)
    implements MapPartitionsFunction<Row, Row> {
  private static final long WINDOW_BYTES = 32 << 20;

  @Override
  public Iterator<Row> call(Iterator<Row> input) {
    TaskContext context = TaskContext.get();
    Session session =
        Sessions.of(read.spec().options(), applicationId)
            .inTask(context.partitionId())
            .underGivenSnapshot()
            .open("lookup " + read.spec().table(), context::isInterrupted);
    KeyedReader table = SqlSettings.withJavaTime(() -> new KeyedReader(read, session, sql -> {}));
    context.addTaskCompletionListener(
        (TaskCompletionListener)
            ended -> {
              table.close();
              session.close();
            });
    return new Joined(this, table, input);
  }

  private static final class Joined implements Iterator<Row> {
    private final LookupJoin join;
    private final KeyedReader table;
    private final Iterator<Row> input;
    private final int keyColumns;
    private final int added;
    private final Map<List<Object>, List<Row>> window = new HashMap<>();
    private final Set<List<Object>> unmatched = new HashSet<>();
    private Iterator<Row> inputs = Collections.emptyIterator();
    private @Nullable Row match;

    Joined(LookupJoin join, KeyedReader table, Iterator<Row> input) {
      this.join = join;
      this.table = table;
      this.input = input;
      this.keyColumns = join.read.encoders().size();
      this.added = join.read.schema().size();
    }

    @Override
    public boolean hasNext() {
      while (!inputs.hasNext()) {
        Optional<KeyedRow> found = table.next();
        match = found.map(KeyedRow::row).orElse(null);
        if (found.isPresent()) {
          unmatched.remove(found.get().key());
          inputs = requireNonNull(window.get(found.get().key())).iterator();
        } else if (join.left && !unmatched.isEmpty()) {
          List<Row> alone = new ArrayList<>();
          unmatched.forEach(key -> alone.addAll(requireNonNull(window.get(key))));
          inputs = alone.iterator();
          unmatched.clear();
        } else if (input.hasNext()) {
          fill();
        } else {
          return false;
        }
      }
      return true;
    }

    @Override
    public Row next() {
      if (!hasNext()) {
        throw new NoSuchElementException();
      }
      Row row = inputs.next();
      int own = row.length() - keyColumns;
      Object[] values = new Object[own + added];
      for (int i = 0; i < own; i++) {
        values[i] = row.get(i);
      }
      for (int i = 0; match != null && i < added; i++) {
        values[own + i] = match.get(i);
      }
      return RowFactory.create(values);
    }

    /** Starts the next window. Rows with a null in their key are kept under the empty key. */
    private void fill() {
      window.clear();
      long mostKeys = join.read.spec().batchRows();
      for (long bytes = 0; input.hasNext() && window.size() < mostKeys && bytes < WINDOW_BYTES; ) {
        Row row = input.next();
        window.computeIfAbsent(table.key(row).orElse(List.of()), key -> new ArrayList<>()).add(row);
        bytes += bytes(row);
      }
      unmatched.clear();
      unmatched.addAll(window.keySet());
      table.request(window.keySet().stream().filter(key -> !key.isEmpty()).toList());
    }

    /** Estimates a value's size. Spark's SizeEstimator would walk the schema for every row. */
    private static long bytes(@Nullable Object value) {
      long bytes = 24;
      if (value instanceof String text) {
        bytes += 24 + text.length();
      } else if (value instanceof byte[] binary) {
        bytes += binary.length;
      } else if (value instanceof Row row) {
        for (int i = 0; i < row.length(); i++) {
          bytes += bytes(row.get(i));
        }
      } else if (value instanceof scala.collection.Iterable<?> items) {
        for (var each = items.iterator(); each.hasNext(); ) {
          bytes += bytes(each.next());
        }
      } else if (value instanceof scala.Tuple2<?, ?> entry) {
        bytes += bytes(entry._1()) + bytes(entry._2());
      }
      return bytes;
    }
  }
}
