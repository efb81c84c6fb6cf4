package dev.eachbatch.internal.write.staging;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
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
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.IndexSql;
import dev.eachbatch.internal.postgres.sql.Quote;
import dev.eachbatch.internal.postgres.sql.RaiseSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import dev.eachbatch.internal.postgres.sql.TransactionSql;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.BooleanSupplier;

/**
 * A table that a write creates. It is filled under a staging name, and gets its own name and its
 * primary key when its rows are in. So nobody sees it half full.
 *
 * <p>A logical replication publication would send its rows under the staging name. There the rows
 * are staged in an unlogged table, which no publication has, and copied at the end.
 */
public final class NewTable implements AutoCloseable {
  private final Sessions sessions;
  private final Options options;
  private final StagingTable staging;
  private final String name;
  private final List<DdlSql.NewColumn> columns;
  private final boolean replaces;
  private final List<String> key;

  /** Whether the write itself needs the primary key, to find conflicts. */
  private final boolean keyFirst;

  /**
   * If the rows must be copied, the server's run in which they are staged. A crash would empty
   * them.
   */
  private final Optional<String> copiedIn;

  private final StagingLease lease;

  /**
   * Creates the table under its staging name. The schema and the name are plain text, not SQL.
   *
   * @param replaces whether a table that has the name is dropped, and is no error
   */
  public NewTable(
      Sessions sessions,
      String schema,
      String name,
      List<DdlSql.NewColumn> columns,
      boolean replaces) {
    this.sessions = sessions;
    this.options = sessions.options();
    this.staging = StagingTable.in(schema);
    this.name = name;
    this.columns = columns;
    this.replaces = replaces;
    Errors.refuse(columns.isEmpty(), "The DataFrame has no column to create %s with.", this);
    boolean upserts = options.get(Option.OPERATION) == Operation.UPSERT;
    key =
        options
            .find(Option.PRIMARY_KEY)
            .or(() -> options.find(Option.MATCH_KEY).filter(unused -> upserts))
            .orElse(List.of())
            .stream()
            .map(this::keyColumn)
            .toList();
    Errors.refuse(
        upserts && key.isEmpty(), "operation=upsert needs primaryKey to create %s.", this);
    keyFirst =
        upserts
            || options.get(Option.ON_CONFLICT).equals("ignore")
            || options.get(Option.ON_DUPLICATE_KEY).equals("any");
    try {
      try (Session session = sessions.open("staging")) {
        copiedIn =
            Optional.of(replication(session, schema))
                .filter(row -> row.flag("publishes"))
                .map(row -> row.text("life"));
      }
      List<String> create = new ArrayList<>(List.of(staging.drop()));
      create.addAll(
          copiedIn.isPresent()
              ? DdlSql.create(staging.sql(), columns, "", false)
              : create(staging.sql()));
      create.addAll(keyFirst ? addKey(staging.sql()) : List.of());
      lease = new StagingLease(sessions, staging, create);
    } catch (PostgresException failure) {
      throw failure.whileChecking("Cannot create " + this);
    }
  }

  /** Returns the name to write to, as SQL. */
  public String staged() {
    return staging.sql();
  }

  public boolean replaces() {
    return replaces;
  }

  /** Returns the name of the table that this one will take the place of, if there is one. */
  public Optional<String> replaced(Session session) {
    return Optional.of(sql()).filter(table -> replaces && DdlSql.oid(session, table).isPresent());
  }

  /**
   * Gives the table its name, in one transaction. A table that it replaces is locked only briefly,
   * unless the rows must be copied.
   */
  public void publish(BooleanSupplier cancelled) {
    try (Session session = sessions.open("publish", cancelled)) {
      if (!key.isEmpty() && !keyFirst && copiedIn.isEmpty()) {
        PendingCommit.once(
            session,
            Settings.publishing(options),
            transaction -> transaction.first(addKey(staging.sql())),
            () -> Optional.of(false),
            "the key of " + this,
            this::describe);
      }
      AtomicReference<Optional<String>> oid = new AtomicReference<>(Optional.empty());
      PendingCommit.once(
          session,
          copiedIn.isPresent() ? Settings.publishing(options) : session.basic(),
          transaction -> oid.set(takeName(transaction)),
          () -> Optional.of(DdlSql.oid(session, sql()).equals(oid.get())),
          "the creation of " + this,
          this::describe);
      lease.release();
    }
  }

