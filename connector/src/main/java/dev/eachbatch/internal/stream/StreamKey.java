package dev.eachbatch.internal.stream;

import dev.eachbatch.EachBatchException;
import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.model.Key;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.KeyPredicate;
import dev.eachbatch.internal.model.Op;
import dev.eachbatch.internal.model.Range;
import dev.eachbatch.internal.model.RangeEnd;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.connection.PostgresException;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.connection.Sessions;
import dev.eachbatch.internal.postgres.connection.TextRow;
import dev.eachbatch.internal.postgres.sql.IndexSql;
import dev.eachbatch.internal.postgres.sql.TransactionSql;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import org.apache.commons.collections4.ListUtils;

/** Checks that a target can be streamed, and finds where its stream starts. */
public final class StreamKey {
  private StreamKey() {}

  /** Describes a table, and refuses at once all that would keep it from being streamed. */
  public static ResolvedTable load(Options options) {
    try (Session session = Sessions.of(options).open("catalog").firstContact()) {
      ResolvedTable target = ResolvedTable.load(session);
      refuseNulls(session, target, of(target));
      return target;
    } catch (EachBatchException e) {
      String alone =
          " A stream on a timestamp can also have that column alone as its key, with an index on just that. It must hold no NULL.";
      throw String.valueOf(e.getMessage()).startsWith("No index of ")
          ? Errors.reworded(e, e.getMessage() + alone)
          : e;
    }
  }

  /** A timestamp may be declared nullable, as long as no row that is wanted has NULL in it. */
  static void refuseNulls(Session session, ResolvedTable target, Key key) {
    KeyColumn first = key.first();
    Key nulls =
        new Key(key.columns(), false, key.pinned(), List.of(KeyPredicate.of(first, Op.IS_NULL)));
    if (first.nullable()
        && new MergedIndex(session, target, target.source(), nulls)
            .first(Range.Keys.ALL)
            .isPresent()) {
      throw Errors.data(
          "The stream of %s would skip rows: some have NULL in %2$s, which has no place in time. Give those a value, or leave them out with indexWhere=\"%2$s IS NOT NULL\".",
          target.table().name(), IndexSql.column(first.name()));
    }
  }

  /** The key, unless the stream could lose rows by it. */
  public static Key of(ResolvedTable target) {
    Options options = target.options();
    refuse(
        options.asksForSnapshot(),
        "snapshot or snapshotId: it reads on through time, and a snapshot is one moment");
    refuse(
        options.get(Option.DISTINCT_KEYS),
        "distinctKeys: it cannot tell a new value below its checkpoint from an old one");
    refuse(
        options.get(Option.STRATEGY).equals("pages"), "strategy=pages: new rows land on any page");
    Table table = target.table();
    refuse(
        !table.stored(),
        table.name()
            + ": only a table's catalog can prove a key unique. Stream the table, with where or batchQuery");
    Key key = target.requireKey("A stream");
    String subject = "the key (%s) of %s: ".formatted(key, table.name());
    refuse(
        key.columns().stream().anyMatch(KeyColumn::descending),
        subject
            + "it is descending, so new rows would fall behind the checkpoint. Give an ascending key");
    // The stream waits until the clock has left a timestamp behind, so no new row can tie with it.
    boolean timed =
        options.has(Option.KEY)
            && !key.first().expression()
            && key.first().type().is("timestamp", "timestamptz");
    List<String> needs = new ArrayList<>();
    if (key.columns().stream().skip(timed ? 1 : 0).anyMatch(KeyColumn::nullable)) {
      needs.add("it can be NULL, which has no place in time. Give a key of NOT NULL columns");
    }
    if (!key.unique() && !timed) {
      List<String> whole =
          ListUtils.union(
                  IndexSql.items(key), table.primaryKey().stream().map(IndexSql::column).toList())
              .stream()
              .distinct()
              .toList();
      needs.add(
          "it is not unique, so a new row could tie with the checkpoint. Add the primary key's columns to key"
              + (table.primaryKey().isEmpty()
                  ? ""
                  : ", and run: " + IndexSql.create(table, whole)));
    }
    refuse(!needs.isEmpty(), subject + String.join(". Also, ", needs));
    refuse(target.server().standby() && needsPrimary(target), TransactionSql.STANDBY);
    return key;
  }

  /** Whether only the open transactions of a primary say how far the stream may read. */
  public static boolean needsPrimary(ResolvedTable target) {
    return !target.options().has(Option.SETTLE_TIME);
  }

  static void refuseSubscriber(ResolvedTable target, boolean subscribed) {
    refuse(
        subscribed && needsPrimary(target),
        "a logical subscriber without settleTime: it cannot see the publisher's open transactions. Set settleTime above the longest writing transaction plus the replication lag");
  }

  static void refuseSequence(ResolvedTable target, TextRow sequence) {
    String subject =
        "the sequence %s of %s".formatted(sequence.text("name"), target.table().name());
    refuse(
        sequence.number("seqincrement") < 0,
        subject
            + ": it counts down, so new rows would fall behind the checkpoint. Give another key");
    refuse(
        sequence.number("seqcache") > 1 && needsPrimary(target),
        subject
            + " without settleTime: it has CACHE above 1, so a connection may insert a low key at any later time. Give it CACHE 1, or set settleTime above the life of the connections that write");
  }

  /** Where startAfter points. For several columns it is a list: {@code '2030-01-01', 7}. */
  public static RangeEnd start(Session session, ResolvedTable target, Key key) {
    Optional<String> given = target.options().find(Option.START_AFTER);
    if (given.isEmpty()) {
      return RangeEnd.OPEN;
    }
    String subject = "Option startAfter is \"%s\"".formatted(given.get());
    int columns = key.columns().size();
    try {
      List<String> values =
          columns == 1
              ? List.of(given.get())
              : SqlText.split(given.get().replaceAll("(?s)^[(\\[](.*)[)\\]]$", "$1"), ",").stream()
                  .map(StreamKey::unquote)
                  .toList();
      if (values.size() != columns) {
        throw new IllegalArgumentException(
            "give a value for each column of the key (%s), with commas between".formatted(key));
      }
      return session
          .rows(target.walkSettings(), StreamSql.normalize(key, values))
          .get(0)
          .boundary(columns)
          .past();
    } catch (IllegalArgumentException e) {
      throw Errors.configuration("%s: %s.", subject, e.getMessage());
    } catch (PostgresException failure) {
      throw failure.whileChecking(subject);
    }
  }

  private static String unquote(String value) {
    String quote = value.startsWith("\"") ? "\"" : "'";
    return value.startsWith(quote) && value.endsWith(quote)
        ? value.substring(1, value.length() - 1).replace(quote + quote, quote)
        : value;
  }

  private static void refuse(boolean wrong, String what) {
    Errors.refuse(wrong, "A stream cannot use %s.", what);
  }
}
