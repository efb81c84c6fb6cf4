package dev.eachbatch.internal.write;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.stream.Collectors.groupingBy;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.postgres.connection.PendingCommit;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.throttle.BatchSizer;
import dev.eachbatch.internal.throttle.Throttles;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/**
 * Writes a task's rows, which come in key order unless they are inserted. Each batch is one short
 * transaction.
 */
public final class BatchWriter {

  private static final long MOST_CHARACTERS = 8 << 20;
  private static final byte[] NO_BYTES = {};

  /** A batch whose COMMIT got no answer. */
  private record Unanswered(PendingCommit doubt, Sent sent) {}

  /** So many of the waiting rows were sent, and have changed so many of the table's. */
  private record Sent(int rows, long changed) {}

  /** The driver's leave for each batch. */
  public interface Turn {
    /** May wait, or fail. */
    void begin();

    /**
     * The task has committed that many rows in all; and, if it is {@code unsure}, perhaps a batch
     * more.
     */
    void end(long written, boolean unsure);
  }

  /** A row that is not written yet. If it has bytes for COPY, it keeps only its key as values. */
  @SuppressWarnings("ArrayRecordComponent") // Never compared.
  private record Waiting(
      List<@Nullable String> values,
      byte[] bytes,
      int shape,
      long characters,
      long place,
      long[] numbers) {}

  private final Session session;
  private final WriteSpec spec;
  private final Operation operation;
  private final boolean anyDuplicate;
  private final BatchSizer sizer;
  private final Throttles throttles;
  private final Turn turn;

  private final List<Waiting> rows = new ArrayList<>();
  private final Routes<Waiting> routes;

  /** What the next row has for each of the sequences. */
  private long[] numbers = {};

  private long taken;
  private long reached;
  private long changed;

  private long characters;
  private long written;
  private long repeated;
  private List<@Nullable String> lastKey = List.of();
  private @Nullable Unanswered doubt;

  public BatchWriter(Session session, WriteSpec spec, Turn turn) {
    this.turn = turn;
    this.session = session;
    this.spec = spec;
    this.operation = spec.operation();
    this.anyDuplicate = spec.options().get(Option.ON_DUPLICATE_KEY).equals("any");
    this.throttles = Throttles.of(session, spec.rate(), spec.health(), spec::table);
    this.sizer = throttles.sizer(spec.health(), spec.rate());
    this.routes = new Routes<>(session, spec, Waiting::values);
  }

  /** An earlier attempt may have deleted so many of the first rows, which are then not missing. */
  public void repeating(long count) {
    repeated = count;
  }

  /** How far into its rows those go that it may have committed. */
  public long written() {
    return doubt == null ? reached : reach(doubt.sent());
  }

  /** How many rows of the table it has changed. */
  public long changed() {
    return changed;
  }

  /** Takes the numbers that the next row has in the columns of the sequences. */
  public void numbered(long[] next) {
    numbers = next;
  }

  private long reach(Sent sent) {
    return Math.max(reached, rows.get(sent.rows() - 1).place() + 1);
  }

  /** Takes a row as text, with null for NULL, and the number of its shape. */
  public void add(List<@Nullable String> row, int shape) {
    if (spec.copy() == null) {
      add(row, NO_BYTES, shape);
    } else {
      add(new ArrayList<>(row.subList(0, spec.keyColumns())), Quote.copyLine(row).getBytes(UTF_8));
    }
  }

  /** Takes a row as COPY's bytes, with at least its key as text. */
  public void add(List<@Nullable String> values, byte[] bytes) {
    add(values, bytes, 0);
  }

  private void add(List<@Nullable String> values, byte[] bytes, int shape) {
    if (repeats(values.subList(0, spec.keyColumns()))) {
      return;
    }
    // Only now, so that no row is written before the next has shown whether its key comes twice.
    while (rows.size() >= sizer.rows() || characters >= MOST_CHARACTERS) {
      send();
    }
    Waiting waiting =
        new Waiting(values, bytes, shape, characters(values) + bytes.length, taken++, numbers);
    rows.add(waiting);
    characters += waiting.characters();
  }

  public void finish() {
    while (!rows.isEmpty()) {
      send();
    }
    throttles.limiter().settle();
  }

  private boolean repeats(List<@Nullable String> key) {
    if (key.contains(null) && operation == Operation.UPSERT) {
      throw Errors.data(
          "Cannot upsert into %s: a row has the key %s, and NULL matches no row. Filter those rows out, or insert them.",
          spec.table(), WriteSpec.describe(key));
    }
    boolean same = !key.isEmpty() && key.equals(lastKey) && !key.contains(null);
    lastKey = key;
    if (same && !anyDuplicate && operation.updates()) {
      throw spec.duplicate(key);
    }
    return same && (anyDuplicate || operation == Operation.DELETE);
  }

  private void send() {
    turn.begin();
    try {
      throttles.await(
          written > 0 ? spec.options().get(Option.BATCH_PAUSE) : Duration.ZERO,
          "write to " + spec.table());

      Sent sent = sizer.run(this::attempt, BatchWriter::ofOneRow);
      doubt = null;
      reached = reach(sent);
      written += sent.rows();
      changed += sent.changed();
      List<Waiting> batch = rows.subList(0, sent.rows());
      batch.forEach(row -> characters -= row.characters());
      batch.clear();
      routes.sent(sent.rows());
    } catch (PostgresException failure) {
      throw told(failure);
    } finally {
      turn.end(written, doubt != null);
    }
  }

  /**
   * Whether a value or a constraint is at fault. The batch is then halved until it is that row
   * alone.
   */
  private static boolean ofOneRow(PostgresException failure) {
    return failure.state().matches("2[23]...");
  }

