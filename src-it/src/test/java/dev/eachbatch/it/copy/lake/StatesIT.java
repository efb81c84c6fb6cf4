package dev.eachbatch.it.copy.lake;

import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static org.assertj.core.api.Assertions.assertThat;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ObjectNode;
import dev.eachbatch.Database;
import dev.eachbatch.internal.copy.lake.StateProperties;
import dev.eachbatch.internal.copy.lake.SyncState;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A sync goes on from the state that each release has written. */
class StatesIT extends InLake {
  private static final String MASK = "md5(email || 'pepper')";

  private final Lake lake = Lake.ICEBERG;
  private final ObjectMapper json = new ObjectMapper();

  private String state(String table) {
    return lake.state(db, table);
  }

  private void store(JsonNode state) {
    Map<String, String> properties =
        state.get("version").asInt() == 2
            ? StateProperties.replacing(Map.of(), json.convertValue(state, SyncState.class))
            : Map.of("eachbatch.sync", state.toString().replace("'", "%27"));
    properties.forEach(
        (name, value) ->
            lake.sql(db, "ALTER TABLE #.t SET TBLPROPERTIES ('%s' = '%s')".formatted(name, value)));
  }

  /** Gives t a sample's state, in which only what names this server and this table is changed. */
  private ObjectNode open(String name, String settingsOf) throws IOException {
    ObjectNode old =
        (ObjectNode)
            json.readTree(
                Files.readString(Path.of("src/test/resources", name + ".json"))
                    .replaceAll("\"(sample|public)\\.", "\"" + db.name() + "."));
    JsonNode now = json.readTree(state("t"));
    List.of("source", "moment").forEach(field -> old.set(field, now.get(field)));
    if (old.get("version").asInt() == 1) {
      // Version 1 did not say which server it had read.
      old.set(
          "reached", ((ObjectNode) old.get("moment")).remove(List.of("runningSince", "standby")));
    }
    ((ObjectNode) old.get("stamp"))
        .<ObjectNode>set("oid", now.at("/stamp/oid"))
        .set("context", json.readTree(state(settingsOf)).at("/stamp/context"));
    if (old.has("commit")) {
      old.set("commit", now.get("commit"));
    }
    store(old);
    return old;
  }

  private void createThirds() {
    db.run(
        "CREATE TABLE t (n int PRIMARY KEY, email text, third numeric); INSERT INTO t VALUES (1, 'a@b', 1 / 3.0)");
  }

  @Test
  void versionOneGoesOnMerging() throws IOException {
    db.numbers(3);
    lake.sync(db);
    ObjectNode old = open("sync-state-1", "t");
    db.run("DELETE FROM t WHERE n = 1");
    assertThat(lake.sync(db)).containsExactly("t MERGED 2 0 1");
    store(old.put("version", 3));
    assertThat(failure(() -> lake.sync(db))).contains("was synced by a later eachbatch");
  }

  /** Version 1 gave a masked table another digest than it has today. */
  @Test
  void versionOneWithAnotherDigestIsComparedAndNotLoadedAgain() throws IOException {
    db.numbers(3);
    lake.sync(db);
    ObjectNode old = open("sync-state-1", "t");
    ((ObjectNode) old.get("stamp")).put("context", "0123456789abcdef");
    store(old);
    assertThat(lake.sync(db)).containsExactly("t UNCHANGED 3 0 0");
  }

  /** No row has changed, so only a survey finds the rounded number. */
  @Test
  void versionOneLosesItsRounding() throws IOException {
    createThirds();
    db.run("CREATE TABLE u (n int)");
    lake.sync(db, "customSchema=t.third DECIMAL(38,18)");
    ObjectNode old = open("sync-state-1-rounded", "u");
    assertThat(lake.verify(db).get(0)).contains("DAMAGED", "may have rounded it");
    store(old);
    assertThat(Lake.of(db).dryRunSync(lake.namespace(db)).tables().get(0).detail()).isEmpty();
    assertThat(Lake.of(db).sync(lake.namespace(db)).notes())
        .singleElement()
        .asString()
        .endsWith("changes from decimal(38,18) to decimal(38,20).");
    assertThat(lines(lake.sql(db, "SELECT third FROM #.t")))
        .containsExactly("0.33333333333333333333");
  }

  @ParameterizedTest
  @ValueSource(strings = {"sync-state-1-masked", "sync-state-2"})
  void aMaskHoldsAndOnlyItsDigestIsStored(String sample) throws IOException {
    createThirds();
    Database masked = Lake.of(db).mask("t.email", MASK);
    masked.sync(lake.namespace(db));
    open(sample, "t");
    assertThat(failure(() -> lake.sync(db))).contains("was masked, and would be shown");
    masked.sync(lake.namespace(db));
    assertThat(state("t")).contains("\"version\":2").doesNotContain("pepper");
    assertThat(masked.verify(lake.namespace(db)).equal()).isTrue();
  }
}
