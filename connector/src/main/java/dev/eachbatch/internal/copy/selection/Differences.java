package dev.eachbatch.internal.copy.selection;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.joining;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Session;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.Stream;

/**
 * Finds how a run would show what a copy has hidden, or erase what it holds. It compares what the
 * choices come to, and not their words: by name, through the earlier choices applied to today's
 * catalog; and by identity, through what the copy remembers.
 */
final class Differences {
  private final Selection now;
  private final Selection before;
  private final Memory memory;
  private final StoredChoices.Target target;
  private final boolean samePatterns;
  private final Map<Long, Listed> chosenBefore = new LinkedHashMap<>();
  private final Map<String, Memory.Table> byName = new HashMap<>();
  private final Map<Long, List<Memory.Table>> byOid;
  private final List<Memory.Table> partitioned;
  private final List<Listed> parents;
  private final Set<String> found = new LinkedHashSet<>();

  /** Whether an earlier choice names something that is gone, or has another name. */
  private boolean outdated;

  /** Why the identity of a new table does not tell whether it was hidden, if it does not. */
  private final Optional<String> doubt;

  /** The choices and the options are those that the copy has stored. */
  Differences(
      Selection now,
      Choices choices,
      Map<String, String> options,
      Memory memory,
      StoredChoices.Target target) {
    this.target = target;
    this.now = now;
    this.samePatterns =
        choices.include().equals(now.choices().include())
            && choices.exclude().equals(now.choices().exclude());
    this.memory = memory;
    Session session = now.session();
    Options earlier = RowOptions.applied(options, session.options()).without(Option.CUSTOM_SCHEMA);
    before =
        choices.equals(now.choices().stored()) && options.equals(RowOptions.of(session.options()))
            ? now
            : new Selection(
                session.beside(earlier).under(session.snapshotId()),
                choices,
                error -> outdated = true);
    before.tables().forEach(table -> chosenBefore.put(table.oid(), table));
    memory.tables().forEach(table -> byName.put(table.name(), table));
    byOid = memory.tables().stream().collect(groupingBy(Memory.Table::oid));
    partitioned = memory.tables().stream().filter(table -> !table.partitions().isEmpty()).toList();
    parents =
        before.chooser().all().values().stream()
            .filter(Listed::partitioned)
            .filter(
                table ->
                    before.chooser().excluded(table)
                        || (chosenBefore.containsKey(table.oid()) && before.memory(table).hides()))
            .toList();
    boolean hides =
        !choices.exclude().isEmpty()
            || !choices.where().isEmpty()
            || !choices.dropColumns().isEmpty()
            || !choices.mask().isEmpty();
    doubt =
        Optional.ofNullable(
            !hides || memory.tables().isEmpty()
                ? null
                : memory.ofVersionOne()
                    ? "an earlier eachbatch has made the copy"
                    : outdated
                        ? "something that the copy's choices name is gone"
                        : hiddenWasReplaced() ? "the tables were restored or replaced" : null);
  }

  /** Whether no copied table is left, and something hidden may have gone with them. */
  private boolean hiddenWasReplaced() {
    Set<Long> oids = now.chooser().all().keySet();
    return Collections.disjoint(byOid.keySet(), oids)
        && (memory.tables().stream().anyMatch(Memory.Table::hides)
            || oids.stream().noneMatch(oid -> OidRanges.contain(memory.excluded(), oid)));
  }

  /** A sentence for each, and the table that it is about. */
  Map<String, String> all() {
    Map<String, String> all = new LinkedHashMap<>();
    Set<Long> chosen = now.tables().stream().map(Listed::oid).collect(toSet());
    for (Listed table : now.tables()) {
      check(table);
      found.forEach(sentence -> all.put(sentence, table.sql()));
      found.clear();
    }
    chosenBefore.values().stream()
        .filter(
            table ->
                !chosen.contains(table.oid())
                    && known(table)
                    && target != StoredChoices.Target.EMPTY_FOLDER)
        .forEach(
            table ->
                all.put(table.sql() + " is in the copy, and is no longer chosen.", table.sql()));
    goneAndNoLongerChosen()
        .forEach(
            name -> all.put(name + " is only in the copy now, and is no longer chosen.", name));
    return all;
  }

  /**
   * An export follows the database where a table is dropped, but not where the patterns drop it
   * too.
   */
  private List<String> goneAndNoLongerChosen() {
    Map<Long, Listed> present = now.chooser().all();
    if (samePatterns || target != StoredChoices.Target.FOLDER || present.isEmpty()) {
      return List.of();
    }
    Set<String> names = present.values().stream().map(Listed::sql).collect(toSet());
    String database = present.values().iterator().next().database();
    return memory.tables().stream()
        .filter(table -> !present.containsKey(table.oid()) && !names.contains(table.name()))
        .map(Memory.Table::name)
        .filter(name -> !TableChooser.wouldTake(now.choices(), database, name))
        .toList();
  }

