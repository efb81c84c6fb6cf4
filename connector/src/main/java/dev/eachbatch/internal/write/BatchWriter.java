package dev.eachbatch.internal.write;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.postgres.connection.PendingCommit;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.throttle.BatchSizer;
import dev.eachbatch.internal.throttle.BatchTime;
import dev.eachbatch.internal.throttle.Throttles;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Writes a task's rows, which come in key order unless they are inserted. Each batch is one short
 * transaction.
 */
public final class BatchWriter {

  private static final Pattern STAGED_COLUMN = Pattern.compile(", in column c(\\d+)");

  /** Permission from the driver to write one batch. */
  public interface Permit {
    /** Waits until the task may write a batch, or fails if the write has been stopped. */
    void acquire();

    /**
     * Reports how many rows the task has committed in all, and whether one more batch may have
     * committed.
     */
    void release(long written, boolean outcomeUnknown);
  }

  private record SentBatch(List<Routing.Visit> visits, BatchSink.Outcome outcome) {
    /** Returns how far into the task's rows the batch goes. */
    long reach() {
      return visits.stream().mapToLong(visit -> visit.row().position).max().orElseThrow() + 1;
    }
  }

  /** A batch whose COMMIT got no answer. */
  private record Unanswered(PendingCommit commit, SentBatch batch) {}

  private final Session session;
  private final WriteSpec spec;
  private final Destination destination;
  private final Operation operation;
  private final boolean anyDuplicate;
  private final BatchSizer sizer;
  private final Throttles throttles;
  private final Permit permit;
  private final RowQueue queue = new RowQueue();
  private List<@Nullable String> lastKey = List.of();
  private @Nullable Unanswered unanswered;
  private BatchSink sink;
  private long taken;
  private long repeated;
  private long written;
  private long changed;

  public BatchWriter(Session session, WriteSpec spec, Permit permit) {
    this.session = session;
    this.spec = spec;
    this.permit = permit;
    this.destination = spec.destination();
    this.operation = spec.operation();
    this.sink = destination.sink();
    this.anyDuplicate = spec.options().get(Option.ON_DUPLICATE_KEY).equals("any");
    this.throttles = Throttles.of(session, spec.rate(), spec.health(), spec::table);
    this.sizer =
        throttles.sizer(spec.health(), spec.rate(), BatchTime.fixed(spec.health().options()));
  }

  /** Says how many of the first rows an earlier attempt may have deleted. Those are not missing. */
  public void repeating(long count) {
    repeated = count;
  }

  /** Returns how far into the task's rows the batches go that may have committed. */
  public long reached() {
    return Math.max(queue.reached(), unanswered == null ? 0 : unanswered.batch.reach());
  }

  /** Returns how many stored rows the task has changed. */
  public long changed() {
    return changed;
  }

  /**
   * Takes a row.
   *
   * @param texts the text of at least its key, with null for NULL
   * @param bytes see {@link PendingRow#bytes}
   * @param statement the number of the statement that writes the row
   * @param numbers the row's numbers in the columns of {@link Destination#sequences}
   */
  public void add(List<@Nullable String> texts, byte[] bytes, int statement, long[] numbers) {
    List<@Nullable String> key =
        texts.size() == spec.keyColumns()
            ? texts
            : new ArrayList<>(texts.subList(0, spec.keyColumns()));
    if (isDroppedDuplicate(key)) {
      return;
    }
    // No row is written before the next one has shown whether its key comes twice.
    while (queue.size() >= sizer.rows() || queue.memory() >= sink.mostBytes()) {
      sendBatch();
    }
    PendingRow row = new PendingRow(key, bytes, statement, numbers, taken);
    row.mayBeGone = taken++ < repeated;
    queue.add(row);
  }

  public void finish() {
    while (queue.size() > 0) {
      sendBatch();
    }
    throttles.limiter().settle();
  }

  private boolean isDroppedDuplicate(List<@Nullable String> key) {
    if (key.contains(null) && operation == Operation.UPSERT) {
      throw Errors.data(
          "Cannot upsert into %s: a row has the key %s, and NULL matches no row. Filter those rows out, or insert them.",
          spec.table(), KeyFault.describe(key));
    }
    boolean same = !key.isEmpty() && key.equals(lastKey) && !key.contains(null);
    lastKey = key;
    if (same && !anyDuplicate && operation.updates()) {
      throw KeyFault.DUPLICATE.error(operation, spec.table(), key);
    }
    return same && (anyDuplicate || operation == Operation.DELETE);
  }

