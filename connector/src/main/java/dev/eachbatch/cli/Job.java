package dev.eachbatch.cli;

import com.fasterxml.jackson.databind.ObjectMapper;
import dev.eachbatch.Database;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.EachBatchException.Kind;
import dev.eachbatch.Report;
import dev.eachbatch.internal.json.JsonFields;
import dev.eachbatch.internal.spark.compat.SparkStart;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.TreeMap;
import java.util.concurrent.Callable;
import java.util.function.Function;
import java.util.function.IntSupplier;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.hadoop.util.ShutdownHookManager;
import org.apache.spark.sql.SparkSession;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine;
import picocli.CommandLine.Model.CommandSpec;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.Spec;

/** What every command has: a database, a Spark session, and a result to print. */
abstract class Job implements Callable<Integer> {
  static final int DAMAGED = 3;
  static final String CONFIG_READ = "--config-is-read";
  static final String FETCHED = "--fetched-jars";

  @Spec CommandSpec spec = CommandSpec.create();

  @Parameters(
      index = "0",
      paramLabel = "URL",
      description =
          "postgresql://user@host:5432/database, or a JDBC URL. The password comes from PGPASSWORD or ~/.pgpass.")
  String url = "";

  @Option(
      names = {"-o", "--option"},
      paramLabel = "OPTION=VALUE",
      order = 20,
      description = "Any option of a read, such as maxConnections=4 or maxRowsPerSecond=50000.")
  List<String> options = new ArrayList<>();

  @Option(
      names = "--config",
      paramLabel = "FILE",
      order = 19,
      description = "A YAML file of these flags, by their long names. Flags overrule it.")
  @Nullable String config;

  @Option(names = CONFIG_READ, hidden = true)
  boolean configRead;

  @Option(names = FETCHED, hidden = true)
  @Nullable String fetched;

  @Option(
      names = "--json",
      order = 21,
      description = "Print the result as JSON, and nothing else on standard output.")
  boolean json;

  @Option(
      names = "--conf",
      paramLabel = "NAME=VALUE",
      order = 22,
      description = "A setting of Spark.")
  List<String> settings = new ArrayList<>();

  @Option(
      names = "--packages",
      paramLabel = "LIST",
      order = 23,
      description = "More Maven packages for Spark, such as those of a catalog.")
  String packages = "";

  @Option(
      names = "--verbose",
      order = 24,
      description = "Show Spark's log, and the stack trace of an error.")
  boolean verbose;

  /** A result, for people and for programs. */
  record Result(int exitCode, String text, Map<String, ?> json) {}

  abstract Result run(SparkSession spark, Map<String, String> given);

  @Override
  public Integer call() {
    return attempt(this::runOnce);
  }

  /** Returns the work's exit code; or prints its error, and returns the code for that. */
  int attempt(IntSupplier work) {
    try {
      return work.getAsInt();
    } catch (RuntimeException e) {
      return failed(e);
    }
  }

  /** Returns the folder or the namespace of a copy, as the user has written it. */
  String target() {
    return "";
  }

  /** Adds what the command's own flags ask of Spark. */
  void prepare(SparkSetup setup) {}

  SparkSetup setup() {
    Map<String, String> given = new HashMap<>();
    settings.stream()
        .map(text -> pair("--conf", text))
        .forEach(setting -> given.put(setting.getKey(), setting.getValue()));
    // As a session's default, a password gives way to one in the URL, and to passwordCommand.
    Optional.ofNullable(System.getenv("PGPASSWORD"))
        .ifPresent(password -> given.putIfAbsent("spark.datasource.eachbatch.password", password));
    options.stream()
        .map(text -> pair("-o", text))
        .filter(option -> option.getKey().equalsIgnoreCase("passwordCommand"))
        .forEach(
            option -> given.put("spark.datasource.eachbatch.passwordCommand", option.getValue()));
    SparkSetup setup = new SparkSetup(given, packages);
    prepare(setup);
    setup.s3(target(), System.getenv());
    Optional.ofNullable(fetched).ifPresent(setup::ship);
    return setup;
  }

