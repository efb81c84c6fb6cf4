package dev.eachbatch.it.read;

import static dev.eachbatch.it.fixture.Sparks.assertEachOnce;
import static dev.eachbatch.it.fixture.Sparks.lines;
import static dev.eachbatch.it.fixture.Sparks.spark;
import static org.assertj.core.api.Assertions.assertThat;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import dev.eachbatch.it.fixture.InSchema;
import java.util.Map;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Jobs written for format("jdbc") give the same schema and rows in JDBC's time zone. */
class JdbcMigrationIT extends InSchema {
  @ParameterizedTest
  @ValueSource(
      strings = {
        "dbtable=t",
        "dbtable=t|driver=org.postgresql.Driver|fetchsize=1000|queryTimeout=0|isolationLevel=READ_COMMITTED",
        "dbtable=t|partitionColumn=id|lowerBound=1|upperBound=50|numPartitions=4",
        "dbtable=t|partitionColumn=day|lowerBound=2024-01-01|upperBound=2024-03-01|numPartitions=2",
        "dbtable=(SELECT id, amount * 2 AS twice, note FROM t WHERE id % 2 = 0) AS sub|partitionColumn=id|lowerBound=1|upperBound=50|numPartitions=3",
        "dbtable=t a JOIN (SELECT id, 1 AS one FROM t) b USING (id)",
        "query=SELECT flag, count(*) AS c, max(at) AS latest, avg(amount) AS mean FROM t GROUP BY flag",
        "prepareQuery=WITH few AS (SELECT id FROM t WHERE id < 9)|query=SELECT * FROM few",
        "dbtable=t|preferTimestampNTZ=true",
        "query=SELECT id, {fn ucase(note)} AS up FROM t WHERE doc ?? 'g' AND wall > {ts '2030-10-26 20:00:00'}",
        "dbtable=t|customSchema=id INT, absent STRING",
        "dbtable=t|customSchema=ID DECIMAL(38,0), amount DOUBLE, small INT, day STRING, bare DECIMAL(10,2), note STRING",
        "dbtable=t|sessionInitStatement=SET IntervalStyle = 'iso_8601'; SET TimeZone = 'Asia/Tokyo'",
        "query=SELECT * FROM scratch|sessionInitStatement=CREATE TEMP TABLE scratch AS SELECT id FROM t",
        "dbtable=t|pushDownPredicate=false|pushDownAggregate=false|pushDownLimit=false|ApplicationName=mine|stringtype=unspecified"
      })
  void sameSchemaAndRows(String job) {
    db.run(
        """
        CREATE TYPE tier AS ENUM ('low', 'high');
        CREATE TABLE t AS SELECT g::bigint AS id, g::smallint AS small, g % 2 = 0 AS flag, (g / 7.0)::real AS ratio,
          g / 7.0::float8 AS score, (g / 3.0)::numeric(12,2) AS amount, g / 8.0 AS bare, nullif('n' || g, 'n7')::varchar(9) AS note,
          md5(g::text)::uuid AS token, date '2024-01-01' + g AS day, timestamp '2030-10-26 12:00' + g * interval '31 min 1 us' AS wall,
          timestamptz '2030-03-30 12:00+00' + g * interval '31 min' AS at, time '01:02:03.004' AS clock, timetz '01:02+05' AS zoned,
          g * interval '1 day 1 hour' AS span, g::money AS cash, g::bit(8) AS bits, (g % 2)::bit(1) AS one_bit, g::bit(8)::varbit AS varying_bits,
          sha256(g::text::bytea) AS hash, jsonb_build_object('g', g) AS doc, ARRAY[g, NULL] AS cells, ARRAY['a', g::text] AS tags,
          'high'::tier AS level, inet '10.0.0.1' + g AS address, g::oid AS object, tstzrange('2024-01-01 00:00+00', NULL) AS period
        FROM generate_series(1, 50) g;
        ALTER TABLE t ADD PRIMARY KEY (id)""");
    Map<String, String> options = db.options(job.split("\\|", -1));
    options.putIfAbsent("preferTimestampNTZ", "false");
    // JDBC prints a range of instants in the JVM's zone.
    options.putIfAbsent("sessionInitStatement", "SET TIME ZONE 'Europe/Berlin'");
    Dataset<Row> ours = spark().read().format("eachbatch").options(options).load();
    if (job.contains("TEMP TABLE")) {
      assertEachOnce(ours, 50);
      return;
    }
    assumeTrue(!spark().version().startsWith("3."), "the types are those of Spark 4's JDBC source");
    Dataset<Row> theirs = spark().read().format("jdbc").options(options).load();
    assertThat(ours.schema().catalogString()).isEqualTo(theirs.schema().catalogString());
    assertThat(lines(ours)).isNotEmpty().containsExactlyInAnyOrderElementsOf(lines(theirs));
  }
}
