package dev.eachbatch.internal.copy.selection;

import static java.util.stream.Collectors.joining;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Session;
import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/**
 * The choices that a copy was made with, against which a later run or a verification is checked.
 *
 * @param choices with a digest for each mask
 * @param options those that decide rows and values
 */
public record StoredChoices(Choices choices, Map<String, String> options, Memory memory) {
  /** What a run writes to, which decides what it could erase. */
  public enum Target {
    /** An export, which loses the tables that are gone. */
    FOLDER,
    /** An export whose first run has failed. */
    EMPTY_FOLDER,
    /** A sync, which drops no table. */
    NAMESPACE
  }

  /**
   * Refuses a run that would show what a copy hides or erase what it holds, unless it has
   * replaceChoices. Returns a note on each difference that the option has let through.
   *
   * @param stored empty for a new copy. The tables of a namespace may have several.
   */
  public static List<String> check(
      Selection now, Collection<StoredChoices> stored, Target target, String copy) {
    Map<String, String> found = new LinkedHashMap<>();
    stored.forEach(
        each ->
            found.putAll(
                new Differences(now, each.choices, each.options, each.memory, target).all()));
    boolean replacing = now.session().options().get(Option.REPLACE_CHOICES);
    if (!found.isEmpty() && !replacing) {
      throw Errors.about(
          found.values().iterator().next(),
          Errors.configuration(
              "This run would show what %s hides, or erase what it holds:\n%s\nGive the copy's choices, and hide each table or column that a migration has brought out. If you mean this, run it once with replaceChoices=true, or --replace-choices.",
              copy,
              found.keySet().stream().map(sentence -> "- " + sentence).collect(joining("\n"))));
    }
    Map<String, String> generated = new LinkedHashMap<>();
    now.tables()
        .forEach(
            table ->
                now.revealing(table).forEach(sentence -> generated.put(sentence, table.sql())));
    if (!generated.isEmpty()) {
      throw Errors.about(
          generated.values().iterator().next(),
          Errors.configuration("%s", String.join("\n", generated.keySet())));
    }
    return found.keySet().stream().map(sentence -> "By replaceChoices: " + sentence).toList();
  }

  /**
   * Refuses a mask that was given to a verification, and that no table of the copy was made with.
   */
  public static void requireMasks(Choices given, Collection<StoredChoices> stored, String copy) {
    given
        .mask()
        .forEach(
            (column, sql) ->
                Errors.refuse(
                    stored.stream()
                        .noneMatch(each -> each.choices.mask().containsValue(MaskDigest.of(sql))),
                    "%s was not made with this mask of %s. Give the copy's mask, or none to compare the other columns.",
                    copy,
                    column));
  }

  /**
   * What a verification reads. A mask that it was not given stays a digest, and its column is not
   * compared.
   */
  public Selection toVerify(Session session, Choices given) {
    return select(
        session,
        RowOptions.applied(options, session.options()),
        choices.knowing(given.mask().values()));
  }

  /**
   * Whether the choices that a verification was given, if any, take and hide the same rows and
   * columns.
   */
  public boolean agreeWith(Session session, Choices given) {
    return takesTheSame(session, given) && hasMasks(session, given);
  }

  private boolean hasMasks(Session session, Choices given) {
    if (choices.mask().entrySet().containsAll(given.stored().mask().entrySet())) {
      return true;
    }
    Options own = RowOptions.applied(options, session.options());
    Selection made = select(session, own, choices);
    Selection asked =
        select(
            session,
            own,
            new Choices(
                choices.include(),
                choices.exclude(),
                choices.where(),
                choices.dropColumns(),
                given.mask()));
    return asked.tables().stream()
        .allMatch(table -> made.memory(table).hidden().containsAll(asked.memory(table).hidden()));
  }

  private boolean takesTheSame(Session session, Choices given) {
    Choices mixed =
        new Choices(
            given.include().isEmpty() ? choices.include() : given.include(),
            given.exclude().isEmpty() ? choices.exclude() : given.exclude(),
            given.where().isEmpty() ? choices.where() : given.where(),
            given.dropColumns().isEmpty() ? choices.dropColumns() : given.dropColumns(),
            choices.mask());
    Options own = RowOptions.applied(options, session.options());
    Options theirs =
        session.options().text(Option.WHERE).map(sql -> own.with(Option.WHERE, sql)).orElse(own);
    return (mixed.equals(choices) && RowOptions.of(theirs).equals(options))
        || select(session, theirs, mixed)
            .memory()
            .tables()
            .equals(select(session, own, choices).memory().tables());
  }

  /** The error for a verification with which no stored choices agree. */
  public static EachBatchException disagreement(String copy) {
    return Errors.configuration(
        "%s was made with other tables, conditions, masks or dropped columns than verify was given. Give the copy's choices, or only its masks.",
        copy);
  }

  private static Selection select(Session session, Options options, Choices choices) {
    return new Selection(
        session.beside(options).under(session.snapshotId()), choices, unmatched -> {});
  }
}
