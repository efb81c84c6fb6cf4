package dev.eachbatch.cli;

import static java.nio.charset.StandardCharsets.UTF_8;
import static java.util.Objects.requireNonNull;

import dev.eachbatch.EachBatchException.Kind;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.net.URISyntaxException;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.CompletableFuture;
import org.apache.commons.collections4.ListUtils;
import org.apache.hadoop.util.ShutdownHookManager;
import org.apache.logging.log4j.core.config.Configurator;
import org.apache.spark.sql.SparkSession;
import picocli.CommandLine;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;
import picocli.CommandLine.UnmatchedArgumentException;

/** The bundle's main class, and what the command {@code eachbatch} runs. */
@Command(
    name = "eachbatch",
    synopsisSubcommandLabel = "COMMAND",
    usageHelpAutoWidth = true,
    description =
        "Copies a live PostgreSQL database to Parquet, Iceberg or Delta, all at one moment, and keeps the copy current. Runs and watches backfills, and archives old rows.",
    subcommands = {
      ExportCommand.class,
      SyncCommand.class,
      VerifyCommand.class,
      PlanCommand.class,
      BackfillCommand.class,
      ArchiveCommand.class
    },
    footer = {
      "",
      "To begin:",
      "  eachbatch export postgresql://app@localhost/shop /data/shop",
      "  eachbatch sync postgresql://app@localhost/shop shop --iceberg /data/lake",
      "  eachbatch export --help",
      "",
      "Exit codes:",
      "    0  done",
      "    1  a login, a grant, a value or a fault of eachbatch",
      "    2  an option, a name or SQL is wrong",
      "    3  verify has found the copy damaged or, with --exact, not equal; or a backfill has set rows aside",
      "   75  something changed or was out of reach, or a backfill has more to do: run it again",
      "  130  stopped by Ctrl-C"
    })
public final class Main {
  /**
   * The shutdown hook runs before Spark's own, so that the job can clear up while Spark still runs.
   */
  private static final int SHUTDOWN_PRIORITY = 100;

  @Option(
      names = {"-h", "--help"},
      usageHelp = true,
      scope = CommandLine.ScopeType.INHERIT,
      description = "Show this help.")
  boolean help;

  private Main() {}

  public static void main(String[] args) throws URISyntaxException {
    PrintStream out = System.out;
    // Whatever a library prints must not get into the JSON.
    System.setOut(System.err);
    if (!List.of(args).contains("--verbose")) {
      Configurator.reconfigure(requireNonNull(Main.class.getResource("log4j2.properties")).toURI());
    }
    Thread thread = Thread.currentThread();
    CompletableFuture<Integer> code = new CompletableFuture<>();
    ShutdownHookManager.get()
        .addShutdownHook(
            () -> {
              if (!code.isDone()) {
                thread.interrupt();
                code.join();
              }
            },
            SHUTDOWN_PRIORITY);
    try {
      code.complete(run(out, System.err, args));
    } finally {
      code.complete(1);
    }
    if (ShutdownHookManager.get().isShutdownInProgress()) {
      // Spark's own shutdown hook stops Spark. Doing so here could hang, since nothing would
      // interrupt it.
      return;
    }
    // A cluster manager takes any exit before Spark's end for a failure.
    if (code.join() != 0) {
      System.exit(code.join());
    } else if (SparkSession.getDefaultSession().isDefined()) {
      SparkSession.getDefaultSession().get().stop();
    }
  }

  /** Runs one command, in the active Spark session if there is one, and returns its exit code. */
  public static int run(PrintStream out, PrintStream err, String... args) {
    return new CommandLine(new Main())
        .setOut(new PrintWriter(out, true, UTF_8))
        .setErr(new PrintWriter(err, true, UTF_8))
        .setExpandAtFiles(false)
        .setSubcommandsCaseInsensitive(true)
        .setParameterExceptionHandler(Main::misused)
        .setExecutionStrategy(parsed -> execute(parsed, out, err))
        .execute(args);
  }

  /** Returns the arguments with more flags, which go before any {@code --}. */
  static String[] withFlags(List<String> arguments, List<String> flags) {
    List<String> all = new ArrayList<>(arguments);
    all.addAll(all.contains("--") ? all.indexOf("--") : all.size(), flags);
    return all.toArray(String[]::new);
  }

  /**
   * Runs a command; or runs it again, with the flags of its file or with the packages that it
   * needs.
   */
  private static int execute(CommandLine.ParseResult parsed, PrintStream out, PrintStream err) {
    CommandLine.ParseResult last = parsed;
    boolean helps = last.isUsageHelpRequested();
    while (last.hasSubcommand()) {
      last = last.subcommand();
      helps |= last.isUsageHelpRequested();
    }
    if (helps || !(last.commandSpec().userObject() instanceof Job job)) {
      return new CommandLine.RunLast().execute(parsed);
    }
    ConfigFile file = new ConfigFile(String.valueOf(job.config), last);
    return job.attempt(
        () -> {
          if (job.config != null && !job.configRead) {
            return run(
                out,
                err,
                withFlags(
                    parsed.originalArgs(),
                    ListUtils.union(file.flags(), List.of(Job.CONFIG_READ))));
          }
          SparkSetup setup = job.setup();
          return job.fetched != null || setup.packages().isEmpty()
              ? job.call()
              : PackageLoader.rerun(setup, job.verbose, out, err, parsed.originalArgs());
        });
  }

  /**
   * Picocli quotes the arguments that it cannot place, and one may be a URL, a password or a piece
   * of a mask.
   */
  private static int misused(ParameterException error, String[] args) {
    CommandLine command = error.getCommandLine();
    String message = String.valueOf(error.getMessage());
    String previous = "";
    // The shell splits a mask that lacks its quotes, so all that follows its beginning is hidden.
    boolean masked = false;
    for (String argument : args) {
      masked |= argument.matches("(?s)[^=]*\\.[^=]*=.*|-+\\w+=.*=.*");
      if (argument.matches("(?is).*(://.*@|password).*|-p.+")) {
        message = message.replace(argument, "(hidden)");
      } else if (masked && !argument.matches("--?[a-zA-Z-]+")) {
        message = message.replace("'" + argument + "'", "'(hidden)'");
      } else if (previous.matches("(?i)-+(password|W)")) {
        message = message.replace("'" + argument + "'", "'(hidden)'");
      }
      previous = argument;
    }
    if (List.of(args).contains("--json")) {
      command.getOut().println(Job.failure(Kind.CONFIGURATION, message, Optional.empty()));
    }
    command.getErr().println(message);
    if (!UnmatchedArgumentException.printSuggestions(error, command.getErr())) {
      command.usage(command.getErr());
    }
    return Job.exitCode(Kind.CONFIGURATION);
  }
}
