"""Plans, counts, backfills, archives and lookups on one table."""

from __future__ import annotations

from datetime import timedelta
from os import PathLike, fspath
from typing import Callable, Mapping, Sequence

from pyspark.sql import DataFrame, SparkSession

from eachbatch._backfill import Backfill
from eachbatch._calls import call, frame, names, new_name, option_texts, optional_text
from eachbatch._errors import EachBatchError
from eachbatch._plan import Partition, Plan
from eachbatch._results import CountResult


class Table:
    """A PostgreSQL table. It holds no connection, and each call sees the table as it is then."""

    def __init__(self, spark: SparkSession, options: Mapping[str, str]) -> None:
        self._spark = spark
        self._table = {"id": new_name(), "options": call(spark, "options", options=options)}
        call(spark, "table", table=self._table)

    def plan(self) -> Plan:
        """Plans a read of every row without running it, and explains the plan."""
        plan = call(self._spark, "plan", table=self._table)
        return Plan(**{**plan, "partitions": [Partition(**each) for each in plan["partitions"]]})

    def count(
        self, *, max_run_time: timedelta | str | None = None, resume_from: str | None = None
    ) -> CountResult:
        """Counts rows batch by batch. To resume a count that stopped, pass its result's token."""
        limits = {"max_run_time": optional_text(max_run_time), "resume_from": resume_from}
        return CountResult(**call(self._spark, "count", table=self._table, **limits))

    def backfill(
        self,
        name: str,
        *,
        set: str | None = None,
        delete: bool = False,
        statement: str | None = None,
        select: str | Sequence[str] | None = None,
        into: str | Sequence[str] | None = None,
        compute: Callable[[DataFrame], DataFrame] | None = None,
        where: str | None = None,
        index_where: str | None = None,
        lock_rows: bool = True,
        max_failed_rows: int | None = None,
        recurring: bool = False,
    ) -> Backfill:
        """Returns the backfill of this name. To run it, give set, delete, statement or compute.

        compute is given a DataFrame of some rows, with the key and select. It returns the key and
        into. A row in which one of those columns changes meanwhile is computed again.
        """
        if compute is not None and not callable(compute):
            raise EachBatchError("compute takes a function from a DataFrame to a DataFrame.")
        if not isinstance(delete, bool) or not isinstance(lock_rows, bool):
            raise EachBatchError("delete and lock_rows take True or False. A condition is where.")
        backfill = {
            **_shared(name, where, index_where, max_failed_rows, recurring),
            "set": optional_text(set),
            "delete": delete,
            "statement": optional_text(statement),
            "select": None if select is None else names(select),
            "into": None if into is None else names(into),
            "compute": compute is not None,
            "lock_rows": lock_rows,
        }
        return Backfill(self._spark, compute, table=self._table, backfill=backfill)

    def archive(
        self,
        name: str,
        *,
        to: str | PathLike[str],
        where: str | None = None,
        index_where: str | None = None,
        max_failed_rows: int | None = None,
        recurring: bool = False,
    ) -> Backfill:
        """Returns a backfill that moves the rows that match into Parquet files in a folder."""
        backfill = {
            **_shared(name, where, index_where, max_failed_rows, recurring),
            "to": fspath(to),
        }
        return Backfill(self._spark, table=self._table, backfill=backfill)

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
        view = new_name()
        rows.createOrReplaceTempView(view)
        return frame(
            rows.sparkSession,
            "lookup",
            table=self._table,
            rows=view,
            on=dict(pairs),
            select=None if select is None else names(select),
            prefix=prefix,
            how=kind,
        )


def _shared(
    name: str,
    where: str | None,
    index_where: str | None,
    max_failed_rows: int | None,
    recurring: bool,
) -> dict[str, object]:
    """What both a backfill and an archive are given."""
    if not isinstance(recurring, bool):
        raise EachBatchError("recurring takes True or False. It is not a schedule.")
    return {
        "name": name,
        "where": optional_text(where),
        "index_where": optional_text(index_where),
        "max_failed_rows": None if max_failed_rows is None else int(max_failed_rows),
        "recurring": recurring,
    }


def table(spark: SparkSession, **options: object) -> Table:
    """Returns the table that the options name, after checking them against the database.

    The options are those of format("eachbatch"), written batch_rows or batchRows. A duration may
    be a timedelta, and None counts as not given.
    """
    return Table(spark, option_texts(options))
