package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import java.time.Duration;
import java.util.List;
import java.util.Optional;
import java.util.function.BooleanSupplier;

/**
 * Takes one partition through work that is prepared outside any transaction. A round reads some
 * rows, the caller prepares their change, and the usual batches write it. A batch changes only rows
 * that are still as they were read. It notes the others in the ledger as missed, and a later round
 * reads them again.
 */
public final class Rounds implements AutoCloseable {
  /** Takes the rows that a round reads. */
  public interface Input {
    /** The select list. */
    List<String> outputs();

    /** Takes the binary rows of one query, and returns whether there is room for more. */
    boolean take(List<byte[]> rows);
  }

  /** The change of the rows that a round has read. */
  public interface Prepared {
    /** Changes the rows of these ranges that match and are still as they were read. */
    Written write(Transaction transaction, ChangeSql change, List<Range.Keys> ranges);

    /** Does the same for one batch, and need not say which rows it has met. */
    default Written writeBatch(Transaction transaction, ChangeSql change, Range.Keys range) {
      return write(transaction, change, List.of(range));
    }

    /** Whether the change was so costly to prepare that it is written even after maxRunTime. */
    boolean outlastsDeadline();
  }

  /**
   * What a transaction has done.
   *
   * @param met the rows that match, each beginning with {@link ChangeSql#keyTexts}
   * @param missed those of them that are not as they were read
   */
  public record Written(long changed, List<TextRow> met, List<TextRow> missed) {}

  private final Session session;
  private final PartitionWorker worker;
  private final RoundReader reader;
  private Optional<Round.Extent> read = Optional.empty();
  private final BackfillSpec spec;

  /** Takes on one of a job's quotas. */
  public Rounds(BackfillSpec spec, int index, String applicationId, BooleanSupplier cancelled) {
    this.spec = spec;
    this.session = spec.open(index, applicationId, cancelled);
    this.worker = new PartitionWorker(session, spec, spec.quotas().get(index));
    this.reader = new RoundReader(session, spec, spec.quotas().get(index), worker);
  }

  /** The session of the rounds, for use between them. */
  public Session session() {
    return session;
  }

  /**
   * Reads about that many rows, or for that long. Returns false if the partition is done, or its
   * job is to end.
   */
  public boolean read(Input input, long rows, Duration time) {
    read = reader.read(input, rows, time);
    return read.isPresent();
  }

  /**
   * A cheap condition that holds for most rows that are still as the last read has seen them, and
   * for no other.
   */
  public String unchanged() {
    return read.orElseThrow().unchanged();
  }

  /** Where the range of the last read ends, if it has read one. */
  public Optional<RangeEnd> end() {
    return read.orElseThrow().end();
  }

  /** Writes the change of what was read last. Returns false if the job is to end. */
  public boolean write(Prepared prepared) {
    Round round = new Round(spec, read.orElseThrow(), prepared);
    worker.run(round);
    return round.over();
  }

  /** Gives the connection back. A later call opens another. */
  @Override
  public void close() {
    session.close();
  }
}
