package dev.eachbatch.internal.backfill;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException;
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
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.throttle.Health;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.function.Supplier;
import org.apache.commons.collections4.ListUtils;
import org.slf4j.LoggerFactory;

/** One backfill's rows in the ledger, as the driver and other processes use them. */
public final class Ledger {

  /** A batch may have several statements, and a user's code any number. */
  private static final Duration PATIENCE = Duration.ofMinutes(10);

  private final Session session;
  private final LedgerSql sql;
  private final LedgerLayout layout;

  Ledger(Session session, LedgerSql sql) {
    this.layout = new LedgerLayout(sql);
    this.session = session;
    this.sql = sql;
  }

  LedgerSql sql() {
    return sql;
  }

  /** As the option ledgerTable would name it. */
  public String table() {
    return sql.backfills();
  }

  public Optional<LedgerEntry> read() {
    return explained(() -> exists() ? entry() : Optional.empty());
  }

  private Optional<LedgerEntry> entry() {
    for (TextRow row : session.rows(sql.version())) {
      long version = row.number("version");
      Errors.refuse(
          version < 1 || version > LedgerSql.VERSION,
          "Backfill \"%s\" in %s has format version %s, and this eachbatch reads versions up to %d. Upgrade eachbatch.",
          sql.name(),
          sql.backfills(),
          version,
          LedgerSql.VERSION);
    }
    List<TextRow> rows = session.rows(sql.read());
    LedgerDamage damage = new LedgerDamage(sql);
    return LedgerEntry.of(rows)
        .map(entry -> entry.with(damage.of(entry).or(() -> emptied(entry, rows.get(0)))));
  }

  /** Fails if there is none. */
  public LedgerEntry require() {
    return read()
        .orElseThrow(
            () ->
                Errors.configuration(
                    "There is no backfill \"%s\" in %s.%s",
                    sql.name(),
                    sql.backfills(),
                    suggestion().orElse(" It is entered by its first run().")));
  }

  /** A sentence that names a backfill whose name is nearly this one's, if there is one. */
  public Optional<String> suggestion() {
    return Ledgers.suggestion(sql.name(), names());
  }

  List<String> names() {
    return explained(
        () ->
            exists()
                ? session.rows(sql.names()).stream().map(row -> row.text(0)).toList()
                : List.of());
  }

  /** When a pause returns, no batch is running. */
  public void pause(boolean paused) {
    LedgerEntry entry = require();
    write(List.of(sql.paused(paused)));
    if (paused) {
      awaitBatches(entry);
    }
  }

  /** Fails, and stores nothing, if a value is wrong or a signal cannot be read. */
  public void tune(Tuning tuning) {
    require();
    Options tuned = tuning.over(session.options());
    Errors.refuse(
        tuning.hasSql() && has(layout.shared(false)),
        "tune cannot set throttleQuery, since other roles may write to %s, and a runner would run their SQL. Give it to the run.",
        sql.backfills());
    Health.check(session, tuned);
    need(layout.columns(), "tune");
    write(List.of(sql.tune(Json.write(tuning.values()))));
  }

  /** The options as they are tuned. SQL from a ledger that another role may write to is not run. */
  Options tuned(Options own, Tuning tuning) {
    Errors.refuse(
        tuning.hasSql() && has(layout.shared(true)),
        "Backfill \"%s\" is tuned with a throttleQuery, which another role may have put in %s. Take it back with tune, and give it to the run.",
        sql.name(),
        sql.backfills());
    return tuning.over(own);
  }

  /** The rows that are set aside. */
  public List<Failure> failures() {
    return require().failed() == 0
        ? List.of()
        : explained(() -> session.rows(new FailureSql(sql).list())).stream()
            .map(Failure::of)
            .toList();
  }

  void prepareFailures() {
    need(layout.columns(), "maxFailedRows");
    need(layout.failures(), "maxFailedRows");
    write(List.of(new FailureSql(sql).check()));
  }

  void amend(LedgerEntry entry, Definition definition) {
    need(layout.columns(), "amend");
    need(layout.amendments(), "amend");
    upgrade(entry, definition.target().table().oid());
    write(
        new AmendmentSql(sql)
            .statements(
                entry.id(),
                definition.work().kind(),
                definition.work().sql(),
                definition.stored().where()));
  }

  /** What a first run would fail on. */
  Optional<String> advice() {
    if (exists()) {
      return Optional.empty();
    }
    return has(layout.mayCreate())
        ? published(layout.whole())
        : Optional.of(
            "This role may not create the ledger %s. Ask for CREATE on its schema, or set ledgerTable."
                .formatted(sql.backfills()));
  }

  /** Why these statements on the ledger's tables would stop a logical subscriber, if they would. */
  private Optional<String> published(List<String> statements) {
    List<TextRow> publications = session.rows(layout.publications());
    return publications.stream()
        .findFirst()
        .map(
            first ->
                "The ledger %s would be sent to subscribers by the publication %s, and one that lacks a table or a column of it would stop. %s this on each subscriber, and then here: %s;"
                    .formatted(
                        sql.backfills(),
                        publications.stream().map(row -> row.text("name")).collect(joining(", ")),
                        publications.stream().anyMatch(row -> row.flag("puballtables"))
                            ? "Run"
                            : "Set ledgerTable to a table in a schema that is not published. Or run",
                        String.join("; ", statements).replaceAll("\\s*\n\\s*", " ")));
  }

  private void refusePublished(List<String> statements) {
    Optional<String> why = published(statements);
    if (why.isPresent()) {
      throw Errors.configuration("%s", why.get());
    }
  }

  /** Forgets the definition and the progress. Any runner fails at its next batch. */
  public void delete() {
    if (read().isPresent()) {
      write(List.of(sql.delete()));
    }
  }

