package dev.eachbatch.internal.spark.python;

import com.fasterxml.jackson.databind.JsonNode;
import dev.eachbatch.Count;
import dev.eachbatch.Database;
import dev.eachbatch.EachBatch;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.Lookup;
import dev.eachbatch.Plan;
import dev.eachbatch.Report;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.json.JsonFields;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.plan.resolve.ChangeToken;
import dev.eachbatch.internal.spark.compat.Catalogs;
import dev.eachbatch.internal.spark.procedure.OpenSnapshots;
import dev.eachbatch.internal.spark.table.SessionDefaults;
import java.util.Collections;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.commons.collections4.map.LRUMap;
import org.apache.commons.lang3.exception.ExceptionUtils;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;

/**
 * Answers each call of the Python module. A request has all that its call needs, so Python holds no
 * Java object.
 */
final class Calls {
  /** The version of the requests and the answers. {@code _calls.py} has the same. */
  private static final int VERSION = 1;

  /**
   * Spark hides a setting that has one of these words in its name, and sends only those that begin
   * with "spark" to tasks.
   */
  private static final String SETTING = "eachbatch.secret.password.url.";

  private static final Map<String, Thread> RUNNING = new ConcurrentHashMap<>();

  /**
   * The tables that were used last, so that a call such as pause() does not wait for its table's
   * lock.
   */
  private static final Map<String, EachBatch> TABLES =
      Collections.synchronizedMap(new LRUMap<>(32));

  private Calls() {}

  /** Takes the request from the session, and returns the JSON of its result or of its error. */
  static String answer(SparkSession spark, String id) {
    String text = spark.conf().get(SETTING + id, "");
    spark.conf().unset(SETTING + id);
    RUNNING.put(id, Thread.currentThread());
    try {
      Errors.refuse(
          Json.version(text) != VERSION,
          "The Python module and the jar of eachbatch are of different versions. Give Spark the jar at eachbatch.jar().");
      return Json.write(
          Map.of("result", run(new Request(spark, Json.read(text, JsonNode.class).orElseThrow()))));
    } catch (EachBatchException e) {
      Map<String, String> error =
          new HashMap<>(
              Map.of(
                  "message",
                  "" + e.getMessage(),
                  "kind",
                  e.kind().name(),
                  "java_exception",
                  ExceptionUtils.getStackTrace(e)));
      e.sqlState().ifPresent(state -> error.put("sql_state", state));
      e.table().ifPresent(table -> error.put("table", table));
      return Json.write(Map.of("error", error));
    } finally {
      RUNNING.remove(id);
    }
  }

  static EachBatch table(Request call) {
    String id = call.at("table").text("id");
    EachBatch table = TABLES.get(id);
    if (table == null) {
      table = EachBatch.table(call.spark(), options(call.at("table")));
      TABLES.put(id, table);
    }
    return table;
  }

  static Database database(Request call) {
    Request choices = call.at("database");
    Database database =
        EachBatch.database(call.spark(), options(choices))
            .include(choices.texts("include"))
            .exclude(choices.texts("exclude"))
            .dropColumns(choices.texts("drop_columns"));
    for (Map.Entry<String, String> each : choices.pairs("where").entrySet()) {
      database = database.where(each.getKey(), each.getValue());
    }
    for (Map.Entry<String, String> each : choices.pairs("mask").entrySet()) {
      database = database.mask(each.getKey(), each.getValue());
    }
    return database;
  }

  /** A table or a database keeps the defaults that the session had when it was made. */
  private static Map<String, String> options(Request owner) {
    return SessionDefaults.blanked(owner.spark(), owner.pairs("options"));
  }

  /** Adds what a result prints as. */
  static Map<String, @Nullable Object> printed(
      Map<String, ? extends @Nullable Object> fields, Object result) {
    Map<String, @Nullable Object> all = new HashMap<>(fields);
    all.put("_text", result.toString());
    return all;
  }

  private static Object run(Request call) {
    SparkSession spark = call.spark();
    return switch (call.text("call")) {
      case "interrupt" -> RUNNING.computeIfPresent(call.text("id"), Calls::interrupted) != null;
      case "options" -> SessionDefaults.added(spark, call.pairs("options"));
      case "table" -> done(table(call));
      case "plan" -> plan(table(call).plan());
      case "count" -> {
        Count count = table(call).count().resumeFrom(call.find("resume_from").orElse(null));
        yield call.duration("max_run_time").map(count::maxRunTime).orElse(count).run();
      }
      case "lookup" -> show(call, lookup(call));
      case "changes" ->
          show(
              call,
              EachBatch.changes(
                  spark,
                  call.text("copy"),
                  call.number("from_version").orElseThrow(),
                  call.number("to_version").orElseThrow()));
      case "drop_view" -> done(Catalogs.forgetView(spark, call.text("view")));
      case "database" -> done(database(call));
      case "export" -> report(database(call).export(call.text("copy")));
      case "dry_run" -> report(database(call).dryRun(call.text("copy")));
      case "sync" -> report(database(call).sync(call.text("copy")));
      case "dry_run_sync" -> report(database(call).dryRunSync(call.text("copy")));
      case "verify" -> report(database(call).verify(call.text("copy")));
      case "backfills" -> database(call).backfills().stream().map(BackfillCalls::status).toList();
      case "snapshot" -> snapshot(spark, SessionDefaults.options(spark, call.pairs("options")));
      case "close_snapshot" -> OpenSnapshots.of(spark).close(call.text("id"));
      case "computed" -> PythonFunction.resume(call);
      default -> BackfillCalls.run(call);
    };
  }

  private static Thread interrupted(String unusedId, Thread thread) {
    thread.interrupt();
    return thread;
  }

  /** The answer of a call that only checks its arguments, or has no result. */
  static boolean done(Object unused) {
    return true;
  }

  private static Object plan(Plan plan) {
    return printed(JsonFields.of(plan), plan);
  }

  private static Object report(Report report) {
    return printed(JsonFields.of(report), report);
  }

  /** DataFrames travel as temporary views, in both directions. */
  private static boolean show(Request call, Dataset<Row> rows) {
    rows.createOrReplaceTempView(call.text("view"));
    return true;
  }

  private static Dataset<Row> lookup(Request call) {
    Dataset<Row> rows = call.spark().table(call.text("rows"));
    Catalogs.forgetView(call.spark(), call.text("rows"));
    Lookup lookup = table(call).lookup(rows).prefix(call.text("prefix"));
    for (Map.Entry<String, String> key : call.pairs("on").entrySet()) {
      lookup = lookup.on(key.getKey(), key.getValue());
    }
    lookup = call.has("select") ? lookup.select(call.texts("select")) : lookup;
    return call.text("how").equals("left") ? lookup.left() : lookup.inner();
  }

  private static Map<String, String> snapshot(SparkSession spark, Options options) {
    String id = OpenSnapshots.of(spark).open(spark, "", options);
    try {
      return Map.of("id", id, "token", ChangeToken.of(options.with(Option.SNAPSHOT_ID, id)).text());
    } catch (EachBatchException e) {
      OpenSnapshots.of(spark).close(id);
      throw e;
    }
  }
}