  private EachBatchException told(PostgresException failure) {
    List<@Nullable String> key = rows.get(0).values().subList(0, spec.keyColumns());
    String row =
        key.isEmpty()
            ? ", at row %d of its task".formatted(written + 1)
            : ", at the row with key " + WriteSpec.describe(key);
    String batch = key.isEmpty() ? "" : ", in the batch from key " + WriteSpec.describe(key);
    if (doubt != null && spec.destination() == WriteSpec.Destination.TABLE) {
      return doubt
          .doubt()
          .unknown(failure, "the write to " + spec.table() + (batch.isEmpty() ? row : batch) + ",");
    }
    EachBatchException told =
        failure.whileRunning(
            "Cannot write to "
                + spec.table()
                + (ofOneRow(failure) ? row + unfitColumn(failure) : batch));
    // A staging table's columns are numbered.
    return !spec.staged()
        ? told
        : Errors.reworded(
            told,
            Pattern.compile(", in column c(\\d+)")
                .matcher("" + told.getMessage())
                .replaceFirst(
                    column ->
                        Matcher.quoteReplacement(
                            ", in column " + spec.names().get(Integer.parseInt(column.group(1))))));
  }

  /** Only COPY says by itself which column a value does not fit. */
  private String unfitColumn(PostgresException failure) {
    List<String> arrays =
        spec.copy() == null && failure.state().startsWith("22")
            ? arrays(rows.subList(0, 1), spec.columns())
            : List.of();
    for (int i = 0; i < arrays.size(); i++) {
      try (Transaction probe = new Transaction(session, spec.settings())) {
        probe.bound(spec.probes().get(i), List.of(arrays.get(i)));
        probe.commit(List.of());
      } catch (PostgresException unfit) {
        return unfit.state().equals(failure.state()) ? ", in column " + spec.names().get(i) : "";
      }
    }
    return "";
  }

  private Sent attempt() {
    Unanswered earlier = doubt;
    if (earlier != null && committed(earlier)) {
      return earlier.sent();
    }
    doubt = null;
    int most = (int) Math.min(rows.size(), sizer.rows());
    sizer.trying(most);
    List<Waiting> batch = routes.next(rows.subList(0, most));
    sizer.trying(batch.size());
    throttles.limiter().charge(batch.size());
    try (Transaction transaction = new Transaction(session, spec.settings())) {
      transaction.first(spec.indexCheck());
      PendingCommit own = PendingCommit.about(transaction);
      CopyStatement copy = spec.copy();
      Sent sent =
          new Sent(
              batch.size(),
              copy == null
                  ? sendArrays(transaction, batch)
                  : copy.send(transaction, batch.stream().map(Waiting::bytes).toList()));
      own.commit(transaction, moves(batch), open -> doubt = new Unanswered(open, sent));
      return sent;
    }
  }

  /** The statements that move each sequence past the numbers of these rows. */
  private List<String> moves(List<Waiting> batch) {
    return IntStream.range(0, spec.sequences().size())
        .boxed()
        .flatMap(
            i ->
                spec
                    .sequences()
                    .get(i)
                    .past(batch.stream().mapToLong(row -> row.numbers()[i]))
                    .stream())
        .toList();
  }

  private long sendArrays(Transaction transaction, List<Waiting> batch) {
    Optional<TextRow> twice = check(transaction, spec.duplicateCheck(), batch.stream());
    if (twice.isPresent()) {
      throw spec.duplicate(twice.get().values());
    }
    Stream<Waiting> fresh = batch.stream().filter(row -> row.place() >= repeated);
    Optional<TextRow> missing =
        check(transaction, routes.confined(spec.missingCheck(), batch), fresh);
    if (missing.isPresent()) {
      throw spec.missing(missing.get().values());
    }
    long count = 0;
    for (List<Waiting> alike : batch.stream().collect(groupingBy(Waiting::shape)).values()) {
      WriteSpec.Change change = spec.changes().get(alike.get(0).shape());
      List<String> arrays = arrays(alike, spec.columns());
      if (!change.lock().isEmpty()) {
        transaction.bound(routes.confined(change.lock(), alike), arrays);
      }
      count += transaction.counted(routes.confined(change.sql(), alike), arrays);
    }
    return count;
  }

  /** A key that the check finds among these rows, if there is a check. */
  private Optional<TextRow> check(Transaction transaction, String sql, Stream<Waiting> batch) {
    return sql.isEmpty()
        ? Optional.empty()
        : transaction.bound(sql, arrays(batch.toList(), spec.keyColumns())).stream().findFirst();
  }

  private static List<String> arrays(List<Waiting> batch, int columns) {
    return Quote.columns(batch.stream().map(Waiting::values).toList(), columns);
  }

  /**
   * After a restart nobody can tell, which does not matter to a batch that can be written again.
   */
  private boolean committed(Unanswered batch) {
    return batch
        .doubt()
        .committed(session, spec.settings())
        .or(() -> Optional.of(false).filter(unused -> spec.repeatable()))
        .orElseThrow(
            () ->
                spec.destination() == WriteSpec.Destination.TABLE
                    ? PendingCommit.restarted()
                    : PostgresException.permanent(
                        Kind.UNAVAILABLE, "the server restarted during COMMIT. Write again", null));
  }

  /** Counts each string's overhead too, so that wide rows of small values are bounded. */
  private static long characters(List<@Nullable String> row) {
    long sum = 0;
    for (String value : row) {
      sum += value == null ? 4 : value.length() + 16;
    }
    return sum;
  }
}
