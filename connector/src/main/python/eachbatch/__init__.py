"""eachbatch for PySpark: plan, count, backfill and look up PostgreSQL tables.

Reading and writing need only format("eachbatch"). Import this after the SparkSession has started,
which is when Spark puts the jar on Python's path.
"""

from eachbatch._backfill import Backfill
from eachbatch._java import EachBatchError, errors
from eachbatch._plan import Partition, Plan
from eachbatch._results import BackfillResult, BackfillStatus, CountResult, DryRun
from eachbatch._snapshot import Snapshot, snapshot
from eachbatch._table import Table, table

__all__ = [
    "Backfill",
    "BackfillResult",
    "BackfillStatus",
    "CountResult",
    "DryRun",
    "EachBatchError",
    "Partition",
    "Plan",
    "Snapshot",
    "Table",
    "errors",
    "snapshot",
    "table",
]
