package dev.eachbatch.cli;

import dev.eachbatch.Database;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import picocli.CommandLine.Option;

/** The flags that choose tables, rows and columns. */
final class ChoiceFlags {
  @Option(
      names = {"-t", "--table"},
      paramLabel = "PATTERN",
      order = 1,
      description = "Only these tables. A view comes if it is named exactly.")
  List<String> include = new ArrayList<>();

  @Option(
      names = {"-T", "--exclude-table"},
      paramLabel = "PATTERN",
      order = 2,
      description = "Not these tables or partitions.")
  List<String> exclude = new ArrayList<>();

  @Option(
      names = "--where",
      paramLabel = "TABLE=SQL",
      order = 3,
      description = "Only the rows of a table that meet a condition.")
  List<String> conditions = new ArrayList<>();

  @Option(
      names = "--drop-column",
      paramLabel = "COLUMN",
      order = 4,
      description = "Not this column: schema.table.column.")
  List<String> dropped = new ArrayList<>();

  @Option(
      names = "--mask",
      paramLabel = "COLUMN=SQL",
      order = 5,
      description = "An expression in place of a column, evaluated in PostgreSQL.")
  List<String> masks = new ArrayList<>();

  Database applyTo(Database whole) {
    Database database =
        whole
            .include(include.toArray(String[]::new))
            .exclude(exclude.toArray(String[]::new))
            .dropColumns(dropped.toArray(String[]::new));
    for (String text : conditions) {
      Map.Entry<String, String> pair = Job.pair("--where", text);
      database = database.where(pair.getKey(), pair.getValue());
    }
    for (String text : masks) {
      Map.Entry<String, String> pair = Job.pair("--mask", text);
      database = database.mask(pair.getKey(), pair.getValue());
    }
    return database;
  }
}
