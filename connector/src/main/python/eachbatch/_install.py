"""Finds the jar that came with this module, and starts the command with it."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pyspark

from eachbatch._errors import EachBatchError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

Builder = TypeVar("Builder", bound="SparkSession.Builder")

_PACKAGE = Path(__file__).resolve().parent


def jar() -> str:
    """The path of eachbatch's jar, for spark-submit's --jars or for a Spark Connect server."""
    # The module is either installed beside the jar, or imported from inside it.
    for path in (_PACKAGE / "eachbatch-spark-bundle.jar", _PACKAGE.parent):
        if path.is_file():
            return str(path)
    raise EachBatchError(f"{_PACKAGE} has no jar. Install eachbatch with pip.")


def configure(builder: Builder) -> Builder:
    """Adds eachbatch's jar to those of a SparkSession.Builder, and returns the builder.

    Under spark-submit and pyspark it does nothing, as their JVM has its jars already.
    """
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        return builder
    jars = [path for path in builder._options.get("spark.jars", "").split(",") if path.strip()]
    builder.config("spark.jars", ",".join(dict.fromkeys([*jars, jar()])))
    return builder


def main() -> None:
    """The command eachbatch. It runs the launcher of a clone, with this jar and PySpark's Spark."""
    os.environ["EACHBATCH_JAR"] = jar()
    os.environ["EACHBATCH_SPARK_JARS"] = str(Path(pyspark.__file__).parent / "jars")
    os.execvp("bash", ["bash", str(_PACKAGE / "launcher.sh"), *sys.argv[1:]])
