package dev.eachbatch.internal.postgres.connection;

import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.TransactionSql;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/**
 * Runs short transactions, all under the same options and snapshot. {@link Sessions} makes each
 * session.
 */
public final class Session implements AutoCloseable {
  /**
   * A transaction that is left open between two round trips.
   *
   * @param asked the arguments of the {@link #begin} that was run ahead of time; empty if the
   *     transaction only awaits its end
   */
  record Left(List<Object> asked, List<QueryResult> results) {}

  private final Sessions origin;
  private final ReconnectingConnection link;
  private final TransactionSql transactions;
  private final Settings basic;

  Session(Sessions origin, ReconnectingConnection link) {
    this.origin = origin;
    this.link = link;
    this.transactions = new TransactionSql(origin.options());
    this.basic = Settings.basic(origin.options());
  }

  /** Connects now, and gives up quickly. */
  public Session firstContact() {
    Retries.briefly(link::pooled);
    return this;
  }

  /** Returns a session on the same connection, with other options and no snapshot. */
  public Session beside(Options options) {
    return new Session(Sessions.of(options), link);
  }

  public Options options() {
    return origin.options();
  }

  public Optional<String> snapshotId() {
    return origin.snapshotId();
  }

  public ReconnectingConnection link() {
    return link;
  }

  /** Returns the settings that have only timeouts. */
  public Settings basic() {
    return basic;
  }

  /** Runs a query in a transaction of its own, in one round trip, with retries. */
  public List<TextRow> rows(Settings settings, String sql) {
    return results(settings, List.of(sql)).get(0).rows();
  }

  /** Runs a query under the {@link #basic} settings, with retries. */
  public List<TextRow> rows(String sql) {
    return rows(basic, sql);
  }

  /** Returns a session on the same connection, under another snapshot or none. */
  public Session under(Optional<String> id) {
    return new Session(origin.under(id), link);
  }

  /** Runs several queries in one transaction and one round trip, with retries. */
  public List<QueryResult> results(Settings settings, List<String> queries) {
    return QueryResult.last(queries.size(), Retries.run(() -> tryOnce(settings, queries)));
  }

  /**
   * Runs queries with no retry. The results of the statements that set up the transaction come
   * first.
   */
  public List<QueryResult> tryOnce(Settings settings, List<String> queries) {
    return begin(settings, withEnd(queries));
  }

  /** Begins a transaction, and runs these statements in it in the same round trip. */
  public List<QueryResult> begin(Settings settings, List<String> statements) {
    Left left = link.left;
    link.left = null;
    if (left != null && left.asked().equals(List.of(snapshotId(), settings, statements))) {
      return left.results();
    }
    return begin(left == null ? List.of() : withEnd(List.of()), settings, statements);
  }

  private List<QueryResult> begin(List<String> before, Settings settings, List<String> statements) {
    link.expect(settings);
    List<String> guard = origin.onStandby().stream().toList();
    try {
      return link.run(
          Stream.of(before, transactions.begin(settings, snapshotId()), guard, statements)
              .flatMap(List::stream)
              .toList());
    } catch (PostgresException failure) {
      // A lost snapshot's SQLSTATE differs among versions and is not specific, so go by the
      // routine.
      if (snapshotId().isEmpty()
          || !PostgresException.routine(failure.getCause())
              .matches("ImportSnapshot|SetTransactionSnapshot")) {
        throw failure;
      }
      throw failure.finalAs(
          Kind.CHANGED,
          "snapshot %s is lost: it was closed, is older than snapshotMaxAge, lost its connection, or is on another server. A standby also ends one that conflicts with recovery, unless hot_standby_feedback is on. Take a new snapshot and read again"
              .formatted(snapshotId().get()));
    }
  }

  /** Runs these statements, and ends the transaction. */
  public List<QueryResult> end(List<String> statements) {
    return link.run(withEnd(statements));
  }

  /** Leaves the transaction to be ended in the round trip that begins the next. */
  public void endLater() {
    link.left = new Left(List.of(), List.of());
  }

  /**
   * Ends the transaction and begins the next in one round trip. The next call of {@link #begin}
   * with the same arguments gets its results.
   */
  public List<QueryResult> endAndBegin(
      List<String> queries, Settings settings, List<String> statements) {
    List<QueryResult> results = begin(withEnd(queries), settings, statements);
    link.left = new Left(List.of(snapshotId(), settings, statements), results);
    return results.subList(0, queries.size());
  }

  /** Returns BEGIN, and the statements that set up a transaction that writes. */
  List<String> writing(Settings settings) {
    link.expect(settings);
    List<String> guard = origin.onStandby().stream().toList();
    return ListUtils.union(transactions.beginWrite(settings), guard);
  }

  /** Gives the connection back to the pool. A later statement opens another. */
  @Override
  public void close() {
    link.close();
  }

  /** Closes the connection, and keeps it out of the pool. */
  public void disconnect() {
    link.disconnect();
  }

  private List<String> withEnd(List<String> statements) {
    return ListUtils.union(statements, List.of(transactions.end()));
  }
}
