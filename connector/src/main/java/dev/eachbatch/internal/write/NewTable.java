package dev.eachbatch.internal.write;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.AnyCase;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Operation;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.catalog.Server;
import dev.eachbatch.internal.postgres.connection.PendingCommit;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.connection.Transaction;
import dev.eachbatch.internal.postgres.sql.IndexSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.Settings;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BooleanSupplier;
import java.util.stream.Stream;

/**
 * A table that a write creates. It is filled under a staging name, and gets its own and its primary
 * key when its rows are in. So nobody sees it half full.
 *
 * <p>A publication would send its rows under the staging name. There they are staged in an unlogged
 * table, which no publication has, and copied.
 */
public final class NewTable implements AutoCloseable {
  private final Options options;
  private final Sessions sessions;
  private final StagingSql staging;
  private final String name;
  private final List<String> key;
  private final boolean keyFirst;
  private final Lease lease;
  private final List<DdlSql.NewColumn> columns;

  /** The server's run in which the rows are staged, if they must be copied. */
  private final Optional<String> copiedIn;

  /** The names are plain text. The options say how it is to be. */
  public NewTable(Sessions sessions, String schema, String name, List<DdlSql.NewColumn> columns) {
    this.sessions = sessions;
    this.options = sessions.options();
    this.staging = StagingSql.in(schema);
    this.name = name;
    Errors.refuse(columns.isEmpty(), "The DataFrame has no column to create %s with.", this);
    boolean upserts = options.get(Option.OPERATION) == Operation.UPSERT;
    List<String> names = columns.stream().map(DdlSql.NewColumn::name).toList();
    key =
        options
            .find(Option.PRIMARY_KEY)
            .or(() -> options.find(Option.MATCH_KEY).filter(unused -> upserts))
            .orElse(List.of())
            .stream()
            .map(
                given ->
                    AnyCase.matches(names, given).stream()
                        .findFirst()
                        .orElseThrow(
                            () ->
                                Errors.configuration(
                                    "primaryKey column \"%s\" is not in %s. Its columns are: %s.",
                                    given, this, String.join(", ", names))))
            .toList();
    Errors.refuse(
        upserts && key.isEmpty(), "operation=upsert needs primaryKey to create %s.", this);
    keyFirst =
        !key.isEmpty()
            && (upserts
                || options.get(Option.ON_CONFLICT).equals("ignore")
                || options.get(Option.ON_DUPLICATE_KEY).equals("any"));
    this.columns = columns;
    try {
      try (Session session = sessions.open("staging")) {
        copiedIn =
            Optional.of(publishing(session, schema))
                .filter(row -> row.flag("publishes"))
                .map(row -> row.text("life"));
      }
      lease =
          new Lease(
              sessions,
              staging,
              Stream.<List<String>>of(
                      List.of(staging.drop()),
                      copiedIn.isPresent()
                          ? DdlSql.create(staging.sql(), columns, "", false)
                          : create(staging.sql()),
                      List.of(DdlSql.comment("TABLE " + staging.sql(), Optional.of(toString()))),
                      keyFirst ? List.of(DdlSql.addPrimaryKey(staging.sql(), key)) : List.of())
                  .flatMap(List::stream)
                  .toList());
    } catch (PostgresException failure) {
      throw failure.whileChecking("Cannot create " + this);
    }
  }

  /** The name to write to, as SQL. */
  public String staged() {
    return staging.sql();
  }

  /** One row, of {@link TargetSql#publishes}. */
  static TextRow publishing(Session session, String schema) {
    return session.rows(TargetSql.publishes(schema, Server.of(session).version())).get(0);
  }

  /**
   * Gives it its name, in one transaction. One that it replaces is locked only at the end, unless
   * the rows are copied.
   */
  public void publish(BooleanSupplier cancelled, boolean replaces) {
    String sql = Quote.name(staging.schema()) + "." + Quote.name(name);
    List<String> clear =
        replaces
            ? List.of(TargetSql.requireNoParent(sql), "DROP TABLE IF EXISTS " + sql)
            : List.of();
    try (Session session = sessions.open("publish", cancelled)) {
      if (!key.isEmpty() && !keyFirst && copiedIn.isEmpty()) {
        PendingCommit.once(
            session,
            Settings.publishing(options),
            transaction -> transaction.first(List.of(DdlSql.addPrimaryKey(staging.sql(), key))),
            () -> Optional.of(false),
            "the key of " + this,
            this::told);
      }
      AtomicReference<Optional<String>> oid = new AtomicReference<>(Optional.empty());
      PendingCommit.once(
          session,
          copiedIn.isPresent() ? Settings.publishing(options) : session.basic(),
          transaction -> {
            transaction.first(clear);
            if (copiedIn.isPresent()) {
              copy(transaction, sql);
            } else {
              rename(transaction);
            }
            transaction.first(
                List.of(DdlSql.comment("TABLE " + sql, options.find(Option.TABLE_COMMENT))));
            oid.set(transaction.rows(TargetSql.find(sql)).get(0).find("oid"));
          },
          () -> Optional.of(session.rows(TargetSql.find(sql)).get(0).find("oid").equals(oid.get())),
          "the creation of " + this,
          this::told);
      lease.release();
    }
  }

  private void rename(Transaction transaction) {
    transaction.first(List.of(DdlSql.rename(staging.sql(), name)));
    transaction.first(
        transaction.rows(DdlSql.constraintNames(staging, name)).stream()
            .map(row -> row.text(0))
            .toList());
  }

  private void copy(Transaction transaction, String table) {
    transaction.first(
        Stream.<List<String>>of(
                List.of(TargetSql.requireLife(copiedIn.orElseThrow())),
                create(table),
                List.of(DdlSql.fill(table, staging.sql(), columns), staging.drop()),
                key.isEmpty() ? List.of() : List.of(DdlSql.addPrimaryKey(table, key)))
            .flatMap(List::stream)
            .toList());
  }

  private List<String> create(String table) {
    return DdlSql.create(
        table, columns, options.find(Option.CREATE_TABLE_OPTIONS).orElse(""), true);
  }

  private EachBatchException told(PostgresException failure) {
    // A creation that was still open shows as a duplicate in the catalog.
    if (failure.state().equals("42P07")
        || (failure.state().equals("23505")
            && String.valueOf(failure.getMessage())
                .matches("(?s).*pg_(class_relname|type_typname)_nsp_index.*"))) {
      return Errors.changed(
          "Someone else has created %s meanwhile. Nothing was written: write again.", this);
    }
    EachBatchException told = failure.whileRunning("Cannot create " + this);
    return Errors.reworded(told, String.valueOf(told.getMessage()).replace(staging.name(), name));
  }

  /** Drops it, unless it was published. */
  @Override
  public void close() {
    lease.close();
  }

  @Override
  public String toString() {
    return IndexSql.column(staging.schema()) + "." + IndexSql.column(name);
  }
}
