package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.backfill.ledger.LedgerPartition;
import dev.eachbatch.internal.backfill.ledger.StoredDefinition;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Branch;
import dev.eachbatch.internal.model.Index;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Assignments;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.plan.branch.Pruning;
import dev.eachbatch.internal.plan.branch.Subtrees;
import dev.eachbatch.internal.plan.range.Strategy;
import dev.eachbatch.internal.plan.resolve.Advisor;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.plan.walk.WalkSpec;
import dev.eachbatch.internal.postgres.catalog.QueryPlan;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.CatalogSql;
import dev.eachbatch.internal.postgres.sql.ChangeSql;
import dev.eachbatch.internal.postgres.sql.IndexCheck;
import dev.eachbatch.internal.postgres.sql.IndexSql;
import dev.eachbatch.internal.postgres.sql.KeySql;
import dev.eachbatch.internal.postgres.sql.PartitionSql;
import dev.eachbatch.internal.postgres.sql.Settings;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/**
 * A backfill that has been checked against the database.
 *
 * @param settings the settings under which its work runs
 * @param branches the parts in which a table with too many partitions is locked; none if one
 *     statement may lock it all
 * @param kept the only partitions that the conditions leave, if they rule any out
 * @param stableKey present if an update can move a row to another place in the walk
 * @param locks about how many locks a batch takes
 */
