"""Snapshots, which let several tables or actions read a database at one moment."""

from __future__ import annotations

from pyspark.sql import SparkSession

from eachbatch._calls import call, option_texts


class Snapshot:
    """One moment of a database. Reads see it through option("snapshotId", snapshot.id).

    An open snapshot holds back vacuum, so close it, or use it in a with statement. token is text
    to store: pass it as changedSince to read the rows written after this snapshot.
    """

    def __init__(self, spark: SparkSession, id: str, token: str) -> None:
        self._spark = spark
        self.id = id
        self.token = token

    def close(self) -> None:
        """Releases the snapshot. Reads that still use it fail."""
        call(self._spark, "close_snapshot", id=self.id)

    def __enter__(self) -> Snapshot:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"snapshot {self.id}"


def snapshot(spark: SparkSession, **options: object) -> Snapshot:
    """Opens a snapshot. It takes the options of table(), except dbtable."""
    return Snapshot(spark, **call(spark, "snapshot", options=option_texts(options)))
