"""The Python API, on a table t of the keys 1 to 100. SPARK_REMOTE makes it use Spark Connect."""

import os
import signal
import sys
import threading
import time
import traceback
from datetime import timedelta
from pathlib import Path

import eachbatch
from pyspark.sql import SparkSession
from pyspark.sql.functions import udf

url = sys.argv[1]
spark = SparkSession.builder.getOrCreate()


def caught(work):
    try:
        work()
    except eachbatch.EachBatchError as error:
        return error
    raise AssertionError("no error")


def failure(work):
    return str(caught(work))


def kind(work):
    error = caught(work)
    return error.kind, error.sql_state


t = eachbatch.table(
    spark,
    url=url,
    dbtable="t",
    batch_rows=10,
    numPartitions=1,
    key=["n"],
    where=None,
    snapshot=False,
    lock_timeout=timedelta(seconds=2),
)
plan = t.plan()
assert (plan.key, plan.strategy, plan.batch_rows, plan.advice) == ("n", "index", 10, [])
assert plan.partitions == [eachbatch.Partition(10, "[.., 11)", "[91, ..)")]
assert "strategy    index" in repr(plan) and "&lt;" in plan._repr_html_()

first = t.count(max_run_time=timedelta(0))
assert (first.count, first.done) == (10, False)
assert t.count(resume_from=first.token).count == 100

backfill = t.backfill("raise", set="v = v + 1", where="n > 10", index_where="n <= 90")
assert backfill.status().state == "NOT_STARTED"
assert "SET v = v + 1" in backfill.dry_run().sql
assert backfill.run(max_batches=3).rows == 20
assert t.backfill("raise").pause().state == "PAUSED"
assert t.backfill("raise").resume().waiting is None
assert backfill.run(max_run_time="1 Minute").status == eachbatch.BackfillStatus(
    "raise", "DONE", 100.0, 80, 9, True, None, None
)
assert backfill.restart().run().rows == 80
assert kind(t.backfill("null", set="v = NULL").run) == ("DATA", "23502")
bad = t.backfill("bad", set="v = v + 0 / (n - 5)", max_failed_rows=1, recurring=True)
assert bad.run().status.failed_rows == 1 and bad.run().rows == 99
assert [(row.key, row.sql_state) for row in bad.failures()] == [(["5"], "22012")]
spark.conf.set("spark.datasource.eachbatch.url", url)
everything = eachbatch.database(spark)
# It keeps the defaults that it was made with.
spark.conf.set("spark.datasource.eachbatch.url", "another")
spark.conf.set("spark.datasource.eachbatch.user", "another")
assert "bad" in [each.name for each in everything.backfills()]
spark.conf.unset("spark.datasource.eachbatch.url")
spark.conf.unset("spark.datasource.eachbatch.user")
assert "is None" in str(caught(lambda: everything.sync(None)))
assert everything.backfill("bad").tune(batch_rows=7, gentle=None).tuning == {"batchRows": "7"}
assert t.backfill("bad", set="v = v").amend().retry_failures().done
assert t.backfill("bad", set="v = v").run().finished_earlier == bad.status().finished_at
assert any(each.summary.startswith("bad of") for each in everything.backfills())
assert kind(t.backfill("typo", set="w = 1").run) == ("CONFIGURATION", "42703")
assert kind(lambda: t.lookup(None, on="n", how="outer")) == ("CONFIGURATION", None)
assert t.backfill("drop", delete=True, where="n > 95").run().rows == 5
assert t.backfill("none", statement="SELECT FROM batch WHERE false", lock_rows=False).run().done


def spark_call(work):
    with eachbatch.errors():
        work()


reader = spark.read.format("eachbatch").option("url", url)
missing = caught(lambda: spark_call(lambda: reader.load(dbtable="u").count()))
assert missing.kind == "CONFIGURATION" and str(missing).startswith("Table u does not"), missing
writer = spark.sql("SELECT 1 AS n").write.format("eachbatch").mode("append")
twice = caught(lambda: spark_call(lambda: writer.save(url=url, dbtable="t")))
assert (twice.kind, twice.sql_state) == ("DATA", "23505")
assert "duplicate key" in str(twice) and "\tat " not in str(twice), twice
assert "Exception" not in str(twice) + str(missing)


def await_running(running):
    while slow.status().running != running:
        time.sleep(0.05)


def interrupt():
    await_running(True)
    os.kill(os.getpid(), signal.SIGINT)


