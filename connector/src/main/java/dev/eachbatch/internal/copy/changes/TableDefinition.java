package dev.eachbatch.internal.copy.changes;

import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.copy.changes.TableFingerprint.ColumnDigest;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import org.apache.commons.codec.digest.DigestUtils;
import org.apache.commons.lang3.StringUtils;

/**
 * Everything besides the rows that gives a table's copy its values. DDL, a setting or other choices
 * change this, and leave each row's xmin as it was.
 *
 * @param doubt why the values may change with no trace at all, if they may
 * @param context a digest of the settings and the conditions, followed by one of the masks
 * @param columns the copied columns, except those that a verification cannot compare
 */
public record TableDefinition(
    long oid, Optional<String> doubt, String context, List<ColumnDefinition> columns) {
  /**
   * One column of the copy.
   *
   * @param select the SQL that fetches it
   * @param inputs the source columns that decide its values, in the order of their names
   */
  record ColumnDefinition(String name, String type, String select, List<Input> inputs) {
    private ColumnDigest digest(long newestLabel) {
      List<Object> facts = new ArrayList<>(List.of(type, select));
      for (Input input : inputs) {
        facts.add(
            List.of(
                input.definition,
                input.labels.stream().filter(label -> oidOf(label) <= newestLabel).toList()));
      }
      return new ColumnDigest(name, type, digestOf(facts));
    }
  }

  /** A source column as {@link FingerprintSql#columns} gives it. A label begins with its oid. */
  record Input(String definition, List<String> labels) {}

  public TableFingerprint fingerprint() {
    long newest =
        columns.stream()
            .flatMap(column -> column.inputs.stream())
            .flatMap(input -> input.labels.stream())
            .mapToLong(TableDefinition::oidOf)
            .max()
            .orElse(0);
    return new TableFingerprint(
        oid, context, newest, columns.stream().map(column -> column.digest(newest)).toList());
  }

  /** Says what may have changed values since a fingerprint. A new column or enum label has not. */
  Optional<String> changeSince(TableFingerprint earlier) {
    if (oid != earlier.oid()) {
      return Optional.of("another table has taken its name");
    } else if (!earlier.context().startsWith(context)) {
      // A verification that lacks the masks has only the first of the two digests.
      return Optional.of("its where, its masks, its excluded partitions or a setting has changed");
    }
    Map<String, ColumnDigest> now = new HashMap<>();
    columns.forEach(column -> now.put(column.name, column.digest(earlier.newestLabel())));
    return earlier.columns().stream()
        .filter(old -> !now.getOrDefault(old.name(), old).digest().equals(old.digest()))
        .findFirst()
        .map(
            old ->
                "column \"%s\" was replaced, or its type or an enum's label has changed"
                    .formatted(old.name()));
  }

  static String digestOf(List<Object> facts) {
    return DigestUtils.sha256Hex(Json.write(facts)).substring(0, 16);
  }

  private static long oidOf(String label) {
    return Long.parseLong(StringUtils.substringBefore(label, " "));
  }
}
