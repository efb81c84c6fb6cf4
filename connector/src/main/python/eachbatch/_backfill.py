"""Running and controlling a backfill."""

from __future__ import annotations

from contextlib import suppress
from datetime import timedelta
from typing import Any, Callable

from pyspark.sql import DataFrame, SparkSession

from eachbatch._calls import call, instant, new_name, optional_text
from eachbatch._errors import EachBatchError
from eachbatch._results import BackfillFailure, BackfillResult, BackfillStatus, DryRun


class Backfill:
    """Changes a table in short parallel batches, each exactly once. See Table.backfill()."""

    def __init__(
        self,
        spark: SparkSession,
        compute: Callable[[DataFrame], DataFrame] | None = None,
        **definition: object,
    ) -> None:
        self._spark = spark
        self._compute = compute
        self._definition = definition
        call(spark, "backfill", **definition)

    def run(
        self, *, max_batches: int | None = None, max_run_time: timedelta | str | None = None
    ) -> BackfillResult:
        """Starts or resumes it, and returns when it has finished or has reached a limit."""
        batches = None if max_batches is None else int(max_batches)
        time = optional_text(max_run_time)
        return self._finish(self._call("run", max_batches=batches, max_run_time=time))

    def retry_failures(self) -> BackfillResult:
        """Does its work once more on the rows that are set aside. Those that fail again stay."""
        return self._finish(self._call("retry_failures"))

    def amend(self) -> Backfill:
        """Stores this SQL under its name, and keeps its position. Runners of the old SQL fail."""
        self._call("amend")
        return self

    def dry_run(self) -> DryRun:
        """Makes the checks of run(), and says what it would do. It writes nothing."""
        return DryRun(**self._call("dry_run"))

    def status(self) -> BackfillStatus:
        """This and all that follow need only the name, and work from any process."""
        return status(self._call("status"))

    def failures(self) -> list[BackfillFailure]:
        """The rows that are set aside."""
        rows = self._call("failures")
        return [BackfillFailure(**{**row, "failed_at": instant(row["failed_at"])}) for row in rows]

    def pause(self) -> BackfillStatus:
        """Makes its runners wait. When this returns, no batch is running."""
        return status(self._call("pause"))

    def resume(self) -> BackfillStatus:
        """Lets waiting runners go on. It starts none."""
        return status(self._call("resume"))

    def tune(self, **options: object) -> BackfillStatus:
        """Changes its pace and throttles. "off" turns one off, and None leaves it to the run."""
        tuning = {name: optional_text(value) or "" for name, value in options.items()}
        return status(self._call("tune", tuning=tuning))

    def restart(self) -> Backfill:
        """Forgets its progress and its definition, so that the next run changes every row again."""
        self._call("restart")
        return self

    def _finish(self, answer: dict[str, Any]) -> BackfillResult:
        """Calls compute on each round's rows, until the answer is the run's result."""
        while self._compute is not None and "round" in answer:
            view = new_name()
            try:
                result = self._compute(self._spark.table(answer["round"]))
                if not hasattr(result, "createOrReplaceTempView"):
                    kind = type(result).__name__
                    raise EachBatchError(f"compute has returned {kind}, and not a Spark DataFrame.")
                result.createOrReplaceTempView(view)
            except BaseException as error:
                with suppress(EachBatchError):
                    call(self._spark, "computed", id=answer["round"], error=repr(error))
                raise
            answer = call(self._spark, "computed", id=answer["round"], view=view)
        return _result(answer)

    def _call(self, name: str, **arguments: object) -> Any:
        return call(self._spark, f"backfill.{name}", **self._definition, **arguments)


def status(fields: dict[str, Any]) -> BackfillStatus:
    fields["table"] = fields.pop("table_name")
    fields["summary"] = fields.pop("_text")
    for name, given in {"time_left": "seconds_left", "waiting_for": "seconds_waiting"}.items():
        seconds = fields.pop(given)
        fields[name] = None if seconds is None else timedelta(seconds=seconds)
    for name in ("last_progress", "finished_at"):
        fields[name] = fields[name] and instant(fields[name])
    return BackfillStatus(**fields)


def _result(fields: dict[str, Any]) -> BackfillResult:
    if "finished_earlier" in fields:
        fields["finished_earlier"] = instant(fields["finished_earlier"])
    return BackfillResult(**{**fields, "status": status(fields["status"])})
