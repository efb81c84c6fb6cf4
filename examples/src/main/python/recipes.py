"""The Python in the manual, one cell for each example.

PythonIT runs the cells of each page on a fresh copy of ../sql/shop.sql, after the lines above the
first cell, and compares their output with the page. ManualIT checks that the page quotes them.
"""

# ruff: noqa: E402
import sys

from pyspark.sql import SparkSession

url, out = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()

# %% README.md
df = spark.read.format("eachbatch").option("url", url).option("dbtable", "users").load()
df.show(3)

# %% docs/archiving.md
import eachbatch

live = eachbatch.table(spark, url=url, dbtable="orders")
archive = live.archive("old-orders", to=f"{out}/orders", where="updated_at < '2024-02-01'")
print(archive.run().rows, "moved,", live.count().count, "left")
spark.read.parquet(f"{out}/orders").orderBy("id").select("id", "total").show(2)

# %% docs/archiving.md
old = spark.read.parquet(f"{out}/orders").where("user_id = 1")
old.write.format("eachbatch").save(mode="append", url=url, dbtable="orders")
print(live.count().count)

# %% docs/backfilling.md
import eachbatch

users = eachbatch.table(spark, url=url, dbtable="users")
fill = users.backfill("fill-score", set="score = 0", where="score IS NULL")
dry = fill.dry_run()
print(dry.estimated_rows, "rows to scan, in", dry.estimated_batches, "batch")

# %% docs/backfilling.md
run = fill.run(max_run_time="2h")
print(run.rows, run.done)

# %% docs/backfilling.md
users = eachbatch.table(spark, url=url, dbtable="users", batch_rows=25, num_partitions=1)
lowercase = users.backfill("lowercase", set="email = lower(email)")
print(lowercase.run(max_batches=1).done)
print(lowercase.status())
print(lowercase.run().done)

# %% docs/backfilling.md
reset = users.backfill("nightly", set="score = 0", where="admin", recurring=True)
print(reset.run().rows, reset.run().rows)

# %% docs/backfilling.md
orders_table = eachbatch.table(spark, url=url, dbtable="orders")
archive = orders_table.backfill(
    "archive-orders",
    index_where="id < 50",
    statement="""
        WITH moved AS (DELETE FROM orders o USING batch b WHERE o.id = b.id RETURNING o.*)
        INSERT INTO old_orders SELECT * FROM moved""",
)
print(archive.run().rows)
print(orders_table.backfill("drop-large", delete=True, where="total > 290").run().rows)

# %% docs/computing.md
import eachbatch
from pyspark.sql.functions import pandas_udf  # type: ignore[attr-defined]


@pandas_udf("array<float>")
def model(texts):  # type: ignore[no-untyped-def]
    # Call your own model here.
    return texts.map(lambda text: [len(text), text.count("1"), text.count("2")])


users = eachbatch.table(spark, url=url, dbtable="users")
embed = users.backfill(
    "embed",
    where="embedding IS NULL",
    select=["email"],
    into=["embedding"],
    compute=lambda df: df.withColumn("embedding", model("email")),
)
run = embed.run()
print(run.rows, run.done)

# %% docs/computing.md
spark.sql("VALUES ('User1@example.com', 9.5), ('User2@example.com', 7.0)").toDF(
    "email", "score"
).write.parquet(f"{out}/scores")

scores = spark.read.parquet(f"{out}/scores")
join = users.backfill(
    "scores", select="email", into="score", compute=lambda df: df.join(scores, "email")
)
print(join.run().rows)

# %% docs/exporting.md
import eachbatch

shop = eachbatch.database(spark, url=url)
for table in shop.export(f"{out}/shop").tables:
    print(table.name, table.state, table.rows)
print(spark.read.parquet(f"{out}/shop/public.users").count())

# %% docs/exporting.md
tenant = eachbatch.database(
    spark,
    url=url,
    include=["public.*"],
    exclude=["*.old_*"],
    where={"public.orders": "user_id <= 10"},
    drop_columns=["public.users.score"],
    mask={"public.users.email": "left(md5(email), 8)"},
)
tenant.export(f"{out}/tenant")
spark.read.parquet(f"{out}/tenant/public.users").show(2)

# %% docs/exporting.md
order = spark.sql("SELECT 61 AS id, 1 AS user_id, 20 AS total")
order.write.format("eachbatch").save(mode="append", url=url, dbtable="orders")
for table in shop.export(f"{out}/shop").tables:
    print(table.name, table.state, table.moved_rows)

