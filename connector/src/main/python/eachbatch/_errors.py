"""The one error of this module, and how to find it inside Spark's."""

from __future__ import annotations

import re
from contextlib import contextmanager
from typing import Iterator

# The first frame of each EachBatchException names its kind and its SQLSTATE.
_THROWN = re.compile(
    r"dev\.eachbatch\.[\w.$]+(?:: (?P<message>(?:(?!\n\s+at ).)*))?\n\s+at "
    r"dev\.eachbatch\.EachBatchException\$Kind\.(?P<kind>\w+)\((?:SQLSTATE (?P<state>\w+))?",
    re.DOTALL,
)


class EachBatchError(Exception):
    """Any failure that eachbatch reports. The message says what is wrong and how to fix it.

    kind is CONFIGURATION, PERMISSION, DATA, CHANGED, UNAVAILABLE or INTERNAL. sql_state is
    PostgreSQL's error code, if it gave one. table names the table for which a Database's export,
    sync or verify failed. java_exception is the stack trace of a failure in the JVM.
    """

    def __init__(
        self,
        message: str,
        java_exception: str | None = None,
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
    except EachBatchError:
        raise
    except Exception as error:
        traces = [
            getattr(error, name, None) for name in ("_stacktrace", "_stackTrace", "stackTrace")
        ]
        trace = next((text for text in traces if isinstance(text, str)), str(error))
        thrown = _THROWN.search(trace)
        if thrown is None:
            raise
        # Spark Connect gives the outermost message apart from the trace, after the class's name.
        message = thrown["message"] or re.sub(r"^\([\w.$]+\) ", "", getattr(error, "_message", ""))
        raise EachBatchError(message, trace, thrown["kind"], thrown["state"]) from None
