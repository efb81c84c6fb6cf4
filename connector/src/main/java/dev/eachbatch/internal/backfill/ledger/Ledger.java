package dev.eachbatch.internal.backfill.ledger;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.internal.backfill.ledger.LedgerLayout.LedgerTable;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.Tuning;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.throttle.Health;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Base64;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.Function;
import java.util.function.Supplier;
import java.util.stream.Stream;
import org.apache.commons.collections4.ListUtils;

/**
 * One backfill's rows in the ledger, as the driver and other processes use them. A ledger of an
 * earlier version can be read, paused and restarted as it is, and is upgraded before any other use.
 */
public final class Ledger {
  /** How long to wait for a running batch, which may have any number of statements. */
  private static final Duration PATIENCE = Duration.ofMinutes(10);

  /** The marks of a backfill's rows before its first batch, which can be read more than once. */
  public interface FirstCount {
    Stream<long[]> marks();
  }

  private final Session session;
  private final LedgerSql sql;

  Ledger(Session session, LedgerSql sql) {
    this.session = session;
    this.sql = sql;
  }

  public LedgerSql sql() {
    return sql;
  }

  /** The ledger's first table, as the option ledgerTable would name it. */
  public String table() {
    return sql.backfills();
  }

  public Optional<LedgerEntry> read() {
    LedgerLayout layout = layout();
    if (!layout.exists()) {
      return Optional.empty();
    }
    for (TextRow row : rows(sql.version())) {
      long version = row.number("version");
      Errors.refuse(
          version < 1 || version > LedgerSql.VERSION,
          "Backfill \"%s\" in %s has format version %s, and this eachbatch reads versions up to %d. Upgrade eachbatch.",
          sql.name(),
          table(),
          version,
          LedgerSql.VERSION);
    }
    return LedgerEntry.of(
            rows(
                sql.read(
                    layout.upgraded(LedgerTable.BACKFILLS),
                    layout.upgraded(LedgerTable.PARTITIONS))))
        .map(
            entry ->
                new LedgerEntry(
                    entry.row(),
                    entry.partitions(),
                    new LedgerDamage(sql).of(entry).or(() -> emptied(entry))));
  }

  /** Reads the entry, and fails if there is none. */
  public LedgerEntry require() {
    return read()
        .orElseThrow(
            () ->
                Errors.configuration(
                    "There is no backfill \"%s\" in %s.%s",
                    sql.name(),
                    table(),
                    suggestion().orElse(" It is entered by its first run().")));
  }

  /** A sentence that names a backfill whose name is nearly this one's, if there is one. */
  public Optional<String> suggestion() {
    return Ledgers.suggestion(sql.name(), names());
  }

  List<String> names() {
    return layout().exists()
        ? rows(sql.names()).stream().map(row -> row.text(0)).toList()
        : List.of();
  }

  /** Pauses or resumes the backfill. When a pause returns, no batch is running. */
  public void pause(boolean paused) {
    LedgerEntry entry = require();
    write(sql.paused(paused));
    if (paused) {
      awaitBatches(entry);
    }
  }

  /**
   * Stores a tuning. This fails, and stores nothing, if a value is wrong or a signal cannot be
   * read.
   */
  public void tune(Tuning tuning) {
    require();
    Options tuned = tuning.over(session.options());
    Errors.refuse(
        tuning.hasSql() && has(LedgerAccessSql.shared(sql, false)),
        "tune cannot set throttleQuery, since other roles may write to %s, and a runner would run their SQL. Give it to the run.",
        table());
    Health.check(session, tuned);
    upgradeLayout();
    write(sql.tune(tuning));
  }

  /** The options as they are tuned. SQL from a ledger that another role may write to is refused. */
  public Options tuned(Options own, Tuning tuning) {
    Errors.refuse(
        tuning.hasSql() && has(LedgerAccessSql.shared(sql, true)),
        "Backfill \"%s\" is tuned with a throttleQuery, which another role may have put in %s. Take it back with tune, and give it to the run.",
        sql.name(),
        table());
    return tuning.over(own);
  }

  /** The rows that are set aside. */
  public List<Failure> failures() {
    return require().failed() == 0
        ? List.of()
        : rows(sql.failures().list(layout().upgraded(LedgerTable.FAILURES))).stream()
            .map(Failure::of)
            .toList();
  }

  /** Fails unless the role may set rows aside. */
  public void checkFailures() {
    write(sql.failures().check());
  }

  /**
   * Whether the ledger has the table in which archives note their unfinished files, and the role
   * may read it.
   */
  public boolean keepsMoves() {
    return has(sql.moves().readable());
  }

  public void amend(LedgerEntry entry, StoredDefinition amended) {
    write(open -> open.change(sql.amend(entry.id(), amended)));
  }

