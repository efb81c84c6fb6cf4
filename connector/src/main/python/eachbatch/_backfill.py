"""Running and controlling a backfill."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone
from typing import Any

from eachbatch._java import Java, errors, text
from eachbatch._results import BackfillFailure, BackfillResult, BackfillStatus, DryRun


class Backfill:
    """Changes a table in short parallel batches, each exactly once. See Table.backfill()."""

    def __init__(self, java: Java, backfill: Any, recurring: bool = False) -> None:
        self._java = java
        self._recurring = recurring
        self._backfill = backfill.recurring(recurring)

    def run(
        self, *, max_batches: int | None = None, max_run_time: timedelta | str | None = None
    ) -> BackfillResult:
        """Starts or resumes it, and returns when it has finished or has reached a limit."""
        with errors(), self._java.interruptible():
            earlier = None if self._recurring else _time(self._backfill.status().finishedAt())
            backfill = self._backfill
            if max_batches is not None:
                backfill = backfill.maxBatches(int(max_batches))
            if max_run_time is not None:
                backfill = backfill.maxRunTime(self._java.duration("max_run_time", max_run_time))
            return self._result(backfill.run(), earlier)

    def retry_failures(self) -> BackfillResult:
        """Does its work once more on the rows that are set aside. Those that fail again stay."""
        with errors(), self._java.interruptible():
            return self._result(self._backfill.retryFailures(), None)

    def amend(self) -> Backfill:
        """Stores this SQL under its name, and keeps its position. Runners of the old SQL fail."""
        with errors():
            self._backfill.amend()
        return self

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
        """This and all that follow need only the name, and work from any process."""
        with errors():
            return status(self._backfill.status())

    def failures(self) -> list[BackfillFailure]:
        """The rows that are set aside."""
        with errors():
            return [
                BackfillFailure(list(row.key()), row.error(), row.sqlState(), _at(row.failedAt()))
                for row in self._backfill.failures()
            ]

    def pause(self) -> BackfillStatus:
        """Makes its runners wait. When this returns, no batch is running."""
        with errors():
            return status(self._backfill.pause())

    def resume(self) -> BackfillStatus:
        """Lets waiting runners go on. It starts none."""
        with errors():
            return status(self._backfill.resume())

    def tune(self, **options: object) -> BackfillStatus:
        """Changes its pace and throttles. "off" turns one off, and None leaves it to the run."""
        with errors():
            tuned = {n: "" if v is None else text(v) for n, v in options.items()}
            return status(self._backfill.tune(tuned))

    def restart(self) -> Backfill:
        """Forgets its progress and its definition, so that the next run changes every row again."""
        with errors():
            self._backfill.restart()
        return self

    def _result(self, ran: Any, earlier: datetime | None) -> BackfillResult:
        return BackfillResult(ran.rows(), ran.batches(), ran.done(), self.status(), earlier)


def status(now: Any) -> BackfillStatus:
    return BackfillStatus(
        now.name(),
        now.state().name(),
        now.percent(),
        now.rows(),
        now.batches(),
        now.done(),
        now.waiting().orElse(None),
        now.error().orElse(None),
        now.table(),
        now.failedRows(),
        now.running(),
        now.rowsPerSecond(),
        _duration(now.timeLeft()),
        _duration(now.waitingFor()),
        _time(now.lastProgress()),
        _time(now.finishedAt()),
        dict(now.tuning()),
        now.toString(),
    )


def _duration(optional: Any) -> timedelta | None:
    return timedelta(milliseconds=optional.get().toMillis()) if optional.isPresent() else None


def _time(optional: Any) -> datetime | None:
    return _at(optional.get()) if optional.isPresent() else None


def _at(instant: Any) -> datetime:
    return datetime.fromtimestamp(instant.toEpochMilli() / 1000, timezone.utc)
