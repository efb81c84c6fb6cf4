package dev.eachbatch.it.lookup;

import static dev.eachbatch.it.fixture.Schema.await;
import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.failure;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.eachbatch.it.fixture.Cost;
import dev.eachbatch.it.fixture.InSchema;
import dev.eachbatch.loader.Lazy;
import dev.eachbatch.loader.Loader;
import dev.eachbatch.loader.Loaders;
import dev.eachbatch.loader.TableLoader;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Encoders;
import org.apache.spark.sql.Row;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class LoadersIT extends InSchema {
  private Loaders opened;

  @BeforeEach
  void fill() {
    db.run(
        """
        CREATE TABLE users (id bigint PRIMARY KEY, email text UNIQUE, boss int REFERENCES users);
        CREATE TABLE projects (id int PRIMARY KEY, name text);
        CREATE TABLE issues (id int PRIMARY KEY, author_id bigint REFERENCES users, project_id int REFERENCES projects, title text);
        CREATE INDEX ON issues (project_id);
        INSERT INTO users SELECT g, 'u' || g, nullif(g / 2, 0) FROM generate_series(1, 3000) g;
        INSERT INTO projects VALUES (1, 'p1'), (2, 'p2');
        INSERT INTO issues SELECT g, nullif(g, 3), 1 + g % 2, 't' || g FROM generate_series(1, 6) g""");
  }

  @AfterEach
  void close() {
    Optional.ofNullable(opened).ifPresent(Loaders::close);
  }

  /**
   * Opens loaders on the test's thread, since they end when their opening thread is interrupted.
   */
  private Loaders loaders() {
    if (opened == null) {
      opened = Loaders.open(Map.of("url", db.url()));
    }
    return opened;
  }

  private Lazy<String> email(Object id) {
    return loaders()
        .table("users")
        .find(id)
        .map(row -> row.map(found -> found.getString(1)).orElse("none"));
  }

  @Test
  void forcingOneLoadsAllThatIsPending() {
    Lazy<String> a = email(1), b = email(2L);
    Lazy<Optional<Row>> other = loaders().table("projects").find(1);
    assertThat(loaders().queries()).isEmpty();
    assertThat(a.get()).isEqualTo("u1");
    Lazy<String> c = email("3"), missing = email(-1);
    assertThat(
            List.of(
                b.get(),
                c.get(),
                missing.get(),
                email(-1).get(),
                email(null).get(),
                email(1.5).get()))
        .containsExactly("u2", "u3", "none", "none", "none", "none");
    assertThat(loaders().queries())
        .hasSize(2)
        .allMatch(sql -> sql.contains("users") && sql.contains("= ANY"));
    loaders().close();
    assertThat(failure(other::get)).contains("closed");
    await("no backend is left", () -> db.backends("true") == 0);
  }

  @Test
  void equalRequestsShareAQueueAndOthersDoNot() {
    TableLoader issues = loaders().table("issues").by("project_id");
    Lazy<List<Row>> up = issues.select("id").orderBy("id").findAll(1);
    Lazy<List<Row>> same =
        loaders()
            .table(db.name() + ".ISSUES")
            .by("PROJECT_ID")
            .select("Id")
            .orderBy("id ASC")
            .findAll(2);
    Lazy<List<Row>> down = issues.select("id").orderBy("title DESC").findAll(1);
    Lazy<List<Row>> wide = issues.findAll(9);
    assertThat(Lazy.all(List.of(up, same, down, wide)).get().toString())
        .isEqualTo("[[[2], [4], [6]], [[1], [3], [5]], [[6], [4], [2]], []]");
    assertThat(loaders().queries()).hasSize(3);
    assertThat(failure(() -> issues.find(1).get())).contains("has 3 rows", "findAll");
    assertThat(failure(() -> issues.by("title").find("x"))).contains("CREATE INDEX");
    assertThat(failure(() -> email("x"))).contains("takes [bigint]");
  }

  @Test
  void aChainCostsOneQueryForEachLevel() {
    List<Lazy<String>> bosses =
        IntStream.rangeClosed(1, 6)
            .mapToObj(
                id ->
                    loaders()
                        .table("issues")
                        .find(id)
                        .flatMap(issue -> loaders().table("users").find(issue.orElseThrow().get(1)))
                        .flatMap(
                            author ->
                                loaders()
                                    .table("users")
                                    .by("id")
                                    .select("email")
                                    .find(author.map(row -> row.get(2)).orElse(null)))
                        .combine(
                            Lazy.of("!"),
                            (boss, mark) -> boss.map(row -> row.getString(0)).orElse("") + mark))
            .toList();
    assertThat(bosses.stream().map(Lazy::get))
        .containsExactly("!", "u1!", "!", "u2!", "u2!", "u3!");
    assertThat(loaders().queries()).hasSize(3);
  }

  @Test
  void preloadsOnlyWhatIsAskedFor() {
    TableLoader issues = loaders().table("issues").select("title");
    List<Row> rows = issues.preload("author_id").by("project_id").orderBy("id").findAll(2).get();
    assertThat(
            rows.stream()
                .map(
                    row ->
                        Optional.ofNullable(row.<Row>getAs("author"))
                            .map(author -> author.getString(1))
                            .orElse("none")))
        .containsExactly("u1", "none", "u5");
    assertThat(loaders().queries()).hasSize(2);
    assertThat(
            issues
                .preload("author_id", "project_id")
                .find(2)
                .get()
                .orElseThrow()
                .<Row>getAs("project")
                .getString(1))
        .isEqualTo("p1");
    assertThat(loaders().queries()).hasSize(5);
    assertThat(failure(() -> issues.preload("title").find(1)))
        .contains("no foreign key \"title\"", "author_id");
  }

  @Test
  void customLoadersAreBoundedAndForgetFailures() {
    List<Integer> batches = new ArrayList<>();
    Function<Set<Integer>, Map<Integer, Integer>> twice =
        keys -> {
          batches.add(keys.size());
          if (batches.size() == 1) {
            throw new IllegalStateException("once");
          }
          return keys.stream()
              .filter(key -> key > 0)
              .collect(Collectors.toMap(key -> key, key -> key * 2));
        };
    for (Lazy<Optional<Integer>> waiter :
        List.of(
            loaders().custom("twice", twice).find(1), loaders().custom("twice", twice).find(2))) {
      assertThatThrownBy(waiter::get).hasMessage("once");
    }
    Loader<Integer, Integer> loader = loaders().custom("twice", twice);
    assertThat(Lazy.all(IntStream.range(0, 10_500).mapToObj(loader::find).toList()).get())
        .startsWith(Optional.empty(), Optional.of(2))
        .endsWith(Optional.of(20_998));
    assertThat(batches).hasSize(12).startsWith(2, 1000).endsWith(500);
    assertThat(List.of(loader.find(10_499).get(), loader.find(1).get()))
        .containsExactly(Optional.of(20_998), Optional.of(2));
    assertThat(batches).hasSize(13);
  }

  @Test
  void forcingNeverHangs() {
    Lazy<String> nested = email(1).flatMap(first -> Lazy.of(first + email(2).get()));
    assertThat(nested.get()).isEqualTo("u1u2");
    Loader<Integer, Integer> loop =
        loaders()
            .custom(
                "loop",
                keys ->
                    Map.of(
                        1,
                        loaders()
                            .<Integer, Integer>custom("loop", unused -> Map.of())
                            .find(1)
                            .get()
                            .orElse(0)));
    assertThat(failure(() -> loop.find(1).get()))
        .contains("forced inside a function that it depends on");
  }

  @Test
  void aFailedQueryIsRunAgain() {
    Lazy<String> first = email(1);
    db.run("ALTER TABLE users RENAME TO gone");
    assertThat(failure(first::get)).contains("does not exist");
    db.run("ALTER TABLE gone RENAME TO users");
    assertThat(email(1).get()).isEqualTo("u1");
  }

  @Test
  void mapPartitionsKeepsTheOrder() {
    Dataset<String> emails =
        spark()
            .range(2500, 0, -1, 1)
            .mapPartitions(
                Loaders.<Long, String>mapPartitions(
                    Map.of("url", db.url()),
                    (own, id) ->
                        own.table("users").find(id).map(row -> row.orElseThrow().getString(1))),
                Encoders.STRING());
    assertThat(
            Cost.of(
                    db,
                    () ->
                        assertThat(emails.collectAsList())
                            .isEqualTo(db.column("SELECT 'u' || generate_series(2500, 1, -1)")))
                .fetches())
        .isEqualTo(3);
  }

  @Test
  void theCacheIsBoundedByRowsToo() {
    List<Set<Integer>> batches = new ArrayList<>();
    Loader<Integer, List<Integer>> loader =
        loaders()
            .custom(
                "large",
                keys -> {
                  batches.add(Set.copyOf(keys));
                  return Map.of(keys.iterator().next(), Collections.nCopies(6000, 0));
                });
    Stream.of(1, 2, 2, 1).forEach(key -> loader.find(key).get());
    assertThat(batches).containsExactly(Set.of(1), Set.of(2), Set.of(1));
  }

  /** Four tasks run two at a time, and none of them knows of the others. */
  @Test
  void mapPartitionsSharesOneRateAmongItsTasks() {

    long began = db.number("SELECT (1000 * extract(epoch FROM now()))::bigint");
    Dataset<Long> found =
        spark()
            .range(1, 801, 1, 4)
            .mapPartitions(
                Loaders.<Long, Long>mapPartitions(
                    Map.of("url", db.url(), "maxRowsPerSecond", "400"),
                    (own, id) ->
                        own.table("users").find(id).map(row -> row.orElseThrow().getLong(0))),
                Encoders.LONG());
    assertEachOnce(found.collectAsList(), 800);
    // A slow machine only makes the elapsed time longer, so this cannot fail by chance.
    assertThat(db.number("SELECT (1000 * extract(epoch FROM now()))::bigint") - began)
        .isGreaterThanOrEqualTo(1400);
  }

  @Test
  void aPreloadThatMissesByItsSpellingFails() {
    db.extension("citext");
    db.run(
        "CREATE TABLE tags (name extensions.citext PRIMARY KEY); INSERT INTO tags VALUES ('red')",
        "CREATE TABLE things (id int PRIMARY KEY, tag extensions.citext REFERENCES tags); INSERT INTO things VALUES (1, 'red'), (2, NULL), (3, 'RED')");
    try (Loaders own = Loaders.open(Map.of("url", db.url()))) {
      TableLoader things = own.table("things").preload("tag");
      assertThat(things.find(1).get().orElseThrow().toString()).isEqualTo("[1,red,[red]]");
      assertThat(things.find(2).get().orElseThrow().toString()).isEqualTo("[2,null,null]");
      assertThat(failure(() -> things.find(3).get())).contains("Cannot preload tag", "[RED]");
    }
  }
}
