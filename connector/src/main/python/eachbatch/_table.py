"""Plans, counts, backfills and lookups on one table."""

from __future__ import annotations

from datetime import timedelta
from typing import Any, Mapping, Sequence

from pyspark.sql import DataFrame, SparkSession

from eachbatch._backfill import Backfill
from eachbatch._java import EachBatchError, Java, errors, names
from eachbatch._plan import Partition, Plan
from eachbatch._results import CountResult


class Table:
    """A PostgreSQL table. It holds no connection, and each call sees the table as it is then."""

    def __init__(self, java: Java, table: Any) -> None:
        self._java = java
        self._table = table

    def plan(self) -> Plan:
        """Plans a read of every row without running it, and explains the plan."""
        with errors():
            plan = self._table.plan()
            return Plan(
                plan.key(),
                plan.strategy(),
                plan.batchRows(),
                plan.sampled(),
                plan.sql(),
                plan.walkSql(),
                [Partition(p.batches(), p.first(), p.last()) for p in plan.partitions()],
                list(plan.advice()),
                plan.toString(),
            )

    def count(
        self, *, max_run_time: timedelta | str | None = None, resume_from: str | None = None
    ) -> CountResult:
        """Counts rows batch by batch. To resume a count that stopped, pass its result's token."""
        with errors():
            count = self._table.count().resumeFrom(resume_from)
            if max_run_time is not None:
                count = count.maxRunTime(self._java.duration("max_run_time", max_run_time))
            result = count.run()
            return CountResult(result.count(), result.done(), result.token())

    def backfill(
        self,
        name: str,
        *,
        set: str | None = None,
        delete: bool = False,
        statement: str | None = None,
        where: str | None = None,
        index_where: str | None = None,
        lock_rows: bool = True,
        max_failed_rows: int | None = None,
        recurring: bool = False,
    ) -> Backfill:
        """Returns the backfill of this name. To run it, give set, delete or statement."""
        if not isinstance(delete, bool) or not isinstance(lock_rows, bool):
            raise EachBatchError("delete and lock_rows take True or False. A condition is where.")
        if not isinstance(recurring, bool):
            raise EachBatchError("recurring takes True or False. It is not a schedule.")
        texts = {"set": set, "statement": statement, "where": where, "indexWhere": index_where}
        with errors():
            backfill = self._table.backfill(name).lockRows(lock_rows)
            for method, sql in texts.items():
                if sql is not None:
                    backfill = getattr(backfill, method)(str(sql))
            if max_failed_rows is not None:
                backfill = backfill.maxFailedRows(int(max_failed_rows))
            return Backfill(self._java, backfill.delete() if delete else backfill, recurring)

    def lookup(
        self,
        rows: DataFrame,
        *,
        on: str | Sequence[str] | Mapping[str, str],
        select: str | Sequence[str] | None = None,
        prefix: str = "",
        how: str = "left",
    ) -> DataFrame:
        """Joins the rows with the table, and fetches only the keys that they have.

        on maps the DataFrame's columns to the table's, or lists the names that both have.
        """
        kind = how.strip().lower()
        if kind not in ("left", "inner"):
            raise EachBatchError(f'how is "{how}": give left or inner.')
        pairs = on if isinstance(on, Mapping) else {name: name for name in names(on)}
        with errors():
            lookup = self._table.lookup(rows._jdf).prefix(prefix)
            for column, table_column in pairs.items():
                lookup = lookup.on(column, table_column)
            if select is not None:
                lookup = lookup.select(self._java.strings(names(select)))
            return DataFrame(getattr(lookup, kind)(), self._java.spark)


def table(spark: SparkSession, **options: object) -> Table:
    """Returns the table that the options name, after checking them against the database.

    The options are those of format("eachbatch"), written batch_rows or batchRows. A duration may
    be a timedelta, and None counts as not given.
    """
    java = Java(spark)
    return Table(java, java.open("table", options))