  /** Says what a run would fail on, if the ledger must first be created or upgraded. */
  public Optional<String> advice() {
    LedgerLayout layout = layout();
    return layout.exists() || has(LedgerAccessSql.mayCreate(sql))
        ? published(layout.upgrade())
        : Optional.of(
            "This role may not create the ledger %s. Ask for CREATE on its schema, or set ledgerTable."
                .formatted(table()));
  }

  /** Forgets the definition and the progress. Any runner fails at its next batch. */
  public void delete() {
    Errors.refuse(
        keepsMoves() && has(sql.moves().any()),
        "Archive \"%s\" has deleted rows whose file is not finished. Let its run end, or run it once more, with maxBatches 0 if you like. Only if its folder is lost, run: %s;",
        sql.name(),
        sql.moves().abandon());
    if (read().isPresent()) {
      write("DELETE FROM " + table() + sql.named());
    }
  }

  /**
   * Enters the backfill. It takes the place of the previous round, if that is given, and keeps its
   * tuning.
   */
  public LedgerEntry enter(
      StoredDefinition definition,
      ResolvedTable target,
      Supplier<Optional<FirstCount>> census,
      Supplier<Map<Range, Long>> ranges,
      Optional<LedgerEntry> previous) {
    upgradeLayout();
    // The rows are counted first, so that the ranges reach each row that was counted.
    Optional<FirstCount> count = census.get();
    Map<Range, Long> planned = ranges.get();
    String enter =
        sql.enter(
            definition, target.server().zone(), target.table().oid(), count.isPresent(), planned);
    write(
        open -> {
          previous.ifPresent(
              old -> open.first(List.of("DELETE FROM " + table() + sql.named(old.id()))));
          long entered = open.change(List.of(enter));
          if (entered > 0 && count.isPresent() && !planned.isEmpty()) {
            Iterator<long[]> marks = count.get().marks().iterator();
            for (long chunk = 0; marks.hasNext(); chunk++) {
              open.change(List.of(new CensusSql(sql).add(CensusSql.START, chunk, marks.next())));
            }
          }
          previous.ifPresent(old -> open.first(List.of(sql.tune(old.tuning()))));
          return entered;
        });
    return read().orElseThrow(sql::restarted);
  }

  /** Brings the ledger and this entry to the current version. */
  public void upgrade(LedgerEntry entry, long tableOid) {
    upgradeLayout();
    if (entry.row().number("version") < LedgerSql.VERSION) {
      write(sql.upgrade(entry, tableOid));
    }
  }

  /** The stored watch; empty if there is none, or a user has accepted a reload. */
  public Optional<Watch> watch(LedgerEntry entry) {
    return !entry.watched()
        ? Optional.empty()
        : rows("SELECT watch FROM " + table() + sql.named(entry.id())).stream()
            .findFirst()
            .flatMap(row -> Json.readWhole(row.text(0), Watch.class));
  }

  /**
   * Stores a watch. The partitions' own snapshots are older, and after a restore they are another
   * server's, so they go.
   */
  public void watch(LedgerEntry entry, Watch watch) {
    write(
        open ->
            open.change(
                List.of(
                    "UPDATE %s SET last_snapshot = NULL%s AND last_snapshot IS NOT NULL"
                        .formatted(sql.partitions(), sql.named()),
                    sql.set(entry.id(), "watch = " + Quote.text(Json.write(watch))))));
  }

  /**
   * Reads all the marks of the census. Returns false if there is none, or if another runner has
   * made the last check or a restart meanwhile.
   */
  public boolean readCensus(LedgerEntry entry, Consumer<long[]> marks) {
    CensusSql census = new CensusSql(sql);
    List<TextRow> step = entry.counted() ? rows(census.after(CensusSql.START, -1)) : List.of();
    while (!step.isEmpty()) {
      step.forEach(
          row ->
              marks.accept(
                  CensusSql.marks(
                      ByteBuffer.wrap(Base64.getMimeDecoder().decode(row.text("marks"))))));
      TextRow last = step.get(step.size() - 1);
      step = rows(census.after(last.number("partition"), last.number("batch")));
    }
    return has("SELECT FROM " + table() + sql.named(entry.id()) + " AND counted");
  }

  /** Notes that the last check has passed, and deletes the census, which only that check needs. */
  public void checked(LedgerEntry entry) {
    write(sql.checked(entry.id()));
    boolean more = entry.counted();
    while (more) {
      more = write(open -> open.change(List.of(new CensusSql(sql).forget(entry.id())))) > 0;
    }
  }

  /**
   * Records that the table was reloaded, or that rows have moved, so that every later run fails
   * with this error.
   */
  public void reloaded(LedgerEntry entry, String error) {
    write(sql.set(entry.id(), "reloaded = " + Quote.text(error)));
  }

