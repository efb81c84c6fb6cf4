package dev.eachbatch.internal.copy.selection;

import static java.util.Objects.requireNonNull;
import static java.util.stream.Collectors.groupingBy;
import static java.util.stream.Collectors.toSet;

import dev.eachbatch.internal.copy.selection.ChoiceMemory.RememberedTable;
import dev.eachbatch.internal.copy.selection.StoredChoices.CopyKind;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import java.util.Collections;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.LongPredicate;
import java.util.stream.Stream;
import org.apache.commons.collections4.MapUtils;

/**
 * Finds how a run would show what a copy has hidden, or erase what it holds. It compares what the
 * choices resolve to, and not their words. Names are followed by applying the copy's choices to
 * today's catalog, and renames by the oids that the copy remembers.
 */
final class Differences {
  private static final String VERSION_ONE = "an earlier eachbatch has made the copy";

  private final Selection now;
  private final Selection before;
  private final ChoiceMemory memory;
  private final CopyKind kind;
  private final Set<ListedRelation> chosenBefore;
  private final Map<String, RememberedTable> byName = new HashMap<>();
  private final Map<Long, List<RememberedTable>> byOid;
  private final List<RememberedTable> withPartitions;

  /** These are the partitioned tables that the copy's choices exclude, filter or mask. */
  private final List<ListedRelation> hiddenParents;

  /** Why a new table may be a hidden one in spite of its oid, if it may. */
  private final Optional<String> doubt;

  /** Whether one of the copy's choices names something that is gone or has been renamed. */
  private boolean outdated;

  Differences(Selection now, StoredChoices stored, CopyKind kind) {
    this.now = now;
    this.kind = kind;
    memory = stored.memory();
    Options earlier =
        RowOptions.applied(stored.options(), now.options()).without(Option.CUSTOM_SCHEMA);
    boolean same =
        stored.choices().equals(now.choices().stored())
            && stored.options().equals(RowOptions.of(now.options()));
    before =
        same
            ? now
            : new Selection(
                now.catalog(),
                earlier,
                stored.choices(),
                List.of(stored),
                error -> outdated = true);
    outdated |= before.stale();
    chosenBefore = new LinkedHashSet<>(before.tables());
    memory.tables().forEach(table -> byName.put(table.name(), table));
    byOid = memory.tables().stream().collect(groupingBy(RememberedTable::oid));
    withPartitions =
        memory.tables().stream().filter(table -> !table.partitions().isEmpty()).toList();
    hiddenParents =
        now.catalog().relations().stream()
            .filter(ListedRelation::partitioned)
            .filter(this::wasHidden)
            .toList();
    doubt =
        stored.choices().hideAnything() && !memory.tables().isEmpty() ? doubt() : Optional.empty();
  }

  /** Returns a sentence for each difference, mapped to the table that it is about. */
  Map<String, String> all() {
    Map<String, String> all = new LinkedHashMap<>();
    for (ListedRelation table : now.tables()) {
      check(table).sentences().forEach(sentence -> all.put(sentence, table.sql()));
    }
    Set<String> chosen = now.names();
    for (ListedRelation table : chosenBefore) {
      if (!chosen.contains(table.sql()) && known(table) && kind != CopyKind.EMPTY_FOLDER) {
        all.put(table.sql() + " is in the copy, and is no longer chosen.", table.sql());
      }
    }
    goneAndNoLongerChosen()
        .forEach(
            name -> all.put(name + " is only in the copy now, and is no longer chosen.", name));
    return all;
  }

  private TableDifferences check(ListedRelation table) {
    TableDifferences found = new TableDifferences(now.resolved(table), now.numbers(table), kind);
    if (wasLeftOut(table)) {
      found.add("%s was left out, under this name or another, and would be copied.", table.sql());
      return found;
    }
    checkByName(table, found);
    rememberedAs(table).forEach(earlier -> found.follow(earlier, true));
    rememberedAs(table).forEach(earlier -> checkTakenNames(table, earlier, found));
    checkPartitions(table, found);
    if (!known(table) && found.sentences().isEmpty()) {
      checkNew(table, found);
    }
    return found;
  }

  /** Compares a table with what the copy's choices make of it, and with the copy of its name. */
  private void checkByName(ListedRelation table, TableDifferences found) {
    RememberedTable byChoices = (chosenBefore.contains(table) ? before : now).resolved(table);
    found.compareColumns(byChoices, "");
    RememberedTable namesake = byName.get(table.sql());
    if (namesake != null && !namesake.ofVersionOne()) {
      found.follow(namesake, true);
      return;
    }
    found.compareRows(byChoices, namesake != null, "");
    if (namesake != null && (outdated || !byChoices.hidden().isEmpty())) {
      found.compareNames(namesake, VERSION_ONE);
    }
  }

  /** A hidden column that takes another's name would be read by each mask that uses that name. */
  private void checkTakenNames(
      ListedRelation table, RememberedTable earlier, TableDifferences found) {
    Map<Long, String> names = MapUtils.invertMap(now.numbers(table));
    for (ChoiceMemory.HiddenColumn hidden : earlier.hidden()) {
      String name = names.getOrDefault(hidden.number(), hidden.name());
      if (!name.equals(hidden.name()) && earlier.columns().contains(name)) {
        now.masksNaming(table, name)
            .forEach(
                column ->
                    found.add(
                        "The mask of \"%s\" of %s reads \"%s\", which is now the name of the hidden column \"%s\".",
                        column, table.sql(), name, hidden.name()));
      }
    }
  }

