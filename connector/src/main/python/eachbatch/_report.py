"""What an export, a sync and a verification return."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class TableReport:
    """One table: what its copy holds, and what this run has moved.

    After an export, state is WRITTEN, UNCHANGED or REMOVED; after a sync, WRITTEN, UNCHANGED,
    MERGED or RELOADED; after verify(), EQUAL, CHANGED or DAMAGED. In a dry run it is PLANNED, and
    rows and bytes are estimates of what the server holds. After a sync, version is the copy's
    Iceberg snapshot id or Delta version, for changes().
    """

    name: str
    state: str
    strategy: str
    rows: int
    parts: int
    bytes: int
    moved_rows: int
    moved_parts: int
    moved_bytes: int
    detail: str
    deleted_rows: int = 0
    version: int = 0
    seconds: float = 0


@dataclass(frozen=True, repr=False)
class Report:
    """What an export, a sync or a verification has done or found. It prints as a table.

    ok is false if the copy is damaged or not complete. equal is true if verify() has found each
    table EQUAL, and was given each mask: check that before you delete what you have copied. moment
    is the time of the database that the copy shows.
    """

    ok: bool
    tables: list[TableReport]
    notes: list[str]
    _text: str
    equal: bool
    moment: datetime

    def __repr__(self) -> str:
        return self._text
