"""eachbatch for PySpark: export a database; plan, count, backfill, archive and look up its tables.

Reading and writing need only format("eachbatch"). Each call works on a classic SparkSession, and
through Spark Connect if the server has the jar.
"""

from eachbatch._backfill import Backfill
from eachbatch._database import Database, changes, database
from eachbatch._errors import EachBatchError, errors
from eachbatch._install import configure, jar
from eachbatch._plan import Partition, Plan
from eachbatch._report import Report, TableReport
from eachbatch._results import BackfillFailure, BackfillResult, BackfillStatus, CountResult, DryRun
from eachbatch._snapshot import Snapshot, snapshot
from eachbatch._table import Table, table

__all__ = [
    "Backfill",
    "BackfillFailure",
    "BackfillResult",
    "BackfillStatus",
    "CountResult",
    "Database",
    "DryRun",
    "EachBatchError",
    "Partition",
    "Plan",
    "Report",
    "Snapshot",
    "Table",
    "TableReport",
    "changes",
    "configure",
    "database",
    "errors",
    "jar",
    "snapshot",
    "table",
]
