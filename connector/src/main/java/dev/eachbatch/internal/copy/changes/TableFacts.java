package dev.eachbatch.internal.copy.changes;

import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.postgres.connection.TextRow;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.TreeSet;
import org.apache.commons.codec.digest.DigestUtils;
import org.apache.commons.lang3.StringUtils;

/**
 * What gives a table's rows their values now, besides the rows.
 *
 * @param context the settings and the conditions
 * @param masks likewise with the masks; or empty, if there are none or they are not known
 * @param columns those that are copied
 * @param catalog the answer to {@link ProofSql#columns}, by column
 */
public record TableFacts(
    long oid,
    List<Object> context,
    List<Object> masks,
    List<Read> columns,
    Map<String, TextRow> catalog) {
  /**
   * A column, Spark's type for it, the SQL that fetches it, and the columns that its value comes
   * from.
   */
  public record Read(String name, String type, String select, Set<String> inputs) {}

  public TableStamp stamp() {
    long newest =
        catalog.values().stream()
            .flatMap(row -> row.list("labels").stream())
            .mapToLong(TableFacts::oidOf)
            .max()
            .orElse(0);
    return new TableStamp(
        oid,
        contextDigest(),
        newest,
        columns.stream()
            .map(column -> new TableStamp.Column(column.name, column.type, digest(column, newest)))
            .toList());
  }

  /** What may have changed rows since that stamp, with no trace in them. A new column has not. */
  public Optional<String> change(TableStamp earlier) {
    if (oid != earlier.oid()) {
      return Optional.of("another table has taken its name");
    } else if (!earlier.context().startsWith(contextDigest())) {
      return Optional.of("its where, its masks, its excluded partitions or a setting has changed");
    }
    return earlier.columns().stream()
        .filter(
            old ->
                columns.stream()
                    .anyMatch(
                        now ->
                            now.name.equals(old.name())
                                && !digest(now, earlier.newestLabel()).equals(old.digest())))
        .findFirst()
        .map(
            old ->
                "column \"%s\" was replaced, or its type or an enum's label has changed"
                    .formatted(old.name()));
  }

  /**
   * The masks come last, so that a verification without them can tell whether all else is the same.
   */
  private String contextDigest() {
    return digest(context) + (masks.isEmpty() ? "" : digest(masks));
  }

  private String digest(Read column, long newestLabel) {
    List<Object> facts = new ArrayList<>(List.of(column.type, column.select));
    for (String input : new TreeSet<>(column.inputs)) {
      Optional.ofNullable(catalog.get(input))
          .ifPresent(
              row ->
                  facts.add(
                      List.of(
                          row.text("definition"),
                          row.list("labels").stream()
                              .filter(label -> oidOf(label) <= newestLabel)
                              .toList())));
    }
    return digest(facts);
  }

  private static long oidOf(String label) {
    return Long.parseLong(StringUtils.substringBefore(label, " "));
  }

  private static String digest(List<Object> facts) {
    return DigestUtils.sha256Hex(Json.write(facts)).substring(0, 16);
  }
}