public record Definition(
    ResolvedTable target,
    WalkSpec table,
    Work work,
    ChangeSql change,
    Settings settings,
    List<Branch> branches,
    Optional<Branch> kept,
    Optional<StableKey> stableKey,
    long locks,
    List<String> advice) {
  /** Refuses whatever could not happen exactly once, and changes nothing in the database. */
  public static Definition check(Session session, ResolvedTable target, Work work) {
    Options options = target.options();
    refuse(
        options.asksForSnapshot(),
        "use a snapshot: it would change rows by their old values. Remove snapshot and snapshotId");
    boolean pages = target.strategy() == Strategy.PAGES && work instanceof Work.Delete;
    Errors.refuse(
        target.table().kind() == Table.Kind.QUERY,
        "A backfill changes a table, not a query. Name the table in dbtable.");
    refuse(
        options.get(Option.STRATEGY).equals("pages") && !pages,
        "use strategy=pages: an updated row moves to another page, and would be changed again. Remove strategy");
    refuse(
        options.get(Option.DISTINCT_KEYS) || options.has(Option.BATCH_QUERY),
        "use distinctKeys or batchQuery. Put that SQL in statement()");
    refuse(
        options.has(Option.CHANGED_SINCE),
        "use changedSince, which its ledger does not keep. Choose the rows with where");
    refuse(
        target.server().standby(),
        "run on " + options.endpoint() + ", which is a standby. Give the primary's URL");
    WalkSpec table =
        pages
            ? new WalkSpec(
                target.table().name(), target.source(), PageSweep.KEY, target.walkSettings())
            : walk(target);
    Key key = table.key();
    List<KeyColumn> identity =
        Stream.concat(
                Stream.of(key.columns()), target.table().indexes().stream().map(Index::columns))
            .flatMap(columns -> target.table().identity(columns).stream())
            .filter(columns -> !pages)
            .findFirst()
            .orElse(List.of());
    refuse(
        work instanceof Work.Update && !Assignments.isList(work.sql()),
        "have FROM, WHERE or RETURNING in set(). Use where(), a subquery, or statement()");
    refuse(
        work instanceof Work.Statement && !SqlText.names(work.sql()).contains("batch"),
        "run a statement that does not refer to the relation batch: each batch would do all of its work again");

    Optional<StableKey> stable =
        pages
            ? Optional.empty()
            : StableKey.of(
                target.table(),
                key,
                identity,
                () ->
                    session
                        .rows(
                            "SELECT has_any_column_privilege('%d'::oid, 'UPDATE') AS may"
                                .formatted(target.table().oid()))
                        .get(0)
                        .flag("may"));
    // A join on the whole key would pass over a row whose partition columns are updated meanwhile.
    boolean locksFirst =
        target.server().skipsChangedRows() || stable.filter(StableKey::mayLock).isPresent();
    ChangeSql change = new ChangeSql(table.source(), key, identity, locksFirst);
    List<String> advice = new ArrayList<>(pages ? List.of() : target.advice());
    advice.addAll(BackfillZone.advice(target, work));
    Set<String> assigned = work.assigned();
    if (!pages && !target.table().isUnique(key.columns())) {
      advice.add(
          "The key (%s) is not unique, and a value is never split: all its rows are changed in one transaction. A row whose key is updated meanwhile may be changed twice or not at all."
              .formatted(key));
    }
    Settings settings = target.batchSettings();
    boolean updates = work instanceof Work.Update;
    Advisor advisor = new Advisor(session, target.table(), table.source(), advice);
    Pruning pruning;
    Subtrees parts;
    try {
      pruning = Pruning.of(session, table.settings(), target.table(), table.source(), List.of());
      parts = parts(session, target.table(), pruning, work);
      for (String sql :
          work.statements(change.in(parts.typical().or(pruning::branch)), key.unknownRange())) {
        settings = advisor.checkBatch(settings, sql);
        QueryPlan plan = QueryPlan.of(session, settings, sql);
        updates |= plan.updates(table.source().alias());
        advice.addAll(Cascades.advice(session, plan, assigned));
      }
    } catch (PostgresException failure) {
      throw failure.whileChecking(
          "Cannot backfill %s with %s(%s)".formatted(table.name(), work.kind(), work.sql()));
    }
    if (updates) {

      refuseKeyChange(session, target, key, assigned);
      for (String column : assigned) {
        refuse(
            !parts.all().isEmpty() && StableKey.movingColumns(target.table()).contains(column),
            "assign column \"%s\", by which the table is partitioned: a row would move to a partition that is yet to come, and be changed again"
                .formatted(column));
      }
    }
    advice.addAll(
        target.lockAdvice(
            advisor.locks(),
            "set() and delete() take a few at a time, if the role may change the partitions of a hash by name."));
    if (!parts.all().isEmpty()) {
      advice.add(
          "%s has too many partitions to lock at once, so each batch changes only a few of them."
              .formatted(table.name()));
    }
    // A row may move to a partition that is attached later, so a branch with no leaf yet can
    // matter.
    List<Branch> branches =
        parts.branches().stream()
            .filter(branch -> stable.isPresent() || !branch.leaves().isEmpty())
            .toList();
    boolean triggered = work instanceof Work.Update && altersUpdates(session, target.table());
    // A row that is to be read again is looked for by its key, in one branch.
    refuse(
        work instanceof Work.InRounds
            && stable.isPresent()
            && branches.size() > 1
            && !target.table().isUnique(key.columns()),
        "%s rows of a table with so many partitions by the key (%s), which is not unique. Walk the primary key"
            .formatted(work.kind(), key));
    return new Definition(
        target,
        table,
        triggered ? new Work.Update(work.sql(), true) : work,
        change,
        settings,
        branches,
        pruning.branch(),
        stable,
        advisor.locks(),
        advice.stream().distinct().toList());
  }

  /** Whether the table has a trigger that may alter a row as it is updated. */
  public static boolean altersUpdates(Session session, Table table) {
    return !session.rows(CascadeSql.altersUpdates(table.oid())).isEmpty();
  }

  /**
   * Returns the subtrees to lock a few at a time; none if the table is taken whole. A user's code
   * is told only a range of keys, so it always gets the whole table.
   */
  private static Subtrees parts(Session session, Table table, Pruning pruning, Work work) {
    Subtrees none = new Subtrees(List.of());
    if (!pruning.kept().crowded() || work instanceof Work.Code) {
      return none;
    }
    Subtrees parts = pruning.kept().splitToChange(session, table);
    return parts.groups().size() > 1 ? parts : none;
  }

  /** The branch that a partition of the ledger is confined to, with the leaves that it has now. */
  Optional<Branch> branchOf(LedgerPartition partition) {
    return partition
        .branch()
        .map(
            stored ->
                stored.slot().isEmpty()
                    ? new Branch(table.name(), "", stored.condition(), List.of())
                    : stored)
        .map(
            stored ->
                branches.stream()
                    .filter(
                        now ->
                            now.table().equals(stored.table())
                                && now.slot().equals(stored.slot())
                                && now.condition().equals(stored.condition()))
                    .findFirst()
                    .orElse(stored))
        .or(() -> kept);
  }

  /**
   * The parts of the table that a partition of the ledger works in. An empty one is the whole
   * table.
   */
  List<Optional<Branch>> branchesOf(LedgerPartition partition) {
    return stableKey.isPresent() && partition.branch().isEmpty()
        ? reach()
        : List.of(branchOf(partition));
  }

  List<Leaf> leavesOf(LedgerPartition partition) {
    return leavesOf(branchOf(partition));
  }

  /**
   * The leaves of a branch; or all the table's, if there is no branch or its leaves are not known.
   */
  List<Leaf> leavesOf(Optional<Branch> branch) {
    return branch
        .map(Branch::leaves)
        .filter(leaves -> !leaves.isEmpty())
        .orElse(target.table().leaves());
  }

  /**
   * Returns all of the table that may hold a wanted row, in parts that one statement may lock. An
   * empty part is the whole table.
   */
  public List<Optional<Branch>> reach() {
    return branches.isEmpty() ? List.of(kept) : branches.stream().map(Optional::of).toList();
  }

  /**
   * Statements that fail if the key, its index or a column that the work depends on has changed. A
   * unique key's index is the parent's, so one leaf shows that.
   */
  List<String> keyChecks() {
    if (sweep().isPresent()) {
      return List.of();
    }
    IndexCheck index = IndexCheck.of(target.table(), target.options());
    return Stream.of(
            KeySql.unchanged(target.table(), table.key()),
            Subtrees.typical(target.table())
                .map(Branch::leaves)
                .map(index::on)
                .orElse(index)
                .statements(table.key()),
            work instanceof Work.InRounds rounds ? rounds.checks() : List.<String>of())
        .flatMap(List::stream)
        .toList();
  }

  /** Tests whether a branch from the ledger is one that eachbatch could have written there. */
  Predicate<Branch> trustedBranches() {
    Predicate<String> plain = PartitionSql.plain(target.table());
    return branch ->
        plain.test(branch.condition())
            && (branch.slot().isEmpty()
                || branch.table().matches(SqlText.NAME + "\\." + SqlText.NAME));
  }

  StoredDefinition stored() {
    return new StoredDefinition(
        table.name(),
        table.key().toString(),
        work.kind(),
        work.sql(),
        target.options().find(Option.WHERE).orElse(""),
        target.options().find(Option.INDEX_WHERE).orElse(""));
  }

  /** Present if the backfill goes through the table's pages, for want of an index. */
  Optional<PageSweep> sweep() {
    return table.key().equals(PageSweep.KEY)
        ? Optional.of(PageSweep.of(target.table(), leavesOf(kept)))
        : Optional.empty();
  }

  /**
   * Refuses maxFailedRows unless the key is unique: a row that is set aside is found again by its
   * key.
   */
  void requireUniqueKey() {
    Errors.refuse(
        !target.table().isUnique(table.key().columns()),
        "maxFailedRows needs a unique key, by which to find a row again, and (%s) of %s is not one.",
        table.key(),
        table.name());
  }

  /** A key that is not unique may change, as updated_at does, so only the user can vouch for it. */
  private static WalkSpec walk(ResolvedTable target) {
    Table table = target.table();
    Errors.refuse(
        !table.stored(),
        "A backfill cannot change %s, which is not a table of this database. Name the table behind it.",
        table.name());
    Errors.refuse(
        target.key().isEmpty(),
        "A backfill needs a key, unless it only deletes, and %s has no index to walk. Add a primary key; or give a column that never changes as key, and run: %s;",
        table.name(),
        IndexSql.create(table, List.of("<that column>")));
    WalkSpec walk = WalkSpec.of(target, "A backfill");
    Errors.refuse(
        !table.isUnique(walk.key().columns()) && !target.options().has(Option.KEY),
        "A backfill cannot use the key (%s) of %s unasked: it is not unique. If its values never change, give it as the option key. Otherwise add a primary key.",
        walk.key(),
        table.name());
    return walk;
  }

  private static void refuseKeyChange(
      Session session, ResolvedTable target, Key key, Set<String> assigned) {
    Set<String> inputs =
        key.columns().stream()
            .flatMap(KeyColumn::inputs)
            .collect(Collectors.toCollection(HashSet::new));
    for (TextRow generated :
        session.rows(target.walkSettings(), CatalogSql.generated(target.table().oid()))) {
      if (inputs.contains(generated.text("attname"))) {
        inputs.addAll(SqlText.names(generated.text("expression")));
      }
    }
    for (String column : assigned) {
      refuse(
          inputs.contains(column),
          "assign column \"%s\", on which its key (%s) depends: a row would move, and be changed again. Walk another unique key"
              .formatted(column, key));
    }
  }

  private static void refuse(boolean wrong, String what) {
    Errors.refuse(wrong, "A backfill cannot %s.", what);
  }
}
