package dev.eachbatch.internal.copy.selection;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.copy.selection.ChoiceMemory.RememberedTable;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/**
 * The choices that a verification was given. It goes by the copy's own, so these must agree with
 * them, and add only the SQL of the masks.
 */
public record GivenChoices(DatabaseCatalog catalog, Options options, Choices given) {
  /** Refuses these choices if no part of the copy was made with them. */
  public void check(Collection<StoredChoices> stored, String copy) {
    for (Map.Entry<String, String> mask : given.stored().mask().entrySet()) {
      Errors.refuse(
          stored.stream().noneMatch(each -> each.choices().mask().containsValue(mask.getValue())),
          "%s was not made with this mask of %s. Give the copy's mask, or none to compare the other columns.",
          copy,
          mask.getKey());
    }
    Errors.refuse(
        stored.stream().noneMatch(each -> takeTheSame(each) && maskTheSame(each)),
        "%s was made with other tables, conditions, masks or dropped columns than verify was given. Give the copy's choices, or only its masks.",
        copy);
  }

  /** Selects what the verification reads. A mask that it was not given stays a digest. */
  public Selection select(StoredChoices stored) {
    Map<String, String> sqlByDigest = new HashMap<>(Map.of(MaskDigest.BLANK, "NULL"));
    given.mask().values().forEach(sql -> sqlByDigest.put(MaskDigest.of(sql), sql));
    Map<String, String> masks = new TreeMap<>(stored.choices().mask());
    masks.replaceAll((column, digest) -> sqlByDigest.getOrDefault(digest, digest));
    return select(stored, optionsOf(stored), stored.choices().withMasks(masks));
  }

  private Selection select(StoredChoices stored, Options reading, Choices choices) {
    return new Selection(catalog, reading, choices, List.of(stored), unmatched -> {});
  }

  /** Returns whether the given patterns and conditions, if any, take the same rows and columns. */
  private boolean takeTheSame(StoredChoices stored) {
    Choices made = stored.choices();
    Choices mixed =
        new Choices(
            given.include().isEmpty() ? made.include() : given.include(),
            given.exclude().isEmpty() ? made.exclude() : given.exclude(),
            given.where().isEmpty() ? made.where() : given.where(),
            given.dropColumns().isEmpty() ? made.dropColumns() : given.dropColumns(),
            made.mask());
    Options own = optionsOf(stored);
    Options theirs = options.text(Option.WHERE).map(sql -> own.with(Option.WHERE, sql)).orElse(own);
    if (mixed.equals(made) && RowOptions.of(theirs).equals(stored.options())) {
      return true;
    }
    List<RememberedTable> asked = select(stored, theirs, mixed).stored().memory().tables();
    return asked.equals(select(stored, own, made).stored().memory().tables());
  }

  /** Returns whether each given mask is on columns that have that mask in the copy. */
  private boolean maskTheSame(StoredChoices stored) {
    if (stored.choices().mask().entrySet().containsAll(given.stored().mask().entrySet())) {
      return true;
    }
    Selection made = select(stored, optionsOf(stored), stored.choices());
    Selection asked = select(stored, optionsOf(stored), stored.choices().withMasks(given.mask()));
    return asked.tables().stream()
        .allMatch(
            table -> made.resolved(table).hidden().containsAll(asked.resolved(table).hidden()));
  }

  private Options optionsOf(StoredChoices stored) {
    return RowOptions.applied(stored.options(), options);
  }
}
