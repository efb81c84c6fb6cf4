package dev.eachbatch.internal.backfill.ledger;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.backfill.ledger.LedgerLayout.LedgerTable;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.junit.jupiter.api.Test;

class LedgerLayoutTest {
  private static final LedgerSql LEDGER = new LedgerSql("app", "jobs", "fill");

  @Test
  void allTablesButThatOfAnArchivesFilesFollowTheFirst() {
    List<String> statements = new LedgerLayout(LEDGER, Map.of()).upgrade();
    assertThat(statements).hasSize(6).allMatch(sql -> sql.startsWith("CREATE TABLE IF NOT EXISTS"));
    assertThat(statements.get(0)).doesNotContain("REFERENCES");
    assertThat(statements.get(5)).contains("jobs_moves").doesNotContain("REFERENCES");
    assertThat(statements.subList(1, 5))
        .allMatch(sql -> sql.contains("REFERENCES " + LEDGER.backfills() + " ON DELETE CASCADE"));
  }

  @Test
  void anOldTableGetsOnlyTheColumnsThatItLacks() {
    assertThat(new LedgerLayout(LEDGER, Map.of("", Set.of("name", "version"))).upgrade().get(0))
        .startsWith("ALTER TABLE")
        .contains("ADD IF NOT EXISTS tuning jsonb NOT NULL DEFAULT '{}',")
        .doesNotContain("EXISTS version");
  }

  @Test
  void anOldTableIsReadWithTheDefaultsOfTheColumnsThatItLacks() {
    assertThat(
            new LedgerLayout(LEDGER, Map.of("", Set.of("name", "paused")))
                .upgraded(LedgerTable.BACKFILLS))
        .contains(
            "SELECT name,",
            " paused,",
            "'{}'::jsonb AS tuning",
            "0::bigint AS failed_rows",
            "NULL::regclass AS table_id");
  }
}
