package dev.eachbatch.internal.copy.changes;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.copy.changes.TableDefinition.ColumnDefinition;
import dev.eachbatch.internal.copy.changes.TableDefinition.Input;
import dev.eachbatch.internal.copy.changes.XminTrust.Trusted;
import dev.eachbatch.internal.copy.changes.XminTrust.Untrusted;
import dev.eachbatch.internal.model.Leaf;
import dev.eachbatch.internal.model.Moment;
import java.util.List;
import java.util.Optional;
import org.junit.jupiter.api.Test;

class XminTrustTest {
  private static final Moment THEN = moment(100, 1, 1);
  private static final Moment NOW = moment(200, 1, 1);
  private static final Leaf ATTACHED = new Leaf(7, "t_7", 1, 1, true, "", 1, false);
  private static final ColumnDefinition MOOD = column("mood", "2 0 16400{}", "16401 sad");
  private static final TableFingerprint EARLIER = table("rowsmasks", MOOD).fingerprint();

  private static Moment moment(long xid, long timeline, long runningSince) {
    return new Moment(xid + ":" + xid + ":", timeline, "2026-01-01T00:00:00Z", runningSince, false);
  }

  private static ColumnDefinition column(String name, String definition, String... labels) {
    return new ColumnDefinition(
        name, "INT", '"' + name + '"', List.of(new Input(definition, List.of(labels))));
  }

  private static TableDefinition table(String context, ColumnDefinition... columns) {
    return new TableDefinition(1, Optional.empty(), context, List.of(columns));
  }

  private static XminTrust trust(TableDefinition table, Moment now, Moment... earlier) {
    return XminTrust.of(table, now, EARLIER, List.of(earlier), horizon -> List.of(ATTACHED));
  }

  private static void assertUntrusted(XminTrust trust, String reason, boolean mayBeSame) {
    assertThat(trust).isInstanceOf(Untrusted.class);
    assertThat(((Untrusted) trust).reason()).contains(reason);
    assertThat(((Untrusted) trust).mayBeSame()).isEqualTo(mayBeSame);
  }

  @Test
  void aNewColumnANewLabelOrAnUnknownMaskChangesNoRow() {
    ColumnDefinition grown = column("mood", "2 0 16400{}", "16401 sad", "16500 ok");
    assertThat(
            List.of(
                table("rowsmasks", grown),
                table("rowsmasks", MOOD, column("more", "3")),
                table("rows")))
        .map(table -> trust(table, NOW, THEN, moment(150, 1, 1)))
        .containsOnly(new Trusted(100, List.of(ATTACHED)));
  }

  @Test
  void aChangeOfTheDefinitionIsNamed() {
    assertUntrusted(
        trust(table("rowsmasks", column("mood", "2 0 16400{}", "16401 ok")), NOW, THEN),
        "column \"mood\"",
        false);
    assertUntrusted(
        trust(table("rowsmasks", column("mood", "3 0 16400{}", "16401 sad")), NOW, THEN),
        "column \"mood\"",
        false);
    assertUntrusted(trust(table("rowsother", MOOD), NOW, THEN), "its masks", false);
    assertUntrusted(
        trust(new TableDefinition(2, Optional.empty(), "rowsmasks", List.of(MOOD)), NOW, THEN),
        "another table",
        false);
  }

  @Test
  void onlyAHistoryThatFollowsEveryEarlierMomentIsTrusted() {
    TableDefinition same = table("rowsmasks", MOOD);
    assertUntrusted(trust(same, moment(200, 2, 1), THEN), "timeline", false);
    assertUntrusted(trust(same, NOW, THEN, moment(300, 1, 1)), "earlier moment", false);
    assertUntrusted(trust(same, moment(200, 1, 2), THEN), "restarted", true);
  }

  @Test
  void aDoubtOrAMissingFingerprintCallsForAComparison() {
    assertUntrusted(
        trust(new TableDefinition(1, Optional.of("a view"), "rowsmasks", List.of(MOOD)), NOW, THEN),
        "a view",
        true);
    assertUntrusted(
        XminTrust.of(
            table("rows"), NOW, TableFingerprint.UNKNOWN, List.of(THEN), horizon -> List.of()),
        "earlier eachbatch",
        true);
  }

  @Test
  void everyRowOfAnAttachedPartitionCountsAsChanged() {
    Trusted trusted = new Trusted((1L << 32) + 5, List.of(ATTACHED));
    assertThat(trusted.changedRows(Optional.of(ATTACHED))).isEqualTo("true");
    assertThat(trusted.changedRows(Optional.empty())).contains("age('5'::xid)");
  }

  /** The digest is that of the column n in the sample sync-state-1.json. */
  @Test
  void aColumnHasTheDigestThatVersionOneStored() {
    assertThat(table("", column("n", "1 0 23{}")).fingerprint().columns().get(0).digest())
        .isEqualTo("a3c406014b0e1ce8");
  }

  @Test
  void aCtidIsUnsigned() {
    assertThat(ChangeScanSql.at(new byte[] {0, 0, 0, 1, 0, 2, -1, -1, -1, -2, -128, 0}))
        .isEqualTo("ctid = ANY ('{\"(1,2)\",\"(4294967294,32768)\"}'::tid[])");
  }
}