  /** Records why the backfill has stopped, which stops its other tasks too; or clears that. */
  public void error(LedgerEntry entry, Optional<String> error) {
    write(sql.set(entry.id(), "error = " + LedgerSql.text(error)));
    if (error.isPresent()) {
      awaitBatches(entry);
    }
  }

  /** Says why all the partitions wait, or that none does. */
  public void waiting(Optional<String> reason) {
    write(LedgerPartitionSql.waiting(sql, sql.named(), reason));
  }

  /**
   * Locks the entry for work that the driver does outside any partition, and returns the
   * transaction's id; or empty, if the backfill is paused.
   */
  public static Optional<String> lock(Transaction transaction, LedgerSql sql, String id) {
    TextRow entry =
        transaction.rows(sql.lock()).stream()
            .filter(row -> row.text("id").equals(id))
            .findFirst()
            .orElseThrow(sql::restarted);
    return entry.flag("paused") ? Optional.empty() : Optional.of(entry.text("xid"));
  }

  public void write(String statement) {
    write(open -> open.change(List.of(statement)));
  }

  /**
   * Writes with no lock timeout: a batch locks its ledger row, and waiting for that blocks no
   * application.
   */
  public long write(Function<Transaction, Long> work) {
    return explained(
        () ->
            Transaction.run(
                session, session.basic().with("lock_timeout", "0").limitedTo(PATIENCE), work));
  }

  /** Creates the ledger, or adds what it lacks. */
  private void upgradeLayout() {
    LedgerLayout layout = layout();
    List<String> statements = layout.upgrade();
    Optional<String> published = published(statements);
    if (published.isPresent()) {
      throw Errors.configuration("%s", published.get());
    } else if (!layout.exists()) {
      write(open -> open.change(ListUtils.union(List.of(LedgerLayout.LOCK), statements)));
      return;
    }
    try {
      // Batches lock the tables in either order, so each table gets a transaction of its own.
      // Every batch waits behind an ALTER TABLE, so that waits only briefly at a time.
      for (String statement : statements) {
        Transaction.run(
            session,
            session.basic().with("lock_timeout", "2s"),
            open -> open.change(List.of(LedgerLayout.LOCK, statement)));
      }
    } catch (PostgresException failure) {
      throw Errors.reworded(
          failure,
          "The ledger %s is of an earlier version, and this role could not upgrade it: %s. As its owner, run: %s;"
              .formatted(
                  table(),
                  ("" + failure.getMessage()).replace(PostgresException.GRANTS, ""),
                  String.join("; ", statements)));
    }
  }

  /**
   * Says why these statements on the ledger's tables would stop a logical subscriber, if they
   * would.
   */
  private Optional<String> published(List<String> statements) {
    List<TextRow> publications =
        statements.isEmpty() ? List.of() : rows(LedgerAccessSql.publications(sql));
    if (publications.isEmpty()) {
      return Optional.empty();
    }
    return Optional.of(
        "The ledger %s would be sent to subscribers by the publication %s, and one that lacks a table or a column of it would stop. %s this on each subscriber, and then here: %s;"
            .formatted(
                table(),
                publications.stream().map(row -> row.text("name")).collect(joining(", ")),
                publications.stream().anyMatch(row -> row.flag("puballtables"))
                    ? "Run"
                    : "Set ledgerTable to a table in a schema that is not published. Or run",
                String.join("; ", statements)));
  }

  /**
   * In version 1, a backfill that has lost every partition looks like one of an empty table. Only a
   * row that is older than the entry tells them apart.
   */
  private Optional<String> emptied(LedgerEntry entry) {
    if (!entry.partitions().isEmpty()
        || entry.enteredPartitions().isPresent()
        || !entry.definition().indexWhere().isEmpty()) {
      return Optional.empty();
    }
    return entry
        .row()
        .find("table_now")
        .filter(table -> has(sql.olderRow(table)))
        .map(
            table ->
                new LedgerDamage(sql).damaged("it has no partition, though the table had rows"));
  }

  private void awaitBatches(LedgerEntry entry) {
    entry.unfinished().forEach(partition -> write(sql.partition(partition.number()).await()));
  }

  private LedgerLayout layout() {
    return explained(() -> LedgerLayout.read(session, sql));
  }

  private boolean has(String query) {
    return !rows(query).isEmpty();
  }

  private List<TextRow> rows(String query) {
    return explained(() -> session.rows(query));
  }

  private <T> T explained(Supplier<T> step) {
    try {
      return step.get();
    } catch (PostgresException failure) {
      String reason = "" + failure.during("Cannot use the ledger " + table()).getMessage();
      String remedy =
          " It takes CREATE on its schema to make, and SELECT, INSERT, UPDATE and DELETE on its tables to use. Or set ledgerTable to a schema.table where this role has those.";
      throw Errors.reworded(
          failure,
          reason.replace(PostgresException.GRANTS, "") + (failure.lasting() ? remedy : ""));
    }
  }
}
