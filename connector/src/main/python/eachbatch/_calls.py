"""Calls the Java API, in one way on a classic session and through Spark Connect."""

from __future__ import annotations

import json
import uuid
from datetime import datetime, timedelta
from typing import Any, Mapping, Sequence

from pyspark.sql import DataFrame, SparkSession

from eachbatch._errors import EachBatchError

# Calls.java has the same version and the same setting.
_VERSION = 1
_SETTING = "eachbatch.secret.password.url."
_SOURCE = "dev.eachbatch.internal.spark.python.CallSource"


def call(spark: SparkSession, name: str, /, **arguments: object) -> Any:
    """Makes a call, and passes Ctrl-C on to the JVM, where work may have no job to cancel."""
    if not hasattr(spark, "readStream"):
        raise EachBatchError("The first argument must be a SparkSession.")
    request = new_name()
    spark.conf.set(_SETTING + request, json.dumps({"version": _VERSION, "call": name, **arguments}))
    try:
        answer = json.loads(spark.read.format(_SOURCE).load(call=request).collect()[0][0])
    except KeyboardInterrupt:
        call(spark, "interrupt", id=request)
        raise
    except Exception as error:
        spark.conf.unset(_SETTING + request)
        if "DATA_SOURCE_NOT_FOUND" in str(error) and _SOURCE in str(error):
            raise EachBatchError(
                "Spark was started without the jar of eachbatch. Give spark-submit or pyspark "
                "--jars with the path from eachbatch.jar(). If Python starts Spark itself, use "
                "eachbatch.configure(builder)."
            ) from None
        raise
    if "error" in answer:
        raise EachBatchError(**answer["error"])
    return answer["result"]


def frame(spark: SparkSession, name: str, /, **arguments: object) -> DataFrame:
    """Makes a call whose result is a DataFrame, which comes as a temporary view."""
    view = new_name()
    call(spark, name, view=view, **arguments)
    rows = spark.table(view)
    # Spark Connect looks the view up at each action, so there it must stay.
    if ".connect." not in type(rows).__module__:
        call(spark, "drop_view", view=view)
    return rows


def new_name() -> str:
    return f"eachbatch_{uuid.uuid4().hex}"


def option_texts(options: Mapping[str, object]) -> dict[str, str]:
    """Options ignore letter case, so batch_rows is batchrows. None counts as not given."""
    return {
        name.replace("_", "") if name.isidentifier() else name: text(value)
        for name, value in options.items()
        if value is not None
    }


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


def optional_text(value: object) -> str | None:
    return None if value is None else text(value)


def instant(iso: str) -> datetime:
    return datetime.fromisoformat(iso.replace("Z", "+00:00"))
