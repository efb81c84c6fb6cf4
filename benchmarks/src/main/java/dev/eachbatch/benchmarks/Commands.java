package dev.eachbatch.benchmarks;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.File;
import java.io.IOException;
import java.util.List;
import org.apache.commons.io.FileUtils;

/** The command from start to end, for each program that -Dcommands names. */
final class Commands {
  private static final File OUT = new File("benchmarks/target/command");

  private Commands() {}

  static void run(Bench bench) throws Exception {
    String given = System.getProperty("commands", "").strip();
    if (given.isEmpty()) {
      System.out.printf("%nThe command is not timed, since -Dcommands names no program.%n");
      return;
    }
    List<String> programs = List.of(given.split("\\s*,\\s*", -1));
    String url = bench.tables().url();
    String one = bench.tables().derive("thousand", "SELECT * FROM events ORDER BY id LIMIT 1000");
    Shapes.small(bench.tables(), Exports.SMALL_TABLES);
    File fresh = new File(OUT, "fresh");
    FileUtils.deleteDirectory(OUT);
    Race single = new Race("Export 1,000 rows", () -> FileUtils.deleteDirectory(fresh));
    Race many =
        new Race(Exports.SMALL_TABLES + " small tables", () -> FileUtils.deleteDirectory(fresh));
    for (String program : programs) {
      File kept = new File(OUT, "kept-" + programs.indexOf(program));
      // With the race's warm-up, this makes the two runs after which the command starts faster.
      export(program, url, kept, "small_*");
      single.add(program, () -> export(program, url, fresh, one));
      many.add("Export by " + program, () -> export(program, url, fresh, "small_*"));
      many.add("Refresh by " + program, () -> export(program, url, kept, "small_*"));
    }
    single.run();
    many.run();
  }

  /** Runs a program to its end, and fails with its output if it does. */
  static void execute(List<String> command) throws IOException, InterruptedException {
    Process process = new ProcessBuilder(command).redirectErrorStream(true).start();
    String output = new String(process.getInputStream().readAllBytes(), UTF_8);
    if (process.waitFor() != 0) {
      throw new IllegalStateException(output);
    }
  }

  private static void export(String program, String url, File folder, String tables)
      throws IOException, InterruptedException {
    execute(List.of(program, "export", url, folder.getPath(), "-t", tables));
  }
}
