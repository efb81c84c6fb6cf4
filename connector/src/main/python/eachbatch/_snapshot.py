"""Snapshots, which let several tables or actions read a database at one moment."""

from __future__ import annotations

from typing import Any

from pyspark.sql import SparkSession

from eachbatch._java import Java, errors


class Snapshot:
    """One moment of a database. Reads see it through option("snapshotId", snapshot.id).

    An open snapshot holds back vacuum, so close it, or use it in a with statement.
    """

    def __init__(self, snapshot: Any) -> None:
        self._snapshot = snapshot
        self.id: str = snapshot.id()

    @property
    def token(self) -> str:
        """Text to store. Pass it as changedSince to read the rows written after this snapshot."""
        with errors():
            return str(self._snapshot.token())

    def close(self) -> None:
        """Releases the snapshot. Reads that still use it fail."""
        self._snapshot.close()

    def __enter__(self) -> Snapshot:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"snapshot {self.id}"


def snapshot(spark: SparkSession, **options: object) -> Snapshot:
    """Opens a snapshot. It takes the options of table(), except dbtable."""
    return Snapshot(Java(spark).open("snapshot", options))
