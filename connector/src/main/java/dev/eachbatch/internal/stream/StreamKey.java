package dev.eachbatch.internal.stream;

import dev.eachbatch.internal.common.Errors;
import dev.eachbatch.internal.jdbc.PostgresException;
import dev.eachbatch.internal.jdbc.Session;
import dev.eachbatch.internal.jdbc.TextRow;
import dev.eachbatch.internal.model.KeyColumn;
import dev.eachbatch.internal.model.Table;
import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.options.SqlText;
import dev.eachbatch.internal.range.Key;
import dev.eachbatch.internal.range.RangeEnd;
import dev.eachbatch.internal.resolve.ResolvedTable;
import dev.eachbatch.internal.sql.StreamSql;
import java.util.List;
import java.util.Optional;

/** Checks that a target can be streamed, and finds where its stream starts. */
public final class StreamKey {
  private StreamKey() {}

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
    refuse(
        key.columns().stream().anyMatch(KeyColumn::nullable),
        subject + "it can be NULL, which has no place in time. Give a key of NOT NULL columns");
    refuse(
        !key.unique(),
        subject
            + "it is not unique, so a new row could tie with the checkpoint. Add the primary key's columns to key");
    refuse(target.server().standby() && needsPrimary(target), StreamSql.STANDBY);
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