slow = eachbatch.table(spark, url=url, dbtable="t", throttle_query="SELECT true").backfill(
    "slow", set="v = v"
)
# A shell starts a program in the background with Ctrl-C turned off.
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=interrupt).start()
try:
    slow.run()
    raise AssertionError("not interrupted")
except KeyboardInterrupt:
    await_running(False)

doubled = spark.range(1, 41).selectExpr("int(id) AS n", "int(id) AS v", "0 AS w")
doubled.write.format("eachbatch").save(url=url, dbtable="doubled", mode="overwrite", primaryKey="n")
numbers = eachbatch.table(spark, url=url, dbtable="doubled", batch_rows=10, num_partitions=1)


def double(compute):
    return numbers.backfill("double", select="v", into=["W"], compute=compute)


def no_model(value):
    raise ValueError("no model")


def edited_once(rows):
    if not rounds:
        numbers.backfill("edit", set="v = 100", where="n = 1").run()
    rounds.append(rows.columns)
    return rows.withColumn("w", udf(lambda v: 2 * v, "int")("v"))


rounds = []
try:
    double(no_model).run()
    raise AssertionError("no error")
except ValueError as error:
    assert traceback.extract_tb(error.__traceback__)[-1].name == "no_model"
assert "ValueError('no model')" in double(None).status().error
in_udf = failure(double(lambda rows: rows.withColumn("w", udf(no_model, "int")("v"))).run)
assert "in no_model" in in_udf and "ValueError: no model" in in_udf, in_udf
assert "returned NoneType" in failure(double(lambda rows: None).run)
assert 'no column "w"' in failure(double(lambda rows: rows).run)
assert "takes a function" in failure(lambda: double("v * 2"))
assert double(edited_once).dry_run().estimated_rows == 40
assert double(edited_once).run().rows == 40
assert len(rounds) > 1 and rounds[0] == ["n", "v"], rounds
assert numbers.archive("move", to=Path("moved").absolute(), where="w = 2 * v").run().rows == 40
assert spark.read.parquet(str(Path("moved").absolute())).selectExpr("sum(w)").first()[0] == 1838

keys = spark.range(90, 100).toDF("n").cache()
assert t.lookup(keys, on="n", how=" Inner").count() == 6
assert t.lookup(keys, on={"n": "n"}, select="v", prefix="t_").first().asDict() == {
    "n": 90,
    "t_v": 2,
}

assert keys.storageLevel.useMemory

mask = {"t.v": "-n + 0 * length('pepper')"}
shop = eachbatch.database(
    spark, url=url, include="t", where={"t": "n <= 9"}, mask=mask, max_connections=2
)
assert "--packages org.apache.hadoop:hadoop-aws:3." in failure(lambda: shop.export("s3a://a/b"))
assert shop.dry_run("copy").tables[0].state == "PLANNED"
assert [(each.state, each.moved_rows) for each in shop.export(Path("copy")).tables] == [
    ("WRITTEN", 9)
]
assert spark.read.parquet("copy/*.t").selectExpr("sum(v)").first()[0] == -45
assert shop.verify("copy").equal
forgetful = caught(lambda: eachbatch.database(spark, url=url, include="t").export("copy"))
assert "would be shown" in str(forgetful) and forgetful.table.endswith(".t")
assert eachbatch.database(spark, url=url, include="t", replace_choices=True).export("copy").ok
assert "takes a dict" in failure(lambda: eachbatch.database(spark, url=url, mask={"t.v": None}))
typo = eachbatch.database(spark, url=url, include=["t"], drop_columns="t.w")
assert kind(lambda: typo.export("copy")) == ("CONFIGURATION", None)

with eachbatch.snapshot(spark, url=url) as snapshot:
    frozen = eachbatch.table(spark, url=url, dbtable="t", snapshot_id=snapshot.id)
    t.backfill("empty", delete=True).run()
    assert frozen.count().count == 95
assert "is lost" in failure(frozen.count)
assert caught(frozen.count).kind == "CHANGED"

assert failure(lambda: eachbatch.table(spark, url=url, dbtable="u")).startswith("Table u does not")
assert failure(lambda: t.count(max_run_time=5)).startswith('max_run_time is "5"')
assert failure(lambda: t.backfill("x", delete="n > 5")).startswith("delete and lock_rows take")
assert failure(lambda: t.lookup(keys, on="n", how="outer")) == 'how is "outer": give left or inner.'
assert "must be a SparkSession" in failure(lambda: eachbatch.table(url))
assert not [row for row in spark.sql("SET").collect() if "eachbatch.secret" in row.key]
print("all passed with", type(spark).__module__)