  private void sendBatch() {
    permit.acquire();
    try {
      throttles.await(
          written > 0 ? spec.options().get(Option.BATCH_PAUSE) : Duration.ZERO,
          "write to " + spec.table());
      SentBatch batch = sizer.run(this::attempt, BatchWriter::isCausedByOneRow);
      unanswered = null;
      changed += batch.outcome.changed();
      written += queue.committed(batch.visits, batch.outcome.matches());
    } catch (PostgresException failure) {
      throw describe(failure);
    } finally {
      permit.release(written, unanswered != null);
    }
  }

  private SentBatch attempt() {
    Unanswered earlier = unanswered;
    if (earlier != null && wasCommitted(earlier.commit)) {
      return earlier.batch;
    }
    unanswered = null;
    Routing routing = destination.routing();
    int most = (int) Math.min(queue.size(), sizer.rows());
    sizer.trying(most);
    queue.route(most, rows -> routing.route(session, spec.settings(), rows));
    List<Routing.Visit> visits = queue.next(Math.min(most, routing.mostRows()));
    List<PendingRow> rows = visits.stream().map(Routing.Visit::row).toList();
    Scope scope = routing.scope(visits);
    sizer.trying(rows.size());
    throttles.limiter().charge(rows.size());
    try (Transaction transaction = new Transaction(session, spec.settings())) {
      transaction.first(scope.checks());
      PendingCommit commit = PendingCommit.about(transaction);
      SentBatch batch =
          new SentBatch(
              visits, sink.send(transaction, spec, scope, rows, visits.get(0).expected() > 0));
      commit.commit(
          transaction, sequenceMoves(rows), pending -> unanswered = new Unanswered(pending, batch));
      return batch;
    } catch (ArraySink.NeedsLocks raced) {
      sink = raced.instead;
      return attempt();
    }
  }

  /** Returns the statements that move each sequence past the numbers of these rows. */
  private List<String> sequenceMoves(List<PendingRow> rows) {
    List<SequenceSql> sequences = destination.sequences();
    return IntStream.range(0, sequences.size())
        .boxed()
        .flatMap(
            i -> sequences.get(i).past(rows.stream().mapToLong(row -> row.numbers[i])).stream())
        .toList();
  }

  /** A restarted server cannot tell. That does not matter for a batch that can be written again. */
  private boolean wasCommitted(PendingCommit commit) {
    Optional<Boolean> committed = commit.committed(session, spec.settings());
    if (committed.isEmpty() && !destination.repeatable()) {
      throw destination.visible()
          ? PendingCommit.restarted()
          : PostgresException.permanent(
              Kind.UNAVAILABLE, "the server restarted during COMMIT. Write again", null);
    }
    return committed.orElse(false);
  }

  /**
   * Whether a value or a constraint is at fault. The batch is then halved until it is that row
   * alone.
   */
  private static boolean isCausedByOneRow(PostgresException failure) {
    return failure.state().matches("2[23]...");
  }

  /** Adds the table, the row and the column to a failure, as far as they are known. */
  private EachBatchException describe(PostgresException failure) {
    List<@Nullable String> key = queue.first().key;
    String row =
        key.isEmpty()
            ? ", at row %d of its task".formatted(written + 1)
            : ", at the row with key " + KeyFault.describe(key);
    String batch = key.isEmpty() ? "" : ", in the batch from key " + KeyFault.describe(key);
    if (unanswered != null && destination.visible()) {
      return unanswered.commit.unknown(
          failure, "the write to " + spec.table() + (key.isEmpty() ? row : batch) + ",");
    }
    if (failure.state().startsWith("22") && sink instanceof ArraySink arrays) {
      row +=
          arrays
              .unfitColumn(session, spec, queue.first(), failure)
              .map(name -> ", in column " + name)
              .orElse("");
    }
    EachBatchException error =
        failure.whileRunning(
            "Cannot write to " + spec.table() + (isCausedByOneRow(failure) ? row : batch));
    // A staging table's columns have numbers for names, which mean nothing to the user.
    return !spec.staged()
        ? error
        : Errors.reworded(
            error,
            STAGED_COLUMN
                .matcher("" + error.getMessage())
                .replaceFirst(
                    column ->
                        Matcher.quoteReplacement(
                            ", in column "
                                + spec.columns().get(Integer.parseInt(column.group(1))))));
  }
}