  private int runOnce() {
    // The JVM puts this mark for each byte that the locale lacks, which would change the SQL.
    if (spec.commandLine().getParseResult().originalArgs().stream()
        .anyMatch(argument -> argument.indexOf(0xFFFD) >= 0)) {
      throw new EachBatchException(
          "An argument has characters that the locale cannot read. Write it in UTF-8, and set LC_ALL=C.UTF-8.");
    }
    Map<String, String> given = new TreeMap<>(String.CASE_INSENSITIVE_ORDER);
    given.put("url", url);
    for (String text : options) {
      Map.Entry<String, String> option = pair("-o", text);
      if (given.put(option.getKey(), option.getValue()) != null) {
        throw new EachBatchException(
            "Option %s is given twice. Give it once.".formatted(option.getKey()));
      }
    }
    Result result = run(spark(), given);
    spec.commandLine().getOut().println(json ? write(result.json()) : result.text());
    return result.exitCode();
  }

  static int exitCode(Kind kind) {
    return switch (kind) {
      case CONFIGURATION -> 2;
      case CHANGED, UNAVAILABLE -> 75;
      case PERMISSION, DATA, INTERNAL -> 1;
    };
  }

  /**
   * Splits at the first equals sign that is not in a quoted name. The error never has the text,
   * which may be a password.
   */
  static Map.Entry<String, String> pair(String flag, String text) {
    Matcher parts = Pattern.compile("(?s)((?:[^=\"]|\"[^\"]*\")++)=(.*)").matcher(text);
    if (!parts.matches()) {
      throw new EachBatchException(flag + " needs a name, an equals sign and a value. See --help.");
    }
    return Map.entry(parts.group(1).strip(), parts.group(2));
  }

  /** Runs a job on the database under a progress bar, and reports it. */
  Result report(Database database, Function<Database, Report> job) {
    long start = System.nanoTime();
    Report report;
    try (ProgressBar bar = bar()) {
      report = job.apply(database.onProgress(bar::show));
    }
    double seconds = Duration.ofNanos(System.nanoTime() - start).toMillis() / 1000.0;
    Map<String, Object> fields = JsonFields.of(report);
    fields.put("ok", passes(report));
    fields.put("seconds", seconds);
    return new Result(
        passes(report) ? 0 : DAMAGED, (report + "\n" + summary(report, seconds)).strip(), fields);
  }

  ProgressBar bar() {
    return new ProgressBar(
        spec.commandLine().getErr(),
        Boolean.parseBoolean(
            System.getProperty("eachbatch.terminal", "" + CommandLine.Help.Ansi.AUTO.enabled())),
        System::nanoTime);
  }

  /** Whether the command has succeeded. */
  boolean passes(Report report) {
    return report.ok();
  }

  /** The line under a report. */
  String summary(Report report, double seconds) {
    return "";
  }

  private SparkSession spark() {
    Map<String, String> all = new HashMap<>();
    all.put("spark.app.name", "eachbatch " + spec.name());
    all.put("spark.master", "local[*]");
    all.put("spark.ui.showConsoleProgress", "false");
    all.putAll(setup().settings());
    try {
      SparkSession spark = SparkStart.with(all);
      // Spark checks its SQL settings when they are first needed.
      spark.conf().getAll();
      return spark;
    } catch (Exception e) { // Scala does not declare SparkException.
      throw new EachBatchException("Spark cannot start: " + e.getMessage(), e);
    }
  }

  private int failed(RuntimeException error) {
    boolean stopped = ShutdownHookManager.get().isShutdownInProgress();
    Kind kind = error instanceof EachBatchException ours ? ours.kind() : Kind.INTERNAL;
    String message =
        stopped
            ? "Stopped. The same command goes on from here."
            : error instanceof EachBatchException ? "" + error.getMessage() : error.toString();
    spec.commandLine().getErr().println(stopped ? message : "Error: " + message);
    if (verbose || (kind == Kind.INTERNAL && !stopped)) {
      error.printStackTrace(spec.commandLine().getErr());
    }
    if (json) {
      spec.commandLine().getOut().println(failure(kind, message, table(error)));
    }
    return exitCode(kind);
  }

  /** The table that an error names; or else the command's own argument, if it has one. */
  private Optional<String> table(RuntimeException error) {
    return (error instanceof EachBatchException ours ? ours.table() : Optional.<String>empty())
        .or(
            () ->
                spec.positionalParameters().stream()
                    .filter(argument -> argument.paramLabel().equals("TABLE"))
                    .flatMap(argument -> argument.stringValues().stream())
                    .findFirst());
  }

  static String failure(Kind kind, String message, Optional<String> table) {
    Map<String, @Nullable Object> fields =
        new TreeMap<>(Map.of("ok", false, "kind", kind, "error", message));
    fields.put("table", table.orElse(null));
    return write(fields);
  }

  private static String write(Map<String, ?> fields) {
    return new ObjectMapper().valueToTree(fields).toPrettyString();
  }
}
