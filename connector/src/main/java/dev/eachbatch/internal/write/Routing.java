package dev.eachbatch.internal.write;

import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.Settings;
import java.io.Serializable;
import java.util.List;

/** How a task groups its rows into batches, so that no transaction locks many partitions. */
sealed interface Routing extends Serializable permits Routing.Whole, KeyRouting, SearchRouting {
  /**
   * A row that is to be written in one group of partitions.
   *
   * @param expected how many stored rows a search has found there with its key; 0 without a search
   */
  record Visit(PendingRow row, int group, long expected) {}

  /** Routes the first of these rows, at least one. */
  List<Visit> route(Session session, Settings settings, List<PendingRow> rows);

  /** Returns the scope of a batch, whose visits are all to one group. */
  Scope scope(List<Visit> batch);

  /** Returns the most locks that one batch takes. */
  long locks();

  /** Returns the most rows that one batch may have. */
  int mostRows();

  /** Every batch works on the whole table. */
  record Whole(Scope all, long locks) implements Routing {
    @Override
    public List<Visit> route(Session session, Settings settings, List<PendingRow> rows) {
      return rows.stream().map(row -> new Visit(row, 0, 0)).toList();
    }

    @Override
    public Scope scope(List<Visit> batch) {
      return all;
    }

    @Override
    public int mostRows() {
      return Integer.MAX_VALUE;
    }
  }
}
