"""A whole database, to export, sync or verify."""

from __future__ import annotations

import os
from datetime import datetime, timezone
from typing import Any, Mapping, Sequence

from pyspark.sql import DataFrame, SparkSession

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
    java = Java(spark)
    properties = {f"tableProperties.{name}": v for name, v in (table_properties or {}).items()}
    chosen = java.open("database", {**options, **properties})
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


def changes(spark: SparkSession, table: str, from_version: int, to_version: int) -> DataFrame:
    """The rows that differ between two versions of a synced table, as two reports give them.

    The column _change_type is insert, delete, update_preimage or update_postimage.
    """
    return DataFrame(Java(spark).call("changes", table, from_version, to_version), spark)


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
            table.version(),
            table.time().toMillis() / 1000,
        )
        for table in report.tables()
    ]
    moment = datetime.fromtimestamp(report.moment().toEpochMilli() / 1000, timezone.utc)
    notes = list(report.notes())
    return Report(report.ok(), tables, notes, report.toString(), report.equal(), moment)
