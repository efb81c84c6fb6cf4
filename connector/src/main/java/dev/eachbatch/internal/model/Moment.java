package dev.eachbatch.internal.model;

import static java.util.stream.Collectors.toSet;

import com.fasterxml.jackson.annotation.JsonSetter;
import com.fasterxml.jackson.annotation.Nulls;
import java.io.Serializable;
import java.time.Instant;
import java.time.OffsetDateTime;
import java.time.format.DateTimeParseException;
import java.time.temporal.ChronoUnit;
import java.util.Optional;
import java.util.Set;
import java.util.stream.Stream;

/**
 * A point in a database's history. The JSON names are a released format.
 *
 * @param snapshot as pg_current_snapshot() prints it: {@code xmin:xmax:running}
 * @param timeline 0 if the role cannot ask for it
 * @param time roughly when the snapshot was taken
 * @param runningSince when the server last started or recovered from a crash, in microseconds; 0 in
 *     version 1 of each format
 * @param standby whether the server was a standby
 */
public record Moment(
    String snapshot,
    long timeline,
    String time,
    @JsonSetter(nulls = Nulls.AS_EMPTY) long runningSince,
    @JsonSetter(nulls = Nulls.AS_EMPTY) boolean standby)
    implements Serializable {
  /** Half the distance at which a transaction id wraps around and looks old. */
  private static final long MOST_TRANSACTIONS = 1L << 30;

  /** Why a row's xmin cannot tell whether the row was written since an earlier moment. */
  public enum ReloadReason {
    TIMELINE("the server has failed over or was recovered, and is on another timeline"),
    BEHIND("the server shows an earlier moment, as a lagging standby or a restored server does"),
    AGE("over a billion transactions have passed"),
    /**
     * A server restored from a disk image looks like one that restarted, but reuses transaction
     * ids.
     */
    RESTART("the server has restarted, and may have been restored");

    private final String text;

    ReloadReason(String text) {
      this.text = text;
    }

    @Override
    public String toString() {
      return text;
    }
  }

  /**
   * Returns the snapshot's xmin, before which every transaction had ended. The list of running
   * transactions is no safe substitute, since it omits subtransactions.
   */
  public long horizon() {
    return number(0);
  }

  public boolean hasTimeline() {
    return timeline != 0;
  }

  /**
   * Whether this moment continues the earlier one's history, so that xmin tells which rows are
   * newer.
   */
  public boolean follows(Moment earlier) {
    return breach(earlier).isEmpty();
  }

  /** Returns why xmin cannot be trusted since the earlier moment, or empty if it can. */
  public Optional<ReloadReason> breach(Moment earlier) {
    Set<Long> ranThen = earlier.running().collect(toSet());
    if (hasTimeline() && earlier.hasTimeline() && timeline != earlier.timeline) {
      return Optional.of(ReloadReason.TIMELINE);
    } else if (next() < earlier.next()
        || running().anyMatch(id -> id < earlier.next() && !ranThen.contains(id))) {
      return Optional.of(ReloadReason.BEHIND);
    } else if (next() - earlier.horizon() >= MOST_TRANSACTIONS) {
      return Optional.of(ReloadReason.AGE);
    }
    return Optional.of(ReloadReason.RESTART).filter(restart -> !hasRunSince(earlier));
  }

  /**
   * Whether the server has run without a break since the earlier moment. Start times differ between
   * a primary and its standby, so there the start is compared with the moment's time.
   */
  private boolean hasRunSince(Moment earlier) {
    // Only timelines show that two servers have one history.
    boolean comparable = (standby || earlier.standby) && hasTimeline() && earlier.hasTimeline();
    if ((earlier.runningSince != 0 || !hasTimeline())
        && (runningSince == earlier.runningSince || !comparable)) {
      return runningSince == earlier.runningSince;
    }
    try {
      return Instant.EPOCH
          .plus(runningSince, ChronoUnit.MICROS)
          .isBefore(OffsetDateTime.parse(earlier.time).toInstant());
    } catch (DateTimeParseException e) {
      return false;
    }
  }

  /** Returns the snapshot's xmax: the first transaction that had not begun. */
  public long next() {
    return number(1);
  }

  /** Whether the snapshot's text has the form that PostgreSQL gives it. */
  public boolean wellFormed() {
    return snapshot.matches("\\d{1,18}:\\d{1,18}:(\\d{1,18}(,\\d{1,18})*+)?");
  }

  private long number(int place) {
    return Long.parseLong(snapshot.split(":", -1)[place]);
  }

  private Stream<Long> running() {
    return Stream.of(snapshot.split(":", -1)[2].split(",", -1))
        .filter(id -> !id.isEmpty())
        .map(Long::valueOf);
  }
}
