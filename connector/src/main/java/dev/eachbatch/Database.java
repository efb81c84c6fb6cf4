package dev.eachbatch;

import dev.eachbatch.internal.backfill.ledger.Ledgers;
import dev.eachbatch.internal.copy.job.ProgressListener;
import dev.eachbatch.internal.copy.job.spark.CopyRequest;
import dev.eachbatch.internal.copy.lake.spark.LakeChecker;
import dev.eachbatch.internal.copy.lake.spark.LakeTarget;
import dev.eachbatch.internal.copy.parquet.spark.ParquetChecker;
import dev.eachbatch.internal.copy.parquet.spark.ParquetTarget;
import dev.eachbatch.internal.copy.selection.Choices;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import java.util.List;
import java.util.function.Consumer;
import org.apache.spark.sql.SparkSession;

/**
 * A PostgreSQL database, or a choice of its tables. It holds no connection, and each call that
 * makes a choice returns a new one. Names are written as in SQL, and patterns as for pg_dump. One
 * that matches nothing fails the job before it begins.
 *
 * <p>A copy remembers its choices. A run that would show what it hides, or erase what it holds, is
 * refused unless it has the option {@code replaceChoices}.
 */
public final class Database {
  private final CopyRequest request;

  Database(CopyRequest request) {
    this.request = request;
  }

  /**
   * Takes only these tables, such as {@code public.*}. A view comes only if it is named exactly.
   */
  public Database include(String... patterns) {
    return with(request.choices().including(List.of(patterns)));
  }

  /** Leaves these tables or partitions out. */
  public Database exclude(String... patterns) {
    return with(request.choices().excluding(List.of(patterns)));
  }

  /** Takes only the rows of a table that meet a condition in PostgreSQL's SQL. */
  public Database where(String table, String condition) {
    return with(request.choices().filtering(table, condition));
  }

  /** Leaves out columns, such as {@code public.users.password_hash}. */
  public Database dropColumns(String... columns) {
    return with(request.choices().dropping(List.of(columns)));
  }

  /** Takes the value of an expression, which PostgreSQL evaluates, in place of a column's. */
  public Database mask(String column, String expression) {
    return with(request.choices().masking(column, expression));
  }

  /** Tells the listener a few times a second how far a job has come, on the thread that runs it. */
  public Database onProgress(Consumer<Progress> progress) {
    ProgressListener listener = (rows, share) -> progress.accept(new Progress(rows, share));
    return new Database(
        new CopyRequest(request.spark(), request.options(), request.choices(), listener));
  }

  /**
   * Makes a folder of any Hadoop file system hold the chosen tables as Parquet, all at one moment.
   * Run again, it resumes or refreshes: it keeps each part that it can prove unchanged.
   */
  public Report export(String dir) {
    return new Report(ParquetTarget.export(request, dir, /* dryRun= */ false));
  }

  /**
   * Makes the checks of {@link #export}, and gives each table's size and strategy. It writes
   * nothing.
   */
  public Report dryRun(String dir) {
    return new Report(ParquetTarget.export(request, dir, /* dryRun= */ true));
  }

  /**
   * Makes a namespace of an Iceberg or Delta catalog, such as {@code lake.shop}, hold the chosen
   * tables, all at one moment. Run again, it merges the changed rows and removes the deleted ones.
   *
   * @throws EachBatchException if a table fails, once the others are done
   */
  public Report sync(String namespace) {
    return new Report(LakeTarget.sync(request, namespace, /* dryRun= */ false));
  }

  /**
   * Makes the checks of {@link #sync}, and says which tables it would load whole. It writes
   * nothing.
   */
  public Report dryRunSync(String namespace) {
    return new Report(LakeTarget.sync(request, namespace, /* dryRun= */ true));
  }

  /**
   * Compares an export's folder, or a synced namespace, with the database, by the choices that the
   * copy was made with. A copy stores no mask's SQL, so a masked column is compared only if this
   * database has its mask.
   */
  public Report verify(String copy) {
    SparkSession spark = request.spark();
    boolean synced =
        LakeChecker.isNamespace(spark, copy)
            && (copy.contains("`") || !ParquetChecker.isExport(spark, copy));
    return new Report(
        synced ? LakeChecker.verify(request, copy) : ParquetChecker.verify(request, copy));
  }

  /** Returns the backfills of every schema's ledger that the role may read, by name. */
  public List<BackfillStatus> backfills() {
    try (Session session = Sessions.of(request.options()).open("backfills").firstContact()) {
      return Ledgers.all(session).stream()
          .map(each -> BackfillStatus.of(each.getKey(), each.getValue()))
          .toList();
    }
  }

  /**
   * Finds one of those backfills, to watch and control without naming its table.
   *
   * @throws EachBatchException if there is none of that name
   */
  public Backfill backfill(String name) {
    return Backfill.found(request.spark(), request.options(), name.strip());
  }

  private Database with(Choices choices) {
    return new Database(
        new CopyRequest(request.spark(), request.options(), choices, request.listener()));
  }
}
