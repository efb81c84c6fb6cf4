package dev.eachbatch.internal.backfill;

import dev.eachbatch.internal.backfill.ledger.LedgerEntry;
import dev.eachbatch.internal.backfill.ledger.Ledgers;
import dev.eachbatch.internal.plan.resolve.ResolvedTable;
import dev.eachbatch.internal.postgres.catalog.Server;
import dev.eachbatch.internal.postgres.connection.Session;
import dev.eachbatch.internal.postgres.sql.Source;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.regex.Pattern;
import org.slf4j.LoggerFactory;

/** Keeps a backfill's SQL in the time zone in which the backfill began. */
public final class BackfillZone {
  private static final Pattern CLOCK =
      Pattern.compile(
          "(?i)\\b(now|today|current_(date|time\\w*)|localtime\\w*|timestamptz|time\\s+zone|to_timestamp|\\w+_timestamp)\\b");

  private BackfillZone() {}

  /**
   * Returns the target in the zone of the backfill that a run would resume. The zone is needed
   * before the backfill is checked, since it also decides which partitions a condition rules out.
   */
  public static ResolvedTable kept(
      Session session, ResolvedTable target, String name, boolean recurs) {
    if (!target.table().stored() || target.server().standby()) {
      return target;
    }
    return Ledgers.of(session, target.table().name(), name)
        .read()
        .filter(entry -> !(recurs && entry.startsOver(target.table().name())))
        .map(LedgerEntry::zone)
        .filter(zone -> !zone.equals(target.server().zone()))
        .map(zone -> in(target, zone))
        .orElse(target);
  }

  /** Returns advice if the server has not told its zone, and the work may depend on the zone. */
  static List<String> advice(ResolvedTable target, Work work) {
    Source source = target.source();
    boolean depends =
        CLOCK.matcher(work.sql() + source.indexed() + source.filters()).find()
            || work instanceof Work.Statement
            || work instanceof Work.Code
            || target.table().columns().stream()
                .anyMatch(column -> column.type().scalar().is("timestamptz", "timetz"));
    return depends ? target.server().zoneAdvice() : List.of();
  }

  private static ResolvedTable in(ResolvedTable target, String zone) {
    Server server = target.server();
    List<String> advice = new ArrayList<>(target.advice());
    advice.removeAll(server.zoneAdvice());
    LoggerFactory.getLogger(BackfillZone.class)
        .warn(
            "The backfill keeps the time zone {}, in which it began. A new one would run in {}.",
            zone,
            server.zone());
    return new ResolvedTable(
        target.options(),
        new Server(
            server.version(),
            server.encoding(),
            Optional.of(zone),
            server.standby(),
            server.locks(),
            server.connections()),
        target.table(),
        target.strategy(),
        target.key(),
        target.source(),
        target.columns(),
        target.walkSettings().with("TimeZone", zone),
        target.batchSettings().with("TimeZone", zone),
        target.hasPages(),
        target.locks(),
        advice);
  }
}
