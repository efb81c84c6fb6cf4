package dev.eachbatch.internal.copy.parquet;

import static org.assertj.core.api.Assertions.assertThat;

import dev.eachbatch.internal.common.Json;
import dev.eachbatch.internal.copy.changes.TableFingerprint;
import dev.eachbatch.internal.copy.changes.XminTrust;
import dev.eachbatch.internal.copy.changes.XminTrust.Trusted;
import dev.eachbatch.internal.copy.changes.XminTrust.Untrusted;
import dev.eachbatch.internal.copy.job.Folder;
import dev.eachbatch.internal.copy.parquet.EarlierParts.EarlierPart;
import dev.eachbatch.internal.copy.parquet.Manifest.ColumnEntry;
import dev.eachbatch.internal.copy.parquet.Manifest.TableEntry;
import dev.eachbatch.internal.copy.parquet.StagedParts.Receipt;
import dev.eachbatch.internal.copy.selection.ListedRelation;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.Set;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import net.jqwik.api.ForAll;
import net.jqwik.api.Property;
import net.jqwik.api.constraints.StringLength;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** Tests the stored format of an export, and which of its parts a later run may keep. */
class ManifestTest {
  private static final String FILE = "part-00000-0123456789abcdef.parquet";
  private static final String STAGED = "part-00000-ffffffffffffffff.parquet";
  private static final String VERSION_ONE =
      """
      {"version": 1, "complete": true, "source": {"system": "1", "database": "shop", "oid": 5},
       "moment": {"snapshot": "7:7:", "timeline": 1, "time": "2026-01-01T00:00:00Z"},
       "choices": {"include": [], "exclude": [], "where": {}, "dropColumns": [], "mask": {"t.n": "n + 1234"}},
       "options": {}, "obsolete": [],
       "tables": [{"name": "s.t", "folder": "s.t", "key": [], "strategy": "pages", "rows": 1,
         "columns": [{"name": "n", "type": "integer", "sparkType": "int"}],
         "parts": [{"file": "%s", "rows": 1, "bytes": 9, "crc32c": "0", "range": "",
           "storage": "9/0/9", "fromPage": 0, "toPage": 8, "stamp": "e0"}]}]}"""
          .formatted(FILE);

  private final Manifest manifest = Manifest.parse(VERSION_ONE).orElseThrow();
  private final TableEntry table = manifest.tables().get(0);
  private final Trusted trusted = new Trusted(7, List.of());

  @Test
  void versionOneLosesItsMaskAndIsWrittenBackAsTheLatest() {
    assertThat(table.fingerprint()).isEqualTo(TableFingerprint.UNKNOWN);
    assertThat(manifest.memory().ofVersionOne()).isTrue();
    assertThat(Json.pretty(manifest)).contains("\"version\" : 2").doesNotContain("n + 1234");
    assertThat(Manifest.parse(Json.pretty(manifest))).contains(manifest);
  }

  @ParameterizedTest
  @CsvSource({
    "part-00000, ../part-00000",
    "'\"folder\": \"s.t', '\"folder\": \"..'",
    "7:7:, 7",
    "tables, other",
    "'\"rows\": 1,', '\"rows\": null,'"
  })
  void aDamagedManifestIsNotRead(String from, String to) {
    assertThat(Manifest.parse(VERSION_ONE.replace(from, to))).isEmpty();
  }

  /** Returns the paths that a run may keep, after one that has staged the table's part anew. */
  private List<String> reusable(
      Set<String> staged, Set<String> damaged, List<ColumnEntry> columns, XminTrust trust) {
    Part part = table.parts().get(0).in(STAGED, 1, new Folder.Checksum(9, "1"));
    TableEntry entry =
        new TableEntry(
            "s.t",
            "s.t",
            table.columns(),
            Map.of(),
            List.of(),
            "pages",
            1,
            table.fingerprint(),
            List.of(part));
    List<Receipt> receipts = List.of(new Receipt(2, manifest.moment(), List.of(entry), List.of()));
    Folder folder = new Folder("target/unused", new org.apache.hadoop.conf.Configuration());
    return new EarlierParts(manifest, new StagedParts(folder, receipts, staged, Map.of()), damaged)
        .of("s.t", "s.t", columns, (fingerprint, moments) -> trust).values().stream()
            .map(EarlierPart::path)
            .toList();
  }

  @Test
  void theLatestPartThatIsStillThereAndSoundIsKept() {
    assertThat(reusable(Set.of(STAGED), Set.of(), table.columns(), trusted))
        .containsExactly("_eachbatch/" + STAGED);
    assertThat(reusable(Set.of(), Set.of(), table.columns(), trusted))
        .containsExactly("s.t/" + FILE);
    assertThat(reusable(Set.of(), Set.of(FILE), table.columns(), trusted)).isEmpty();
  }

  @Test
  void noPartIsKeptOfOtherColumnsOrAfterAKnownChange() {
    assertThat(
            reusable(Set.of(), Set.of(), List.of(new ColumnEntry("m", "integer", "int")), trusted))
        .isEmpty();
    assertThat(reusable(Set.of(), Set.of(), table.columns(), new Untrusted("replaced", false)))
        .isEmpty();
    assertThat(reusable(Set.of(), Set.of(), table.columns(), new Untrusted("restarted", true)))
        .hasSize(1);
  }

  @Test
  void aPartCoversOnlyPagesOfItsOwnFile() {
    Part part = table.parts().get(0);
    assertThat(
            Stream.of(
                    Part.planned("", "9/0/9", 0, 7),
                    Part.planned("", "9/0/9", 0, 9),
                    Part.planned("", "9/0/10", 0, 8))
                .map(part::covers))
        .containsExactly(true, false, false);
  }

  @Property(seed = "25", tries = 200)
  void eachTableGetsASafeFolderOfItsOwn(@ForAll @StringLength(min = 1, max = 63) String name) {
    List<String> names = Stream.of(name, name + "a", name + "A", name + ".").toList();
    List<ListedRelation> tables =
        IntStream.range(0, names.size())
            .mapToObj(
                i ->
                    new ListedRelation(
                        i,
                        "shop",
                        "_s",
                        names.get(i),
                        "",
                        "r",
                        true,
                        false,
                        true,
                        false,
                        false,
                        List.of()))
            .toList();
    assertThat(FolderNames.of(tables).values())
        .allMatch(
            folder ->
                folder.matches(FolderNames.FORM)
                    && folder.length() < 255
                    && !folder.startsWith("_"))
        .map(folder -> folder.toLowerCase(Locale.ROOT))
        .doesNotHaveDuplicates();
  }
}
