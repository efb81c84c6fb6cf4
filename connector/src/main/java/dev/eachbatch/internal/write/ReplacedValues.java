package dev.eachbatch.internal.write;

import dev.eachbatch.internal.model.Column;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.Session;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;

/**
 * Keeps a write from replacing a stored value, such as an infinity, by what a read has made of it.
 * It serves every write that replaces all rows, whether the table stays or a new one takes its
 * name.
 */
record ReplacedValues(Table old) {
  /** Empty unless the write replaces rows, and may be sending a lookalike. */
  static Optional<ReplacedValues> of(
      Session session, WriteTarget target, List<WrittenColumn> columns) {
    if (!target.mode().replacesRows()
        || columns.stream().noneMatch(column -> column.lookalikes().mayReplace())) {
      return Optional.empty();
    } else if (target.mode() instanceof WriteMode.Create create) {
      return create
          .table()
          .replaced(session)
          .map(
              name ->
                  new ReplacedValues(
                      ResolvedTable.load(
                              session.beside(target.options().with(Option.DBTABLE, name)))
                          .table()));
    }
    return Optional.of(new ReplacedValues(target.table()));
  }

  /**
   * Returns the statements that fail if the staged rows may hold a lookalike of an old value. A
   * column that the old table lacks may have been renamed, so it is compared with each column that
   * the write leaves out.
   *
   * @param anyStandIn whether a staged row has a stand-in in any column, which one scan can tell
   */
  List<String> checks(IncomingSql incoming, boolean anyStandIn) {
    List<String> names = incoming.columns().stream().map(WrittenColumn::name).toList();
    List<Column> leftOut =
        old.columns().stream().filter(column -> !names.contains(column.name())).toList();
    List<String> checks = new ArrayList<>();
    for (int i = 0; i < names.size(); i++) {
      Lookalikes all = incoming.columns().get(i).lookalikes();
      Lookalikes sent = anyStandIn ? all : all.withoutStandIns();
      for (Column stored : old.column(names.get(i)).map(List::of).orElse(leftOut)) {
        checks.addAll(
            sent.replacementChecks(
                stored, Overwrite.ownRows(old), incoming.value(i), incoming.from()));
      }
    }
    return checks;
  }
}