  /** It takes the place of the finished one, if that is given, and keeps its tuning. */
  LedgerEntry enter(Definition definition, Optional<LedgerEntry> finished) {
    boolean exists = explained(this::exists);
    if (!exists) {
      refusePublished(layout.whole());
    } else if (definition.sweep().isPresent()) {
      need(layout.columns(), "A delete by pages");
    }
    boolean extended = !exists || extend();
    Map<Range, Long> ranges = BackfillSplitter.of(session, definition, extended);
    ResolvedTable target = definition.target();
    List<String> statements =
        new ArrayList<>(
            exists ? List.of() : ListUtils.union(List.of(LedgerLayout.ALONE), layout.create()));
    finished.ifPresent(old -> statements.add(sql.delete(old.id())));
    statements.add(
        sql.enter(
            definition.stored().values(),
            target.server().zone(),
            ranges,
            Optional.of(target.table().oid()).filter(oid -> extended)));
    finished
        .map(old -> old.tuning().values())
        .filter(tuned -> !tuned.isEmpty())
        .ifPresent(tuned -> statements.add(sql.tune(Json.write(tuned))));
    write(statements);
    return read().orElseThrow(() -> restarted(sql));
  }

  /** Records what an entry of version 1 lacks, as it is now. */
  void upgrade(LedgerEntry entry, long tableOid) {
    if ((entry.more().isPresent() || extend()) && entry.partitions().isEmpty()) {
      write(List.of(sql.upgrade(entry.id(), tableOid, entry.parts().size())));
    }
  }

  /** Records why the backfill has stopped, which stops its other tasks too; or clears that. */
  void error(LedgerEntry entry, Optional<String> error) {
    write(List.of(sql.error(entry.id(), error)));
    if (error.isPresent()) {
      awaitBatches(entry);
    }
  }

  /** Says why all its partitions wait, or that none does. */
  void waiting(LedgerEntry entry, Optional<String> reason) {
    write(List.of(sql.waiting(Optional.empty(), reason, entry.more().isPresent())));
  }

  static EachBatchException restarted(LedgerSql sql) {
    return Errors.changed(
        "Backfill \"%s\" was restarted, amended, or removed from %s, while it ran. Run it again, with its present SQL.",
        sql.name(), sql.backfills());
  }

  /** Returns whether the ledger has the columns of version 2, or could be given them. */
  private boolean extend() {
    Optional<PostgresException> failure = add(layout.columns());
    if (failure.isPresent()) {
      LoggerFactory.getLogger(Ledger.class)
          .warn(
              "The ledger stays at version 1, which does not notice a table that is replaced, and has a batch lock all of a table's partitions. As its owner, run: {};",
              String.join("; ", layout.columns().statements()));
    }
    return failure.isEmpty();
  }

  private void need(LedgerLayout.Addition addition, String subject) {
    Optional<PostgresException> failure = add(addition);
    if (failure.isPresent()) {
      String reason = ("" + failure.get().getMessage()).replace(PostgresException.GRANTS, "");
      throw Errors.reworded(
          failure.get(),
          "%s needs more of the ledger than it has, which this role could not add: %s. As its owner, run: %s;"
              .formatted(subject, reason, String.join("; ", addition.statements())));
    }
  }

  /**
   * It tries once, and briefly: every batch of every backfill waits behind it. Another runner may
   * do it meanwhile.
   */
  private Optional<PostgresException> add(LedgerLayout.Addition addition) {
    for (String statement : addition.statements()) {
      if (has(addition.check())) {
        break;
      }
      refusePublished(addition.statements());
      try (Transaction transaction =
          new Transaction(session, session.basic().with("lock_timeout", "2s"))) {
        transaction.commit(List.of(LedgerLayout.ALONE, statement));
      } catch (PostgresException failure) {
        return Optional.of(failure).filter(unused -> !has(addition.check()));
      }
    }
    return Optional.empty();
  }

  private boolean has(String check) {
    return !session.rows(check).isEmpty();
  }

  /**
   * In version 1, a backfill that has lost every partition looks like one of an empty table. Only a
   * row that is older than the entry tells them apart.
   */
  private Optional<String> emptied(LedgerEntry entry, TextRow row) {
    if (!entry.parts().isEmpty()
        || entry.partitions().isPresent()
        || !row.text("index_where_sql").isEmpty()) {
      return Optional.empty();
    }
    return row.find("table_now")
        .filter(table -> !session.rows(sql.olderRow(table)).isEmpty())
        .flatMap(
            table ->
                new LedgerDamage(sql).damaged("it has no partition, though the table had rows"));
  }

  private void awaitBatches(LedgerEntry entry) {
    entry.unfinished().forEach(part -> write(List.of(sql.await(part.number()))));
  }

  /**
   * With no lock timeout: a batch locks its ledger row, and waiting for that blocks no application.
   */
  void write(List<String> statements) {
    Settings patient = session.basic().with("lock_timeout", "0").limitedTo(PATIENCE);
    explained(() -> Transaction.run(session, patient, open -> open.change(statements)));
  }

  private boolean exists() {
    return has(layout.exists());
  }

  private <T> T explained(Supplier<T> step) {
    try {
      return step.get();
    } catch (PostgresException failure) {
      String reason = "" + failure.during("Cannot use the ledger " + sql.backfills()).getMessage();
      String remedy =
          " It takes CREATE on its schema to make, and SELECT, INSERT, UPDATE and DELETE on its tables to use. Or set ledgerTable to a schema.table where this role has those.";
      throw Errors.reworded(
          failure,
          reason.replace(PostgresException.GRANTS, "") + (failure.lasting() ? remedy : ""));
    }
  }
}
