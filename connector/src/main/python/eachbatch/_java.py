"""Calls the Java API through Py4J, and translates its errors."""

from __future__ import annotations

from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Iterator, Mapping, Sequence

from py4j.protocol import Py4JJavaError  # type: ignore[import-untyped]
from pyspark.sql import SparkSession


class EachBatchError(Exception):
    """Any failure that eachbatch reports. The message says what is wrong and how to fix it.

    kind is CONFIGURATION, PERMISSION, DATA, CHANGED, UNAVAILABLE or INTERNAL. sql_state is
    PostgreSQL's error code, if it gave one. table names the table for which an export, a sync or
    a verification failed. java_exception has the stack trace of a failure in the JVM.
    """

    def __init__(
        self,
        message: str,
        java_exception: Any = None,
        kind: str = "CONFIGURATION",
        sql_state: str | None = None,
        table: str | None = None,
    ) -> None:
        super().__init__(message)
        self.java_exception = java_exception
        self.kind = kind
        self.sql_state = sql_state
        self.table = table


@contextmanager
def errors() -> Iterator[None]:
    """Raises an EachBatchError if a read or a write inside the with block fails in eachbatch."""
    try:
        yield
    except Py4JJavaError as error:
        cause = error.java_exception
        while cause is not None:
            name = cause.getClass().getName()
            if name.startswith("dev.eachbatch.") and ".shaded." not in name:
                kind, state = cause.kind().name(), cause.sqlState().orElse(None)
                raise EachBatchError(
                    cause.getMessage(),
                    error.java_exception,
                    kind,
                    state,
                    cause.table().orElse(None),
                ) from None
            cause = cause.getCause()
        raise


class Java:
    """The JVM of a classic SparkSession."""

    def __init__(self, spark: SparkSession) -> None:
        if not isinstance(spark, SparkSession) or ".connect." in type(spark).__module__:
            raise EachBatchError(
                "The first argument must be a classic SparkSession. "
                "With Spark Connect, call the catalog's procedures in SQL."
            )
        self.spark = spark
        self._session: Any = spark

    def open(self, method: str, options: Mapping[str, object]) -> Any:
        """Calls a method that takes options. They ignore case, so batch_rows is batchrows."""
        texts = {
            name.replace("_", "") if name.isidentifier() else name: text(value)
            for name, value in options.items()
            if value is not None
        }
        return self.call(method, texts)

    def call(self, method: str, *arguments: object) -> Any:
        """Calls a static method of EachBatch."""
        with errors():
            call = getattr(self._session._jvm.dev.eachbatch.EachBatch, method)
            return call(self._session._jsparkSession, *arguments)

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Passes Ctrl-C on to the JVM, where work that has no Spark job would not notice it."""
        thread = self._session._jvm.java.lang.Thread.currentThread()
        try:
            yield
        except KeyboardInterrupt:
            thread.interrupt()
            raise

    def duration(self, name: str, value: timedelta | str) -> Any:
        return self._session._jvm.dev.eachbatch.internal.options.Durations.parse(name, text(value))

    def strings(self, values: list[str]) -> Any:
        array = self._session.sparkContext._gateway.new_array(
            self._session._jvm.java.lang.String, len(values)
        )
        for place, value in enumerate(values):
            array[place] = value
        return array


def names(given: str | Sequence[str]) -> list[str]:
    """Turns one name, or a sequence of names, into a list."""
    return [given] if isinstance(given, str) else list(given)


def text(value: object) -> str:
    """Formats a Python value as the text of an option."""
    if isinstance(value, timedelta):
        return f"{value // timedelta(milliseconds=1)}ms"
    if isinstance(value, (list, tuple)):
        return ", ".join(map(str, value))
    return str(value)
