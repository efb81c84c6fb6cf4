package dev.eachbatch.internal.copy.selection;

import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.selection.ChoiceMemory.RememberedTable;
import dev.eachbatch.internal.options.Option;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * The choices that a copy was made with, against which a later run or a verification is checked.
 *
 * @param choices the user's, with a digest in place of each mask
 * @param options the {@link RowOptions}
 */
public record StoredChoices(Choices choices, Map<String, String> options, ChoiceMemory memory) {
  /** The kind of copy decides what a run could erase. */
  public enum CopyKind {
    /** An export removes the tables that it no longer has. */
    FOLDER,
    /** An export whose first run has failed holds nothing yet. */
    EMPTY_FOLDER,
    /** A sync drops no table. */
    NAMESPACE
  }

  /**
   * Refuses a run that would show what a copy hides or erase what it holds, unless it has the
   * option replaceChoices.
   *
   * @param stored empty for a new copy. The tables of a namespace may have several.
   * @return a note on each difference that replaceChoices has let through
   */
  public static List<String> check(
      Selection now, Collection<StoredChoices> stored, CopyKind kind, String copy) {
    Map<String, String> found = new LinkedHashMap<>();
    stored.forEach(each -> found.putAll(new Differences(now, each, kind).all()));
    if (!now.options().get(Option.REPLACE_CHOICES)) {
      refuseAny(
          found,
          "This run would show what %s hides, or erase what it holds:\n- %s\nUse the same patterns, conditions, masks and dropped columns as last time, and hide whatever a migration has exposed. If you mean this, run it once with replaceChoices=true, or --replace-choices."
              .formatted(copy, String.join("\n- ", found.keySet())));
    }
    Map<String, String> generated = new LinkedHashMap<>();
    for (ListedRelation table : now.tables()) {
      now.revealing(table).forEach(sentence -> generated.put(sentence, table.sql()));
    }
    refuseAny(generated, String.join("\n", generated.keySet()));
    return found.keySet().stream().map(sentence -> "By replaceChoices: " + sentence).toList();
  }

  /**
   * Rewrites the choices in the JSON of a version 1 manifest or sync state, which had the SQL of
   * its masks and remembered nothing.
   *
   * @param tables the tables of that copy
   */
  public static void upgrade(ObjectNode json, List<RememberedTable> tables) {
    if (json.at("/choices/mask") instanceof ObjectNode masks) {
      masks
          .fieldNames()
          .forEachRemaining(column -> masks.put(column, MaskDigest.of(masks.get(column).asText())));
    }
    json.putPOJO("memory", ChoiceMemory.NONE.with(tables));
  }

  public StoredChoices with(ChoiceMemory other) {
    return new StoredChoices(choices, options, other);
  }

  /**
   * Whether a column that the choices know by this name was hidden in this way. Version 1 tells
   * only of its masks' SQL.
   */
  boolean hides(ChoiceMemory.HiddenColumn column) {
    return memory.ofVersionOne()
        ? choices.mask().containsValue(column.mask())
        : memory.tables().stream()
            .flatMap(table -> table.hidden().stream())
            .anyMatch(
                earlier ->
                    earlier.chosenAs().equals(column.chosenAs())
                        && earlier.mask().equals(column.mask()));
  }

  private static void refuseAny(Map<String, String> tableBySentence, String message) {
    if (!tableBySentence.isEmpty()) {
      throw Errors.about(
          tableBySentence.values().iterator().next(), new EachBatchException(message));
    }
  }
}
