"""Running and controlling a backfill."""

from __future__ import annotations

from datetime import timedelta
from typing import Any

from eachbatch._java import Java, errors
from eachbatch._results import BackfillResult, BackfillStatus, DryRun


class Backfill:
    """Changes a table in short parallel batches, each exactly once. See Table.backfill()."""

    def __init__(self, java: Java, backfill: Any) -> None:
        self._java = java
        self._backfill = backfill

    def run(
        self, *, max_batches: int | None = None, max_run_time: timedelta | str | None = None
    ) -> BackfillResult:
        """Starts or resumes it, and returns when it is done or has reached a limit."""
        with errors():
            backfill = self._backfill
            if max_batches is not None:
                backfill = backfill.maxBatches(int(max_batches))
            if max_run_time is not None:
                backfill = backfill.maxRunTime(self._java.duration("max_run_time", max_run_time))
            ran = backfill.run()
            return BackfillResult(ran.rows(), ran.batches(), ran.done(), _status(ran.status()))

    def dry_run(self) -> DryRun:
        """Makes the checks of run(), and says what it would do. It writes nothing."""
        with errors():
            dry = self._backfill.dryRun()
            return DryRun(
                dry.sql(),
                dry.explain(),
                dry.estimatedRows(),
                dry.estimatedBatches(),
                list(dry.advice()),
                dry.toString(),
            )

    def status(self) -> BackfillStatus:
        """This and the next three need only the name, and work from any process."""
        with errors():
            return _status(self._backfill.status())

    def pause(self) -> BackfillStatus:
        """Makes its runners wait. When this returns, no batch is running."""
        with errors():
            return _status(self._backfill.pause())

    def resume(self) -> BackfillStatus:
        """Lets waiting runners go on. It starts none."""
        with errors():
            return _status(self._backfill.resume())

    def restart(self) -> Backfill:
        """Forgets its progress and its definition, so that the next run changes every row again."""
        with errors():
            self._backfill.restart()
        return self


def _status(status: Any) -> BackfillStatus:
    return BackfillStatus(
        status.name(),
        status.state().name(),
        status.percent(),
        status.rows(),
        status.batches(),
        status.done(),
        status.waiting().orElse(None),
        status.error().orElse(None),
    )
