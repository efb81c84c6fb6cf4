"""A whole database, to export, sync or verify."""

from __future__ import annotations

import os
from typing import Mapping, Sequence

from pyspark.sql import DataFrame, SparkSession

from eachbatch._backfill import Backfill, status
from eachbatch._calls import call, frame, instant, names, option_texts
from eachbatch._errors import EachBatchError
from eachbatch._report import Report, TableReport
from eachbatch._results import BackfillStatus


class Database:
    """The chosen tables of a database. It holds no connection. See database()."""

    def __init__(self, spark: SparkSession, choices: Mapping[str, object]) -> None:
        self._spark = spark
        self._choices = choices
        call(spark, "database", database=choices)

    def export(self, dir: str | os.PathLike[str]) -> Report:
        """Makes the folder hold the tables as Parquet, all at one moment.

        Run again, it resumes or refreshes: it keeps each part that it can prove unchanged.
        """
        return self._copy("export", os.fspath(dir))

    def dry_run(self, dir: str | os.PathLike[str]) -> Report:
        """Makes the checks of export(), and gives sizes and strategies. It writes nothing."""
        return self._copy("dry_run", os.fspath(dir))

    def sync(self, namespace: str) -> Report:
        """Makes a namespace of an Iceberg or Delta catalog hold the tables, all at one moment.

        Run again, it merges the changed rows and removes the deleted ones. If a table fails, it
        raises once the others are done.
        """
        return self._copy("sync", namespace)

    def dry_run_sync(self, namespace: str) -> Report:
        """Makes the checks of sync(), and says which tables it would load whole."""
        return self._copy("dry_run_sync", namespace)

    def verify(self, dir: str | os.PathLike[str]) -> Report:
        """Compares an export's folder, or a synced namespace, with the database.

        It goes by the choices that the copy was made with. A copy stores no mask's SQL, so a
        masked column is compared only if this database has its mask.
        """
        return self._copy("verify", os.fspath(dir))

    def backfills(self) -> list[BackfillStatus]:
        """The backfills of every schema's ledger that the role may read."""
        return [status(each) for each in call(self._spark, "backfills", database=self._choices)]

    def backfill(self, name: str) -> Backfill:
        """One of those, to watch and control without naming its table."""
        return Backfill(self._spark, database=self._choices, backfill={"name": name})

    def _copy(self, job: str, copy: str) -> Report:
        report = call(self._spark, job, database=self._choices, copy=copy)
        tables = [TableReport(**table) for table in report["tables"]]
        return Report(**{**report, "tables": tables, "moment": instant(report["moment"])})


def database(
    spark: SparkSession,
    *,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    where: Mapping[str, str] | None = None,
    drop_columns: str | Sequence[str] | None = None,
    mask: Mapping[str, str] | None = None,
    table_properties: Mapping[str, object] | None = None,
    **options: object,
) -> Database:
    """Chooses tables by pg_dump's patterns; by default, all of them.

    where maps a table to a condition, and mask a column to an expression, in PostgreSQL's SQL. The
    options are those of table(), without dbtable, and max_connections. A sync sets table_properties
    on each table that it creates.

    A copy remembers its choices. A run that would show what it hides, or erase what it holds, is
    refused unless it has replace_choices=True.
    """
    for argument, pairs in {"where": where or {}, "mask": mask or {}}.items():
        if not isinstance(pairs, Mapping) or not all(isinstance(v, str) for v in pairs.values()):
            raise EachBatchError(f"{argument} takes a dict from each name to its SQL, as text.")
    properties = {f"tableProperties.{name}": v for name, v in (table_properties or {}).items()}
    choices = {
        "options": call(spark, "options", options=option_texts({**options, **properties})),
        "include": names(include or []),
        "exclude": names(exclude or []),
        "drop_columns": names(drop_columns or []),
        "where": dict(where or {}),
        "mask": dict(mask or {}),
    }
    return Database(spark, choices)


def changes(spark: SparkSession, table: str, from_version: int, to_version: int) -> DataFrame:
    """The rows that differ between two versions of a synced table, as two reports give them.

    The column _change_type is insert, delete, update_preimage or update_postimage.
    """
    versions = {"from_version": int(from_version), "to_version": int(to_version)}
    return frame(spark, "changes", copy=table, **versions)
