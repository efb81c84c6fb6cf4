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
 * A moment of a database. The JSON names are a released format.
 *
 * @param snapshot as pg_current_snapshot() prints it: {@code xmin:xmax:running}
 * @param time about when that was
 * @param runningSince when its server last started or recovered from a crash, in microseconds; or
 *     0, in a format of version 1
 * @param standby whether that server was one
 */
public record Moment(
    String snapshot,
    long timeline,
    String time,
    @JsonSetter(nulls = Nulls.AS_EMPTY) long runningSince,
    @JsonSetter(nulls = Nulls.AS_EMPTY) boolean standby)
    implements Serializable {
  /** Half of the distance at which a transaction's id comes to look old. */
  private static final long MOST_TRANSACTIONS = 1L << 30;

  /** What keeps the age of a row from telling whether it was written since an earlier moment. */
  public enum ReloadReason {
    TIMELINE("the server has failed over or was recovered, and is on another timeline"),
    BEHIND("the server shows an earlier moment, as a lagging standby or a restored server does"),
    AGE("over a billion transactions have passed"),
    /**
     * A server that was restored from a copy of its disk looks no different, and hands old ids out
     * again.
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
   * Every transaction before this had ended. A later one may have had a savepoint that the snapshot
   * does not list.
   */
  public long horizon() {
    return number(0);
  }

  /** Whether it shows all that the other did, and the age of a row tells whether it is newer. */
  public boolean follows(Moment earlier) {
    return breach(earlier).isEmpty();
  }

  /** Why it does not follow the other, if it does not. */
  public Optional<ReloadReason> breach(Moment earlier) {
    Set<Long> ranThen = earlier.running().collect(toSet());
    if (timeline != earlier.timeline) {
      return Optional.of(ReloadReason.TIMELINE);
    } else if (next() < earlier.next()
        || running().anyMatch(id -> id < earlier.next() && !ranThen.contains(id))) {
      return Optional.of(ReloadReason.BEHIND);
    } else if (next() - earlier.horizon() >= MOST_TRANSACTIONS) {
      return Optional.of(ReloadReason.AGE);
    }
    return Optional.of(ReloadReason.RESTART).filter(restart -> !hasRunSince(earlier));
  }

  /** A primary and its standby share one history for as long as both run. Two primaries do not. */
  private boolean hasRunSince(Moment earlier) {
    if (earlier.runningSince != 0
        && (runningSince == earlier.runningSince || !(standby || earlier.standby))) {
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

  /** It shows no transaction from this one on. */
  public long next() {
    return number(1);
  }

  /** Whether its snapshot is written as PostgreSQL writes one. */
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