  /** Rows move from one table to another by ATTACH and DETACH, and keep what hid them. */
  private void checkPartitions(ListedRelation table, TableDifferences found) {
    Set<Long> omittedBefore = before.chooser().omitted(table);
    LongPredicate wasExcluded =
        oid -> omittedBefore.contains(oid) || OidRanges.contain(memory.excluded(), oid);
    for (ListedRelation part :
        Stream.concat(Stream.of(table), now.chooser().partitions(table)).toList()) {
      if (wasExcluded.test(part.oid())) {
        found.add("Partition %s of %s was excluded, and would be copied.", part.sql(), table.sql());
      }
      Stream<RememberedTable> formerParents =
          withPartitions.stream().filter(each -> OidRanges.contain(each.partitions(), part.oid()));
      Stream.concat(rememberedAs(part).stream(), formerParents)
          .filter(earlier -> earlier.oid() != table.oid())
          .forEach(earlier -> found.follow(earlier, false));
    }
    for (long oid : now.chooser().omitted(table)) {
      if (known(table) && chosenBefore.contains(table) && !wasExcluded.test(oid)) {
        String partition = requireNonNull(now.chooser().all().get(oid)).sql();
        found.add(
            "Partition %s of %s is in the copy, and would be excluded.", partition, table.sql());
      }
    }
  }

  /**
   * Checks a table that the copy has never seen. DETACH leaves no trace in the catalog, so a
   * partition that was both created and detached since the last run is known only by its columns.
   */
  private void checkNew(ListedRelation table, TableDifferences found) {
    Set<String> columns = now.numbers(table).keySet();
    for (ListedRelation parent : hiddenParents) {
      if (!table.parents().isEmpty() || parent.equals(table) || !hasOrHad(parent, columns)) {
        continue;
      }
      if (before.chooser().excluded(parent)) {
        found.add(
            "%s is new, and may be a detached partition of %s, which is excluded.",
            table.sql(), parent.sql());
      } else {
        String origin = " in " + parent.sql() + ", of which it may be a detached partition";
        found.compareColumns(before.resolved(parent), origin);
        found.compareRows(before.resolved(parent), false, origin);
      }
    }
    if (doubt.isPresent() && !now.resolved(table).hides()) {
      found.add(
          "%s is new, and may have been hidden under another name, since %s.",
          table.sql(), doubt.get());
    }
  }

  private boolean hasOrHad(ListedRelation table, Set<String> columns) {
    return before.numbers(table).keySet().equals(columns)
        || rememberedAs(table).stream()
            .anyMatch(then -> Set.copyOf(then.columns()).equals(columns));
  }

  /** An export removes a table that was dropped, but not if the patterns have dropped it too. */
  private List<String> goneAndNoLongerChosen() {
    Map<Long, ListedRelation> present = now.chooser().all();
    boolean samePatterns =
        before.choices().include().equals(now.choices().include())
            && before.choices().exclude().equals(now.choices().exclude());
    if (samePatterns || kind != CopyKind.FOLDER || present.isEmpty()) {
      return List.of();
    }
    Set<String> names = present.values().stream().map(ListedRelation::sql).collect(toSet());
    String database = present.values().iterator().next().database();
    return memory.tables().stream()
        .filter(table -> !present.containsKey(table.oid()) && !names.contains(table.name()))
        .map(RememberedTable::name)
        .filter(name -> !TableChooser.wouldTake(now.choices(), database, name))
        .toList();
  }

  private Optional<String> doubt() {
    if (memory.ofVersionOne()) {
      return Optional.of(VERSION_ONE);
    } else if (outdated) {
      return Optional.of("something that the copy's choices name is gone");
    }
    // If no copied table is left, then what was hidden may have got new oids with them.
    Set<Long> oids = now.chooser().all().keySet();
    boolean replaced =
        Collections.disjoint(byOid.keySet(), oids)
            && (memory.tables().stream().anyMatch(RememberedTable::hides)
                || oids.stream().noneMatch(oid -> OidRanges.contain(memory.excluded(), oid)));
    return replaced ? Optional.of("the tables were restored or replaced") : Optional.empty();
  }

  private boolean wasLeftOut(ListedRelation table) {
    return OidRanges.contain(memory.excluded(), table.oid())
        || OidRanges.contain(memory.leftOut(), table.oid())
        || (!known(table) && !chosenBefore.contains(table));
  }

  private boolean wasHidden(ListedRelation table) {
    return before.chooser().excluded(table)
        || (chosenBefore.contains(table) && before.resolved(table).hides());
  }

  /** Returns whether the copy has a table of this name or of this oid. */
  private boolean known(ListedRelation table) {
    return byName.containsKey(table.sql()) || byOid.containsKey(table.oid());
  }

  private List<RememberedTable> rememberedAs(ListedRelation table) {
    return byOid.getOrDefault(table.oid(), List.of());
  }
}
