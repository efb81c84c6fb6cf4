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
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Optional;
import java.util.Set;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/** Refuses tables and keys by which a stream could lose rows, and finds where a stream starts. */
public final class StreamKey {
  private static final Logger LOG = LoggerFactory.getLogger(StreamKey.class);

  private StreamKey() {}

  /** Describes a table, and fails at once if it cannot be streamed. */
  public static ResolvedTable load(Options options) {
    try (Session session = Sessions.of(options).open("catalog").firstContact()) {
      ResolvedTable target = ResolvedTable.load(session);
      refuseNulls(session, target, of(target));
      return target;
    } catch (EachBatchException e) {
      String hint =
          " A stream on a timestamp can also have that column alone as its key, with an index on just that. It must hold no NULL.";
      boolean lacksIndex = String.valueOf(e.getMessage()).startsWith("No index of ");
      throw lacksIndex ? Errors.reworded(e, e.getMessage() + hint) : e;
    }
  }

  /**
   * Returns the table's key, and fails if the catalog shows that a stream could lose rows by it.
   */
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
    // A timestamp need not be unique, because the stream waits until the clock has passed it.
    boolean timed = options.has(Option.KEY) && !key.first().expression() && isTimestamp(key);
    List<String> faults = new ArrayList<>();
    if (key.columns().stream().skip(timed ? 1 : 0).anyMatch(KeyColumn::nullable)) {
      faults.add("it can be NULL, which has no place in time. Give a key of NOT NULL columns");
    }
    if (!key.unique() && !timed) {
      Set<String> unique = new LinkedHashSet<>(IndexSql.items(key));
      table.primaryKey().forEach(column -> unique.add(IndexSql.column(column)));
      String index = ", and run: " + IndexSql.create(table, List.copyOf(unique));
      faults.add(
          "it is not unique, so a new row could tie with the checkpoint. Add the primary key's columns to key"
              + (table.primaryKey().isEmpty() ? "" : index));
    }
    refuse(!faults.isEmpty(), subject + String.join(". Also, ", faults));
    refuse(target.server().standby() && needsPrimary(target), TransactionSql.STANDBY);
    return key;
  }

  /** Returns whether the stream relies on seeing open transactions, which only a primary shows. */
  public static boolean needsPrimary(ResolvedTable target) {
    return !target.options().has(Option.SETTLE_TIME);
  }

  /**
   * Fails if a wanted row has NULL in the key. A timestamp may be nullable, but must not be NULL.
   */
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

  static void refuseSubscriber(ResolvedTable target, boolean subscribed) {
    refuse(
        subscribed && needsPrimary(target),
        "a logical subscriber without settleTime: it cannot see the publisher's open transactions. Set settleTime above the longest writing transaction plus the replication lag");
  }

  /** Returns the sequences that fill the key's first column, once it is known that keys grow. */
  static List<TextRow> sequences(Session session, ResolvedTable target, Key key) {
    String table = target.table().name();
    List<TextRow> sequences = session.rows(StreamSql.sequence(table, key.first().name()));
    if (sequences.isEmpty() && !isTimestamp(key)) {
      boolean trusted = key.first().type().is("date") || target.options().has(Option.KEY);
      for (KeyColumn later : key.columns().subList(1, trusted ? 1 : key.columns().size())) {
        refuse(
            !session.rows(StreamSql.sequence(table, later.name())).isEmpty(),
            "the key (%s) of %s: only %s grows, so new rows would fall behind the checkpoint. Give a key that begins with it"
                .formatted(key, table, later.name()));
      }
      LOG.warn(
          "The stream of {} sees a new row only if its key ({}) is above all earlier ones.",
          table,
          key);
    }
    sequences.forEach(sequence -> checkSequence(target, sequence));
    return sequences;
  }

  private static void checkSequence(ResolvedTable target, TextRow sequence) {
    String subject =
        "the sequence %s of %s".formatted(sequence.text("name"), target.table().name());
    refuse(
        sequence.number("seqincrement") < 0,
        subject
            + ": it counts down, so new rows would fall behind the checkpoint. Give another key");
    if (sequence.number("seqcache") > 1) {
      refuse(
          needsPrimary(target),
          subject
              + " without settleTime: it has CACHE above 1, so a connection may insert a low key at any later time. Give it CACHE 1, or set settleTime above the life of the connections that write");
      LOG.warn(
          "Sequence {} has CACHE above 1, so a session may insert a low key at any later time, and the stream of {} would miss that row.",
          sequence.text("name"),
          target.table().name());
    }
  }

  /** Returns the position that startAfter names, or the start of the key if it is not set. */
  public static RangeEnd start(Session session, ResolvedTable target, Key key) {
    Optional<String> given = target.options().find(Option.START_AFTER);
    if (given.isEmpty()) {
      return RangeEnd.OPEN;
    }
    String subject = "Option startAfter is \"%s\"".formatted(given.get());
    int columns = key.columns().size();
    try {
      List<String> values = columns == 1 ? List.of(given.get()) : parseValues(given.get());
      Errors.refuse(
          values.size() != columns,
          "%s: give a value for each column of the key (%s), with commas between.",
          subject,
          key);
      String query = StreamSql.normalize(key, values);
      return session.rows(target.walkSettings(), query).get(0).boundary(columns).past();
    } catch (IllegalArgumentException e) {
      throw Errors.configuration("%s: %s.", subject, e.getMessage());
    } catch (PostgresException failure) {
      throw failure.whileChecking(subject);
    }
  }

  /** Parses a list such as {@code ('2030-01-01', 7)}. The brackets and the quotes are optional. */
  static List<String> parseValues(String list) {
    String bare = list.replaceAll("(?s)^[(\\[](.*)[)\\]]$", "$1");
    return SqlText.split(bare, ",").stream().map(StreamKey::unquote).toList();
  }

  private static String unquote(String value) {
    String quote = value.startsWith("\"") ? "\"" : "'";
    return value.startsWith(quote) && value.endsWith(quote)
        ? value.substring(1, value.length() - 1).replace(quote + quote, quote)
        : value;
  }

  private static boolean isTimestamp(Key key) {
    return key.first().type().is("timestamp", "timestamptz");
  }

  private static void refuse(boolean wrong, String what) {
    Errors.refuse(wrong, "A stream cannot use %s.", what);
  }
}
