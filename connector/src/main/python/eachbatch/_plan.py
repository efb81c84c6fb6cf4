"""The result of Table.plan()."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape


@dataclass(frozen=True)
class Partition:
    """One Spark task: how many batches it has, and the ranges of the first and the last."""

    batches: int
    first: str
    last: str


@dataclass(frozen=True, repr=False)
class Plan:
    """How a read of every row would run, and why. Print it for a summary."""

    key: str
    strategy: str
    batch_rows: int
    sampled: bool
    sql: str
    walk_sql: str
    partitions: list[Partition]
    advice: list[str]
    _text: str

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(self._text)}</pre>'