  private boolean known(Listed table) {
    return byName.containsKey(table.sql()) || byOid.containsKey(table.oid());
  }

  private void check(Listed table) {
    Memory.Table wanted = now.memory(table);
    if (OidRanges.contain(memory.excluded(), table.oid())
        || OidRanges.contain(memory.leftOut(), table.oid())
        || (!known(table) && !chosenBefore.containsKey(table.oid()))) {
      found.add(table.sql() + " was left out, under this name or another, and would be copied.");
      return;
    }
    Memory.Table byChoices = chosenBefore.containsKey(table.oid()) ? before.memory(table) : wanted;
    compareColumns(byChoices, table, wanted, "");
    Memory.Table namesake = byName.get(table.sql());
    if (namesake == null || namesake.oid() == 0) {
      compareRows(byChoices, wanted, namesake != null, "");
    }
    if (namesake != null && namesake.oid() == 0) {
      if (outdated || !byChoices.hidden().isEmpty()) {
        compareNames(namesake, table, wanted, "an earlier eachbatch has made the copy");
      }
    } else if (namesake != null) {
      follow(namesake, table, wanted, true);
    }
    byOid.getOrDefault(table.oid(), List.of()).forEach(same -> follow(same, table, wanted, true));
    checkPartitions(table, wanted);
    if (!known(table) && found.isEmpty()) {
      checkNew(table, wanted);
    }
  }

  /** Rows move from one table to another by ATTACH and DETACH, and keep what hid them. */
  private void checkPartitions(Listed table, Memory.Table wanted) {
    for (Listed part : Stream.concat(Stream.of(table), now.chooser().partitions(table)).toList()) {
      if (OidRanges.contain(memory.excluded(), part.oid())
          || before.chooser().omitted(table).contains(part.oid())) {
        found.add(
            "Partition %s of %s was excluded, and would be copied."
                .formatted(part.sql(), table.sql()));
      }
      Stream.concat(
              byOid.getOrDefault(part.oid(), List.of()).stream(),
              partitioned.stream().filter(each -> OidRanges.contain(each.partitions(), part.oid())))
          .filter(each -> each.oid() != table.oid())
          .forEach(each -> follow(each, table, wanted, false));
    }
    now.chooser().omitted(table).stream()
        .filter(
            oid ->
                known(table)
                    && chosenBefore.containsKey(table.oid())
                    && !before.chooser().omitted(table).contains(oid)
                    && !OidRanges.contain(memory.excluded(), oid))
        .forEach(
            oid ->
                found.add(
                    "Partition %s of %s is in the copy, and would be excluded."
                        .formatted(
                            requireNonNull(now.chooser().all().get(oid)).sql(), table.sql())));
  }

  /**
   * A partition that was both created and detached since the last run is known only by its columns.
   */
  private void checkNew(Listed table, Memory.Table wanted) {
    List<Listed> alike =
        parents.stream()
            .filter(
                parent ->
                    table.parents().isEmpty()
                        && !parent.equals(table)
                        && Stream.concat(
                                Stream.of(before.numbers(parent).keySet()),
                                byOid.getOrDefault(parent.oid(), List.of()).stream()
                                    .map(then -> Set.copyOf(then.columns())))
                            .anyMatch(now.numbers(table).keySet()::equals))
            .toList();
    for (Listed parent : alike) {
      if (before.chooser().excluded(parent)) {
        found.add(
            "%s is new, and may be a detached partition of %s, which is excluded."
                .formatted(table.sql(), parent.sql()));
      } else {
        String origin = ", of which it may be a detached partition";
        compareColumns(before.memory(parent), table, wanted, " in " + parent.sql() + origin);
        compareRows(before.memory(parent), wanted, false, " in " + parent.sql() + origin);
      }
    }
    doubt
        .filter(why -> !wanted.hides())
        .ifPresent(
            why ->
                found.add(
                    "%s is new, and may have been hidden under another name, since %s."
                        .formatted(table.sql(), why)));
  }

  /**
   * Holds a table to what was hidden of one whose name or rows it has. The last argument says
   * whether it is all of that one.
   */
  private void follow(Memory.Table earlier, Listed table, Memory.Table wanted, boolean whole) {
    String origin = earlier.name().equals(table.sql()) ? "" : " in " + earlier.name();
    compareRows(earlier, wanted, whole, origin);
    compareColumns(earlier, table, wanted, origin);
    Map<String, Long> numbers = now.numbers(table);
    if (earlier.oid() != table.oid()) {
      if (!earlier.hidden().isEmpty()) {
        compareNames(
            earlier,
            table,
            wanted,
            whole ? "the table was replaced" : "it has rows of " + earlier.name());
      }
      return;
    }
    earlier.hidden().stream()
        .filter(column -> !numbers.containsValue(column.number()))
        .findFirst()
        .ifPresent(
            gone ->
                refuseNewColumns(
                    earlier,
                    table,
                    wanted,
                    "the hidden column \"" + gone.name() + "\" was dropped"));
    earlier
        .tested()
        .forEach(
            (name, number) -> {
              if (numbers.containsValue(number)
                  && !number.equals(numbers.getOrDefault(name, number))) {
                found.add(
                    "The where of %s tests \"%s\", which is now the name of another column."
                        .formatted(table.sql(), name));
              }
            });
  }

