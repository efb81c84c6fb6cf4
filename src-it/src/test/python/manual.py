"""Runs the cells of recipes.py, and prints each cell's heading before its output.

Each page has fresh tables and fresh variables, so that it works for a reader who starts there.
A page may add to the tables, in a file of its own name beside the sample.
"""

import itertools
import re
import sys
from pathlib import Path

from pyspark.sql import SparkSession

recipes, sample, url, pages = sys.argv[1:]
spark = SparkSession.builder.getOrCreate()
database = spark._jvm.org.postgresql.Driver().connect(url, spark._jvm.java.util.Properties())
preamble, *rest = re.split(r"(?m)^# %% (.*)\n", Path(recipes).read_text())

for page, cells in itertools.groupby(zip(rest[::2], rest[1::2]), key=lambda cell: cell[0]):
    if not re.fullmatch(pages, page):
        continue
    own = Path(sample).with_name(f"{Path(page).stem}.sql")
    database.createStatement().execute(
        "DROP SCHEMA public CASCADE; CREATE SCHEMA public;"
        + "".join(file.read_text() for file in (Path(sample), own) if file.exists())
    )
    sys.argv[1:] = [url, f"out/{Path(page).stem}"]
    variables = {}
    exec(preamble, variables)
    for _, code in cells:
        print("# %%", page, flush=True)
        exec(compile(code, page, "exec"), variables)
