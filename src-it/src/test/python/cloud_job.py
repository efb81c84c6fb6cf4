"""Syncs s, t and u, changes u, and syncs again. The first reads of s and t wait at the gate."""

import sys

import eachbatch
from pyspark.sql import SparkSession

url = sys.argv[1]
spark = SparkSession.builder.getOrCreate()
gate = "CASE WHEN n = 700 THEN gate() ELSE true END"
shop = eachbatch.database(spark, url=url, include=["s", "t", "u"], where={"s": gate, "t": gate})
# A job has as many tasks as the cluster has cores at its start.
while spark.sparkContext._jsc.sc().getExecutorMemoryStatus().size() < 3:
    spark.range(1).collect()
print(*[table.state for table in shop.sync("lake.shop").tables])

u = eachbatch.table(spark, url=url, dbtable="u")
u.backfill("raise", set="v = n", where="n % 100 = 0").run()
u.backfill("purge", delete=True, where="n % 100 = 1").run()
print(*[table.state for table in shop.sync("lake.shop").tables])
print("equal", shop.verify("lake.shop").equal)