# %% docs/exporting.md
order.write.format("eachbatch").save(mode="append", url=url, dbtable="orders", operation="delete")
report = shop.verify(f"{out}/shop")
print(report.ok, report.equal, [table.state for table in report.tables])
print(report.tables[1].detail.split(": ")[1])

# %% docs/getting-started.md
df = spark.read.format("eachbatch").load(url=url, dbtable="users")
df.where("admin").show(3)

# %% docs/getting-started.md
scores = spark.sql("VALUES (1, 9.5), (2, 7.0)").toDF("id", "score")
scores.write.format("eachbatch").save(mode="append", url=url, dbtable="users", operation="update")
df.show(3)

# %% docs/getting-started.md
import eachbatch

users = eachbatch.table(spark, url=url, dbtable="users")
print(users.backfill("lowercase", set="email = lower(email)").run().rows, "rows changed")

# %% docs/lookups.md
import eachbatch

users = eachbatch.table(spark, url=url, dbtable="users")
clicks = spark.sql("VALUES (7, '/cart'), (8, '/help'), (999, '/')").toDF("user_id", "page")
enriched = users.lookup(clicks, on={"user_id": "id"}, select=["email"], prefix="user_")
enriched.orderBy("user_id").show()

# %% docs/migrating.md
df = (
    spark.read.format("eachbatch")  # was "jdbc"
    .option("url", url)
    .option("dbtable", "users")
    .option("partitionColumn", "id")
    .option("lowerBound", 1)
    .option("upperBound", 100)
    .option("numPartitions", 4)
    .load()
)
print(df.count())

# %% docs/operating.md
import eachbatch

users = eachbatch.table(spark, url=url, dbtable="users")
rate = users.backfill("rate", set="score = 100 / (id % 50)", max_failed_rows=10)
run = rate.run()
print(run.rows, run.done, run.status.state)
for row in rate.failures():
    print(row.key, row.error)

# %% docs/operating.md
mended = users.backfill("rate", set="score = 100 / nullif(id % 50, 0)").amend()
run = mended.retry_failures()
print(run.rows, run.status.state)

# %% docs/operating.md
shop = eachbatch.database(spark, url=url)
for status in shop.backfills():
    print(status.name, status.state, status.rows, status.running)
print(shop.backfill("rate").status().percent)

# %% docs/operating.md
print(shop.backfill("rate").tune(max_rows_per_second=5000, batch_pause="1s").tuning)

# %% docs/reading.md
df = spark.read.format("eachbatch").load(url=url, dbtable="orders")
df.where("total >= 290").select("id", "user_id", "total").show()

# %% docs/reading.md
buyers = spark.read.format("eachbatch").load(
    url=url, dbtable="users", where="EXISTS (SELECT FROM orders o WHERE o.user_id = users.id)"
)
print(buyers.count())

# %% docs/reading.md
totals = spark.read.format("eachbatch").load(
    url=url,
    dbtable="users",
    where="admin",
    batchQuery="SELECT email, total FROM batch b JOIN orders ON user_id = b.id",
)
totals.orderBy("total").show(3)

# %% docs/reading.md
domains = spark.read.format("eachbatch").load(
    url=url, query="SELECT id, split_part(email, '@', 2) AS domain FROM users", key="id"
)
domains.show(2)

# %% docs/reading.md
ids = spark.read.format("eachbatch").load(
    url=url, dbtable="orders", key="user_id", distinctKeys=True
)
ids.show(3)

# %% docs/reading.md
import eachbatch

users = eachbatch.table(spark, url=url, dbtable="users")
result = users.count(max_run_time="1 minute")
while not result.done:
    result = users.count(max_run_time="1 minute", resume_from=result.token)
print(result.count)

# %% docs/snapshots.md
df = spark.read.format("eachbatch").load(url=url, dbtable="orders", snapshot=True)
df.write.parquet(f"{out}/orders")

# %% docs/snapshots.md
import eachbatch

with eachbatch.snapshot(spark, url=url) as snapshot:
    for name in ["users", "orders"]:
        df = spark.read.format("eachbatch").load(url=url, dbtable=name, snapshotId=snapshot.id)
        df.write.parquet(f"{out}/shop/{name}")


# %% docs/streaming.md
def export_orders() -> None:
    orders = spark.readStream.format("eachbatch").load(url=url, dbtable="orders")
    writer = orders.writeStream.trigger(availableNow=True)
    writer.start(f"{out}/orders", checkpointLocation=f"{out}/checkpoint").awaitTermination()
    print(spark.read.parquet(f"{out}/orders").count(), "rows in the copy")


