package dev.eachbatch.internal.throttle;

import static java.util.Objects.requireNonNull;

import dev.eachbatch.internal.options.Option;
import dev.eachbatch.internal.options.Options;
import dev.eachbatch.internal.postgres.connection.Session;
import java.io.Serializable;
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.UUID;
import org.apache.commons.collections4.map.LRUMap;
import org.slf4j.Logger;
import org.slf4j.LoggerFactory;

/**
 * The health signals that a job watches, as its driver has chosen them.
 *
 * @param options the job's options, with gentle's limit for each signal that can be read
 * @param lenient the names of the options that gentle has added. A task goes on without one that it
 *     cannot read.
 * @param replicas how many replicas were connected at the start
 * @param job the name under which the job's tasks share their count of WAL
 */
public record Health(Options options, Set<String> lenient, int replicas, String job)
    implements Serializable {
  private static final Logger LOG = LoggerFactory.getLogger(Health.class);

  private static final String RESTS =
      "gentle cannot read the server's WAL position, so a task that writes rests after each batch for as long as that took.";

  static final List<Option<?>> SIGNALS =
      List.of(
          Option.MAX_REPLICATION_LAG,
          Option.MAX_WAL_RATE,
          Option.MAX_ARCHIVE_BACKLOG,
          Option.MAX_ACTIVE_BACKENDS,
          Option.YIELD_TO_AUTOVACUUM,
          Option.THROTTLE_QUERY);

  /**
   * The jobs whose warnings have been logged. A stream plans each micro-batch anew, and should warn
   * only once.
   */
  private static final Set<String> WARNED =
      Collections.synchronizedSet(Collections.newSetFromMap(new LRUMap<>(100)));

  /** Fails if a signal that was asked for by name cannot be read. */
  public static Health check(Session session, Options given) {
    return check(session, given, UUID.randomUUID().toString());
  }

  /**
   * Checks the signals of a job that may have been checked before, and warns only the first time.
   */
  public static Health check(Session session, Options given, String job) {
    boolean first = WARNED.add(job);
    Options options = given;
    Set<String> lenient = new HashSet<>();
    List<String> unread = new ArrayList<>();
    for (Option<?> signal : SIGNALS) {
      if (given.has(signal)) {
        new Backpressure(session, new Health(given, Set.of(), 0, job), () -> "").probe(signal);
      } else if (given.leftToGentle(signal) && !signal.equals(Option.THROTTLE_QUERY)) {
        Options with = options.with(signal, gentle(session, signal));
        try {
          new Backpressure(session, new Health(with, Set.of(), 0, job), () -> "").probe(signal);
          options = with;
          lenient.add(signal.name());
        } catch (Backpressure.Unreadable e) {
          unread.add("" + e.getMessage());
        }
      }
    }
    unread.addAll(new Health(options, lenient, 0, job).advice());
    if (first && !unread.isEmpty()) {
      LOG.warn("gentle goes on without some of its signals. {}", String.join(" ", unread));
    }
    int replicas =
        options.has(Option.MAX_REPLICATION_LAG)
            ? (int) session.rows(HealthSql.REPLICATION).get(0).number("replicas")
            : 0;
    if (first && replicas == 0 && given.has(Option.MAX_REPLICATION_LAG)) {
      LOG.warn(
          "maxReplicationLag is set, but pg_stat_replication on {} shows no replica.",
          options.endpoint());
    }
    return new Health(options, lenient, replicas, job);
  }

  public static Health check(Session session) {
    return check(session, session.options());
  }

  /**
   * Whether gentle cannot read the server's WAL position, so that tasks rest in place of keeping to
   * maxWalRate.
   */
  boolean restsInstead() {
    return options.leftToGentle(Option.MAX_WAL_RATE);
  }

  /** Says how a job that writes is paced, if that is not what gentle usually does. */
  public List<String> advice() {
    return restsInstead() ? List.of(RESTS) : List.of();
  }

  /** Whether the job watches any signal. */
  public boolean watches() {
    return SIGNALS.stream().anyMatch(options::has);
  }

  private static String gentle(Session session, Option<?> signal) {
    return signal.equals(Option.MAX_ACTIVE_BACKENDS)
        ? session.rows(HealthSql.HALF_THE_CONNECTIONS).get(0).text(0)
        : requireNonNull(
            Map.of(
                    Option.MAX_REPLICATION_LAG,
                    "10s",
                    Option.MAX_WAL_RATE,
                    "4MB",
                    Option.MAX_ARCHIVE_BACKLOG,
                    "40",
                    Option.YIELD_TO_AUTOVACUUM,
                    "true")
                .get(signal));
  }
}
