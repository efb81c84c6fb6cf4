package dev.eachbatch.cli;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.Backfill;
import dev.eachbatch.BackfillFailure;
import dev.eachbatch.BackfillStatus;
import dev.eachbatch.EachBatch;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.json.JsonFields;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import org.apache.spark.sql.SparkSession;
import picocli.CommandLine.Command;
import picocli.CommandLine.Option;
import picocli.CommandLine.Parameters;
import picocli.CommandLine.ScopeType;

@Command(
    name = "backfill",
    synopsisSubcommandLabel = "COMMAND",
    scope = ScopeType.INHERIT,
    sortOptions = false,
    usageHelpAutoWidth = true,
    abbreviateSynopsis = true,
    header = "Change a large table a little at a time, and watch and control that.",
    subcommands = {
      BackfillRunCommand.class,
      BackfillCommand.ListAll.class,
      BackfillCommand.Status.class,
      BackfillCommand.Failures.class,
      BackfillCommand.Pause.class,
      BackfillCommand.Resume.class,
      BackfillCommand.Tune.class,
      BackfillCommand.Restart.class
    })
final class BackfillCommand {
  private BackfillCommand() {}

  @Command(name = "list", header = "List all backfills.")
  static final class ListAll extends Job {
    @Override
    Result run(SparkSession spark, Map<String, String> given) {
      List<BackfillStatus> all = EachBatch.database(spark, given).backfills();
      return new Result(
          0,
          all.isEmpty()
              ? "There is no backfill."
              : all.stream().map(BackfillStatus::toString).collect(joining("\n")),
          Map.of("ok", true, "backfills", all.stream().map(JsonFields::of).toList()));
    }
  }

  @Command(name = "status", header = "Show how far a backfill has come.")
  static final class Status extends BackfillControl {
    @Option(names = "--watch", description = "Keep showing it, until it has finished or failed.")
    boolean watch;

    @Override
    Result act(Backfill backfill) {
      if (!watch) {
        return result(backfill.status());
      }
      try (ProgressBar bar = bar()) {
        BackfillStatus now = backfill.status();
        while (List.of(BackfillStatus.State.IN_PROGRESS, BackfillStatus.State.PAUSED)
            .contains(now.state())) {
          bar.show(now);
          LockSupport.parkNanos(Duration.ofSeconds(1).toNanos());
          now = backfill.status();
        }
        return outcome(now, "");
      }
    }
  }

  @Command(name = "failures", header = "List the rows that a backfill has set aside.")
  static final class Failures extends BackfillControl {
    @Override
    Result act(Backfill backfill) {
      List<BackfillFailure> all = backfill.failures();
      return new Result(
          0,
          all.isEmpty()
              ? "No row is set aside."
              : all.stream().map(row -> row.key() + " " + row.error()).collect(joining("\n")),
          Map.of("ok", true, "failures", all.stream().map(JsonFields::of).toList()));
    }
  }

  @Command(name = "pause", header = "Make a backfill's runners wait.")
  static final class Pause extends BackfillControl {
    @Override
    Result act(Backfill backfill) {
      return result(backfill.pause());
    }
  }

  @Command(name = "resume", header = "Let waiting runners go on. It starts none.")
  static final class Resume extends BackfillControl {
    @Override
    Result act(Backfill backfill) {
      return result(backfill.resume());
    }
  }

  @Command(name = "tune", header = "Change a backfill's pace and throttles.")
  static final class Tune extends BackfillControl {
    @Parameters(
        index = "2..*",
        paramLabel = "OPTION=VALUE",
        description =
            "Such as maxRowsPerSecond=5000. The value off turns one off, and an empty one leaves it to the run.")
    List<String> tuning = new ArrayList<>();

    /**
     * With no OPTION=VALUE argument, the values of -o are the tuning, since a run takes them that
     * way.
     */
    @Override
    Result run(SparkSession spark, Map<String, String> given) {
      if (tuning.isEmpty()) {
        for (String text : options) {
          String name = pair("-o", text).getKey();
          if (!name.matches("(?i)user|password(Command)?|ledgerTable|ssl.*")) {
            tuning.add(text);
            given.remove(name);
          }
        }
      }
      return super.run(spark, given);
    }

    @Override
    Result act(Backfill backfill) {
      Map<String, String> tuned = new HashMap<>();
      for (String text : tuning) {
        Map.Entry<String, String> pair = pair("tune", text);
        if (tuned.put(pair.getKey(), pair.getValue()) != null) {
          throw new EachBatchException(
              "Option %s is given twice. Give it once.".formatted(pair.getKey()));
        }
      }
      return result(backfill.tune(tuned));
    }
  }

  @Command(
      name = "restart",
      header =
          "Forget a backfill's progress and SQL, so that the next run changes every row again.")
  static final class Restart extends BackfillControl {
    @Override
    Result act(Backfill backfill) {
      return result(backfill.restart().status());
    }
  }
}
