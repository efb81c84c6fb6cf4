"""Puts the bundle into the wheel, and builds it first if it is missing or old."""

from __future__ import annotations

import shutil
import subprocess
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class BundleHook(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        connector = Path(self.root)
        poms = [connector.parent / "pom.xml", connector / "pom.xml"]
        release = ElementTree.parse(poms[0]).findtext("{*}version")
        bundle = connector / "target" / f"eachbatch-spark-{release}-bundle.jar"
        sources = [
            path
            for path in (connector / "src/main").rglob("*.*")
            if "__pycache__" not in path.parts
        ]
        newest = max(path.stat().st_mtime for path in [*poms, *sources])
        if not bundle.exists() or bundle.stat().st_mtime < newest:
            maven = shutil.which("mvn")
            if maven is None:
                raise SystemExit(
                    "Building eachbatch needs JDK 17 and Maven. A wheel needs no Maven."
                )
            flags = ["-B", "-q", "-Dmaven.test.skip", "-pl", "connector", "-am", "package"]
            subprocess.run([maven, *flags], cwd=connector.parent, check=True)
        build_data["force_include"][str(bundle)] = "eachbatch/eachbatch-spark-bundle.jar"