export_orders()
order = spark.sql("SELECT 61 AS id, 1 AS user_id, 20 AS total")
order.write.format("eachbatch").save(mode="append", url=url, dbtable="orders")
export_orders()

# %% docs/streaming.md
changes = spark.readStream.format("eachbatch").load(
    url=url, dbtable="orders", key="updated_at, id", startAfter="'2024-02-29 00:00+00', 59"
)
writer = changes.select("id", "total").writeStream.trigger(availableNow=True)
writer.start(f"{out}/changes", checkpointLocation=f"{out}/changes-checkpoint").awaitTermination()
spark.read.parquet(f"{out}/changes").show()

# %% docs/sync.md
import eachbatch

shop = eachbatch.database(spark, url=url, include=["users", "orders"])
first = shop.sync("lake.shop")

orders_table = eachbatch.table(spark, url=url, dbtable="orders")
orders_table.backfill("refund", set="total = 0", where="id = 7").run()
orders_table.backfill("purge", delete=True, where="id > 58").run()

second = shop.sync("lake.shop")
print(second)
print(spark.table("lake.shop.orders").count())

# %% docs/sync.md
changes = eachbatch.changes(
    spark, "lake.shop.orders", first.tables[0].version, second.tables[0].version
)
for change in changes.orderBy("id", "_change_type").collect():
    print(change.id, change["_change_type"])

# %% docs/sync.md
from datetime import datetime, timedelta, timezone

lag = datetime.now(timezone.utc) - second.moment
print(lag < timedelta(minutes=10))

# %% docs/sync.md
print([table.state for table in shop.verify("lake.shop").tables])

# %% docs/sync.md
with eachbatch.snapshot(spark, url=url) as snapshot:
    token = snapshot.token

orders_table.backfill("discount", set="total = 5", where="id IN (3, 4)").run()
changed = spark.read.format("eachbatch").load(url=url, dbtable="orders", changedSince=token)
print(sorted(row.id for row in changed.collect()))

# %% docs/troubleshooting.md
import eachbatch

try:
    eachbatch.table(spark, url=url, dbtable="users", key="emial")
except eachbatch.EachBatchError as error:
    print(error)

# %% docs/troubleshooting.md
orders = spark.sql("VALUES (1, 1, 5)").toDF("id", "user_id", "total")
try:
    with eachbatch.errors():
        orders.write.format("eachbatch").save(mode="append", url=url, dbtable="orders")
except eachbatch.EachBatchError as error:
    print(error.kind, error.sql_state)

# %% docs/tuning.md
import eachbatch

print(eachbatch.table(spark, url=url, dbtable="users", batch_rows=25).plan())

# %% docs/tuning.md
gentle = eachbatch.table(
    spark,
    url=url,
    dbtable="users",
    batch_time="200ms",
    batch_pause="50ms",
    throttle_query="SELECT count(*) > 50 FROM pg_stat_activity WHERE state = 'active'",
)
print(gentle.backfill("fill-score", set="score = 0").run().status.state)

# %% docs/types.md
df = spark.read.format("eachbatch").load(
    url=url, dbtable="orders", customSchema="total DECIMAL(10,2), updated_at STRING"
)
df.printSchema()

# %% docs/writing.md
new = spark.sql("SELECT 101 AS id, 'new@example.com' AS email")
new.write.format("eachbatch").save(mode="append", url=url, dbtable="users")

df = spark.read.format("eachbatch").load(url=url, dbtable="users")
df.where("id >= 100").show()

# %% docs/writing.md
daily = spark.sql("SELECT DATE'2026-01-01' AS day, 5 AS signups")
daily.write.format("eachbatch").save(url=url, dbtable="daily", primaryKey="day")

again = daily.selectExpr("day", "signups + 1 AS signups")
again.write.format("eachbatch").save(mode="overwrite", url=url, dbtable="daily")
spark.read.format("eachbatch").load(url=url, dbtable="daily").show()

# %% docs/writing.md
orders = spark.read.format("eachbatch").load(url=url, dbtable="orders")
scores = orders.groupBy("user_id").sum("total").toDF("id", "score")
scores.write.format("eachbatch").save(mode="append", url=url, dbtable="users", operation="update")
df.show(2)

# %% docs/writing.md
rows = spark.sql("VALUES (101, 'moved@example.com'), (102, 'next@example.com')").toDF("id", "email")
rows.write.format("eachbatch").save(mode="append", url=url, dbtable="users", operation="upsert")

gone = spark.sql("SELECT 100 AS id")
gone.write.format("eachbatch").save(mode="append", url=url, dbtable="users", operation="delete")
df.where("id >= 100").show()