  /** One more condition would erase rows, unless the copy has none of that table yet. */
  private void compareRows(Memory.Table earlier, Memory.Table wanted, boolean held, String origin) {
    Set<List<String>> then = earlier.conditions().stream().map(MaskDigest::words).collect(toSet());
    Set<List<String>> given = wanted.conditions().stream().map(MaskDigest::words).collect(toSet());
    if (held ? !given.equals(then) : !given.containsAll(then)) {
      found.add(
          "%s had %s%s, and would have %s."
              .formatted(wanted.name(), where(earlier), origin, where(wanted)));
    }
    if (earlier.policed() && !wanted.policed()) {
      found.add(
          "%s was under row-level security%s, and would have all its rows."
              .formatted(wanted.name(), origin));
    } else if (held && !earlier.policed() && wanted.policed()) {
      found.add(
          "%s had all its rows, and row-level security now hides some from this role."
              .formatted(wanted.name()));
    } else if (!earlier.viewer().isEmpty()
        && !wanted.viewer().isEmpty()
        && !earlier.viewer().equals(wanted.viewer())) {
      found.add(
          "Which rows %s has depends on the role and its settings, and this run has others."
              .formatted(wanted.name()));
    }
  }

  private static String where(Memory.Table table) {
    return table.conditions().isEmpty()
        ? "no where"
        : table.conditions().stream().collect(joining(") AND (", "the where (", ")"));
  }

  /** A renamed column may have any mask, since the earlier one's SQL has its old name. */
  private void compareColumns(
      Memory.Table earlier, Listed table, Memory.Table wanted, String origin) {
    for (Memory.Column column : earlier.hidden()) {
      now.numbers(table)
          .forEach(
              (name, number) -> {
                boolean renamed = !name.equals(column.name());
                if (renamed && (earlier.oid() != table.oid() || number != column.number())) {
                  return;
                }
                Optional<String> mask = wanted.hidden(name).map(Memory.Column::mask);
                String was =
                    "Column \"%s\" of %s was %s%s%s"
                        .formatted(
                            name,
                            table.sql(),
                            column.mask().isEmpty() ? "dropped" : "masked",
                            renamed ? " as \"" + column.name() + "\"" : "",
                            origin);
                if (mask.isEmpty()) {
                  found.add(was + ", and would be shown.");
                } else if (!renamed
                    && (column.mask().isEmpty() || target != StoredChoices.Target.EMPTY_FOLDER)
                    && !List.of("", MaskDigest.BLANK, column.mask()).contains(mask.get())) {
                  found.add(
                      was
                          + (column.mask().isEmpty()
                              ? ", and would only be masked."
                              : ", and would have another mask."));
                }
              });
    }
  }

  /**
   * Where the columns' numbers say nothing, a hidden one may have taken a new name, or another's.
   */
  private void compareNames(Memory.Table earlier, Listed table, Memory.Table wanted, String why) {
    refuseNewColumns(earlier, table, wanted, why);
    List<String> shown =
        now.numbers(table).keySet().stream().filter(name -> wanted.hidden(name).isEmpty()).toList();
    List<String> then = new ArrayList<>(earlier.columns());
    List<String> order = now.numbers(table).keySet().stream().filter(then::contains).toList();
    then.retainAll(order);
    // Two columns that have swapped names leave a shown one in the place of a hidden one.
    IntStream.range(0, order.size())
        .filter(
            i ->
                earlier.name().equals(table.sql())
                    && shown.contains(order.get(i))
                    && !shown.contains(then.get(i)))
        .forEach(
            i ->
                found.add(
                    "Column \"%s\" of %s is in the place of \"%s\", and may hold what was hidden, since %s."
                        .formatted(order.get(i), table.sql(), then.get(i), why)));
  }

  private void refuseNewColumns(
      Memory.Table earlier, Listed table, Memory.Table wanted, String why) {
    now.numbers(table).keySet().stream()
        .filter(name -> wanted.hidden(name).isEmpty() && !earlier.columns().contains(name))
        .forEach(
            name ->
                found.add(
                    "Column \"%s\" of %s is new, and may hold what was hidden, since %s."
                        .formatted(name, table.sql(), why)));
  }
}
