package dev.eachbatch.internal.postgres.sql;

import static java.util.stream.Collectors.joining;

import java.util.ArrayList;
import java.util.List;
import java.util.stream.IntStream;

/** Builds the partial aggregates of one batch. */
final class AggregateSql {
  private AggregateSql() {}

  static String group(String query, Select select) {
    String grouped =
        select.groups() == 0
            ? query
            : IntStream.rangeClosed(1, select.groups())
                .mapToObj(Integer::toString)
                .collect(joining(", ", query + " GROUP BY ", ""));
    return select.pieces().isEmpty() ? grouped : inPieces(grouped, select);
  }

  /**
   * Spark casts a partial sum to the type of the column that was summed, which the sum may have
   * outgrown. So such a sum is sent as several rows that each fit and that add up to it. The other
   * aggregates are in the first of them, and NULL in the rest.
   */
  private static String inPieces(String grouped, Select select) {
    List<String> names = new ArrayList<>();
    List<String> outputs = new ArrayList<>();
    List<String> counts = new ArrayList<>();
    for (int i = 0; i < select.outputs().size(); i++) {
      String name = "c" + i;
      String most = select.pieces().get(i);
      names.add(name);
      if (most != null) {
        String type = most.substring(most.indexOf("::"));
        outputs.add(
            "(sign(%s) * least(greatest(abs(%s) - piece * %s, 0), %s))%s"
                .formatted(name, name, most, most, type));
        counts.add("div(abs(%s), %s)".formatted(name, most));
      } else {
        outputs.add(i < select.groups() ? name : "CASE WHEN piece = 0 THEN " + name + " END");
      }
    }
    return "SELECT %s FROM (%s) partial (%s), generate_series(0, greatest(0, %s)) piece"
        .formatted(
            String.join(", ", outputs),
            grouped,
            String.join(", ", names),
            String.join(", ", counts));
  }
}
