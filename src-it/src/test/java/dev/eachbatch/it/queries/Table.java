package dev.eachbatch.it.queries;

import java.util.List;
import java.util.Locale;

/**
 * The PostgreSQL tables of the random queries. All have the same columns, so that any can stand
 * where another does, and differ in how they can be read.
 */
public enum Table {
  INT_KEY("g", "id", "ALTER TABLE @ ADD PRIMARY KEY (id); CREATE INDEX ON @ (ref)"),
  COMPOSITE_KEY(
      "g / 3",
      "id, ref",
      "UPDATE @ SET ref = place % 3 + id * 7 % 150; ALTER TABLE @ ADD PRIMARY KEY (id, ref)"),
  TEXT_KEY(
      "g / 2",
      "name",
      "UPDATE @ SET name = md5(place::text)::uuid; ALTER TABLE @ ADD PRIMARY KEY (name)"),
  UUID_KEY(
      "g",
      "name",
      "ALTER TABLE @ ALTER name TYPE uuid USING md5(place::text)::uuid, ADD PRIMARY KEY (name)"),
  PARTITIONED(
      "g + g / 4",
      "id",
      """
      ALTER TABLE @ RENAME TO whole;
      CREATE TABLE @ (LIKE whole, PRIMARY KEY (id)) PARTITION BY RANGE (id);
      CREATE TABLE low PARTITION OF @ FOR VALUES FROM (MINVALUE) TO (20);
      CREATE TABLE middle PARTITION OF @ FOR VALUES FROM (20) TO (200);
      CREATE TABLE high PARTITION OF @ DEFAULT;
      INSERT INTO @ TABLE whole;
      DROP TABLE whole"""),
  NO_INDEX("nullif(g % 200, 7)", Table.COLUMNS, "INSERT INTO @ SELECT * FROM @ WHERE id < 30"),
  PLAIN_INDEX(
      "nullif(g % 150, 9)",
      Table.COLUMNS, "INSERT INTO @ SELECT * FROM @ WHERE id < 10; CREATE INDEX ON @ (id)"),
  /** This table holds a value that Spark's decimal cannot. */
  WITH_NAN(
      "g", "id", "UPDATE @ SET price = 'NaN' WHERE id = 150; ALTER TABLE @ ADD PRIMARY KEY (id)");

  static final String COLUMNS = "id, ref, name, v, tag, price";

  private final String id;
  private final String totalOrder;
  private final String changes;

  Table(String id, String totalOrder, String changes) {
    this.id = id;
    this.totalOrder = totalOrder;
    this.changes = changes;
  }

  public String sqlName() {
    return name().toLowerCase(Locale.ROOT);
  }

  /** Returns an ORDER BY under which only identical rows tie. */
  String totalOrder() {
    return totalOrder;
  }

  public List<String> statements() {
    int salt = List.of(values()).indexOf(this);
    return List.of(
        "CREATE TABLE %s AS %s".formatted(sqlName(), rows(id, 400, salt)),
        (changes + "; ALTER TABLE @ DROP place").replace("@", sqlName()),
        "VACUUM ANALYZE " + sqlName());
  }

  /** Returns a query for rows with repeated values, and with NULLs in every column but the id. */
  static String rows(String id, int count, int salt) {
    return """
        SELECT g AS place, %1$s AS id,
          CASE WHEN h %% 11 > 0 THEN h / 11 %% 150 END AS ref,
          CASE WHEN h %% 13 > 0 THEN md5((h / 13 %% 200)::text)::uuid::text END COLLATE "C" AS name,
          CASE WHEN h %% 7 > 0 THEN h / 7 %% 50 END AS v,
          (ARRAY['x', 'y', 'z'])[h / 17 %% 4] COLLATE "C" AS tag,
          CASE WHEN h %% 19 > 0 THEN h / 19 %% 5000 / 100.0 END::numeric(8, 2) AS price
        FROM generate_series(1, %2$d) g, abs(hashint4(g + 1000 * %3$d)) h"""
        .formatted(id, count, salt);
  }
}
