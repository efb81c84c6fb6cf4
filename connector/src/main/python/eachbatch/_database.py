"""A whole database, to export, sync or verify."""

from __future__ import annotations

import os
from typing import Any, Mapping, Sequence

from pyspark.sql import SparkSession

from eachbatch._backfill import Backfill, status
from eachbatch._java import EachBatchError, Java, errors, names
from eachbatch._report import Report, TableReport
from eachbatch._results import BackfillStatus


class Database:
    """The chosen tables of a database. It holds no connection. See database()."""

    def __init__(self, java: Java, database: Any) -> None:
        self._java = java
        self._database = database

    def export(self, dir: str | os.PathLike[str]) -> Report:
        """Makes the folder hold the tables as Parquet, all at one moment.

        Run again, it resumes or refreshes: it keeps each part that it can prove unchanged.
        """
        with errors():
            return _report(self._database.export(os.fspath(dir)))

    def dry_run(self, dir: str | os.PathLike[str]) -> Report:
        """Makes the checks of export(), and gives sizes and strategies. It writes nothing."""
        with errors():
            return _report(self._database.dryRun(os.fspath(dir)))

    def sync(self, namespace: str) -> Report:
        """Makes a namespace of an Iceberg or Delta catalog hold the tables, all at one moment.

        Run again, it merges the changed rows and removes the deleted ones. If a table fails, it
        raises once the others are done.
        """
        with errors():
            return _report(self._database.sync(namespace))

    def dry_run_sync(self, namespace: str) -> Report:
        """Makes the checks of sync(), and says which tables it would load whole."""
        with errors():
            return _report(self._database.dryRunSync(namespace))

    def verify(self, dir: str | os.PathLike[str]) -> Report:
        """Compares an export's folder, or a synced namespace, with the database.

        It goes by the choices that the copy was made with. A copy stores no mask's SQL, so a
        masked column is compared only if this database has its mask.
        """
        with errors():
            return _report(self._database.verify(os.fspath(dir)))

    def backfills(self) -> list[BackfillStatus]:
        """The backfills of every schema's ledger that the role may read."""
        with errors():
            return [status(details) for details in self._database.backfills()]

    def backfill(self, name: str) -> Backfill:
        """One of those, to watch and control without naming its table."""
        with errors():
            return Backfill(self._java, self._database.backfill(name))


def database(
    spark: SparkSession,
    *,
    include: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    where: Mapping[str, str] | None = None,
    drop_columns: str | Sequence[str] | None = None,
    mask: Mapping[str, str] | None = None,
    **options: object,
) -> Database:
    """Chooses tables by pg_dump's patterns; by default, all of them.

    where maps a table to a condition, and mask a column to an expression, in PostgreSQL's SQL. The
    options are those of table(), without dbtable, and max_connections.

    A copy remembers its choices. A run that would show what it hides, or erase what it holds, is
    refused unless it has replace_choices=True.
    """
    java = Java(spark)
    chosen = java.open("database", options)
    with errors():
        lists = {"include": include, "exclude": exclude, "dropColumns": drop_columns}
        for method, texts in lists.items():
            chosen = getattr(chosen, method)(java.strings(names(texts or [])))
        for method, pairs in {"where": where or {}, "mask": mask or {}}.items():
            if not isinstance(pairs, Mapping) or not all(
                isinstance(v, str) for v in pairs.values()
            ):
                raise EachBatchError(f"{method} takes a dict from each name to its SQL, as text.")
            for name, sql in pairs.items():
                chosen = getattr(chosen, method)(name, sql)
    return Database(java, chosen)


def _report(report: Any) -> Report:
    tables = [
        TableReport(
            table.name(),
            table.state().name(),
            table.strategy(),
            table.rows(),
            table.parts(),
            table.bytes(),
            table.movedRows(),
            table.movedParts(),
            table.movedBytes(),
            table.detail(),
            table.deletedRows(),
        )
        for table in report.tables()
    ]
    return Report(report.ok(), tables, list(report.notes()), report.toString(), report.equal())