  /** Drops the table, unless it was published. */
  @Override
  public void close() {
    lease.close();
  }

  @Override
  public String toString() {
    return IndexSql.column(staging.schema()) + "." + IndexSql.column(name);
  }

  /**
   * Asks whether a publication would take in a new table of a schema, and for the server's present
   * run.
   */
  static TextRow replication(Session session, String schema) {
    String bySchema =
        Server.of(session).version() < 15_00_00
            ? ""
            : " OR EXISTS (SELECT FROM pg_publication_namespace JOIN pg_namespace n ON n.oid = pnnspid WHERE nspname = %s)"
                .formatted(Quote.text(schema));
    return session
        .rows(
            "SELECT EXISTS (SELECT FROM pg_publication WHERE puballtables)%s AS publishes, %s AS life"
                .formatted(bySchema, TransactionSql.LIFE))
        .get(0);
  }

  /** Returns the oid that the table has under its own name. */
  private Optional<String> takeName(Transaction transaction) {
    if (replaces) {
      String hasParent =
          "EXISTS (SELECT FROM pg_inherits WHERE inhrelid = %s)".formatted(CatalogSql.oid(sql()));
      transaction.first(
          List.of(
              RaiseSql.when(
                  hasParent,
                  Kind.CONFIGURATION,
                  "it is a part of another table, so it cannot be replaced"),
              "DROP TABLE IF EXISTS " + sql()));
    }
    if (copiedIn.isPresent()) {
      transaction.first(
          List.of(
              RaiseSql.when(
                  TransactionSql.LIFE + " <> " + Quote.text(copiedIn.get()),
                  Kind.CHANGED,
                  "the server has restarted, which may have emptied the staging table. Write again")));
      transaction.first(create(sql()));
      transaction.first(List.of(DdlSql.fill(sql(), staging.sql(), columns), staging.drop()));
      transaction.first(addKey(sql()));
    } else {
      transaction.first(List.of(DdlSql.rename(staging.sql(), name)));
      transaction.first(
          transaction.rows(DdlSql.constraintNames(sql(), name)).stream()
              .map(row -> row.text(0))
              .toList());
    }
    transaction.first(
        List.of(DdlSql.comment("TABLE " + sql(), options.find(Option.TABLE_COMMENT))));
    return transaction.rows(DdlSql.find(sql())).get(0).find("oid");
  }

  private String keyColumn(String given) {
    List<String> names = columns.stream().map(DdlSql.NewColumn::name).toList();
    return AnyCase.matches(names, given).stream()
        .findFirst()
        .orElseThrow(
            () ->
                Errors.configuration(
                    "primaryKey column \"%s\" is not in %s. Its columns are: %s.",
                    given, this, String.join(", ", names)));
  }

  private List<String> create(String table) {
    return DdlSql.create(
        table, columns, options.find(Option.CREATE_TABLE_OPTIONS).orElse(""), true);
  }

  private List<String> addKey(String table) {
    return key.isEmpty() ? List.of() : List.of(DdlSql.addPrimaryKey(table, key));
  }

  private String sql() {
    return Quote.name(staging.schema()) + "." + Quote.name(name);
  }

  private EachBatchException describe(PostgresException failure) {
    // A CREATE TABLE that had not committed yet shows as a duplicate key in the catalog.
    if (failure.state().equals("42P07")
        || (failure.state().equals("23505")
            && String.valueOf(failure.getMessage())
                .matches("(?s).*pg_(class_relname|type_typname)_nsp_index.*"))) {
      return Errors.changed(
          "Someone else has created %s meanwhile. Nothing was written: write again.", this);
    }
    EachBatchException error = failure.whileRunning("Cannot create " + this);
    return Errors.reworded(
        error,
        String.valueOf(error.getMessage())
            .replace(staging.name(), name)
            .replace("Use DROP ... CASCADE to drop the dependent objects too", "Drop those first"));
  }
}
