package dev.eachbatch.internal.postgres.types.codec;

import static org.assertj.core.api.Assertions.assertThat;

import java.time.LocalDateTime;
import java.time.ZoneId;
import java.time.ZoneOffset;
import java.time.zone.ZoneOffsetTransition;
import java.util.List;
import java.util.Random;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;

class ZoneTest {
  private static final List<String> ZONES =
      List.of(
          "UTC",
          "Europe/Berlin",
          "America/St_Johns",
          "Australia/Lord_Howe",
          "Pacific/Apia",
          "Africa/Casablanca",
          "+05:45");

  @Property(tries = 5000, seed = "7")
  void agreesWithJavaTime(@ForAll long seed) {
    Random random = new Random(seed);
    ZoneId zone = ZoneId.of(ZONES.get(random.nextInt(ZONES.size())));
    int year = random.nextBoolean() ? 1850 + random.nextInt(400) : random.nextInt(20_000) - 4000;
    LocalDateTime start = LocalDateTime.of(year, 1 + random.nextInt(12), 1, 0, 0);
    ZoneOffsetTransition change = zone.getRules().nextTransition(start.toInstant(ZoneOffset.UTC));
    LocalDateTime local =
        (change == null ? start : change.getDateTimeBefore())
            .plusMinutes(15L * (random.nextInt(17) - 8))
            .minusSeconds(random.nextInt(2));
    long micros = local.toEpochSecond(ZoneOffset.UTC) * 1_000_000;
    assertThat(micros - Zone.of(zone).atLocal(micros))
        .as("%s in %s", local, zone)
        .isEqualTo(local.atZone(zone).withLaterOffsetAtOverlap().toEpochSecond() * 1_000_000);
  }
}
