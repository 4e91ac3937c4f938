"""Reads uvmprof's traces: tables as Arrow, and the report as a dictionary or a web page.

    trace = uvmprof.open("heat.uvmprof")
    trace.table("accesses", page_size="64KiB").to_pandas()
    trace.report()["findings"]

Keywords are the options of the `uvmprof` command, with `_` for `-`.
"""

from __future__ import annotations

import html
import json
import os
import subprocess
import tempfile
import warnings
from importlib import metadata
from typing import Any, Sequence, Union

import pyarrow as pa
from pyarrow import dataset

__all__ = ["Error", "Option", "Trace", "TraceWarning", "open"]
__version__ = metadata.version("uvmprof")

Option = Union[str, int, float, Sequence[Union[str, int, float]], None]


class Error(Exception):
    """The command failed. This has its message."""


class TraceWarning(UserWarning):
    """Something was not seen, or the trace is incomplete."""


class Trace:
    """One trace, or those of a job."""

    def __init__(self, paths: Sequence[str | os.PathLike[str]]) -> None:
        self.paths = tuple(os.path.abspath(path) for path in paths)

    def table(self, name: str, **filters: Option) -> pa.Table:
        """One of the tables of `uvmprof export`, with addresses as integers."""
        with tempfile.TemporaryDirectory() as folder:
            output = os.path.join(folder, "table.parquet")
            self._run("export", table=name, output=output, **filters)
            ranks = dataset.partitioning(pa.schema([("rank", pa.int64())]), flavor="hive")
            table = dataset.dataset(output, partitioning=ranks if len(self.paths) > 1 else None).to_table()
        if "address" not in table.column_names:
            return table
        addresses = table["address"].cast(pa.int64())
        return table.set_column(table.column_names.index("address"), "address", addresses)

    def report(self, **filters: Option) -> dict[str, Any]:
        """The JSON report."""
        report: dict[str, Any] = json.loads(self._run("report", format="json", **filters))
        return report

    def simulate(self, **options: Option) -> pa.Table:
        """A row for each combination of the options of `uvmprof simulate`. Each may be a list."""
        with tempfile.TemporaryDirectory() as folder:
            output = os.path.join(folder, "table.parquet")
            self._run("simulate", output=output, **options)
            return dataset.dataset(output).to_table()

    def html(self, **filters: Option) -> str:
        """The report as one web page."""
        return self._run("report", format="html", **filters)

    def __repr__(self) -> str:
        return f"uvmprof.open({', '.join(map(repr, self.paths))})"

    def _repr_html_(self) -> str:
        page = html.escape(self.html())
        style = "width:100%;height:720px;border:0"
        return f'<iframe srcdoc="{page}" sandbox="allow-scripts" style="{style}"></iframe>'

    def _run(self, command: str, **options: Option) -> str:
        words = [_executable(), command]
        for name, value in options.items():
            if value is not None:
                values = [value] if isinstance(value, (str, int, float)) else value
                words += [f"--{name.replace('_', '-')}={it}" for it in values]
        finished = subprocess.run([*words, *self.paths], capture_output=True, encoding="utf-8", check=False)
        if finished.returncode != 0:
            message = finished.stderr.split("error: ", 1)[-1].split("\n\n")[0].strip()
            raise Error(message or f"uvmprof ended with status {finished.returncode}")
        for line in finished.stderr.splitlines():
            warnings.warn(line.replace("warning: ", "", 1), TraceWarning, stacklevel=3)
        return finished.stdout


def open(*paths: str | os.PathLike[str] | Sequence[str | os.PathLike[str]]) -> Trace:
    """Opens one trace, or all those of a job. Raises `Error` if they cannot be read."""
    trace = Trace([it for path in paths for it in ([path] if isinstance(path, (str, os.PathLike)) else path)])
    trace._run("export", table="allocations", output=os.devnull)
    return trace


def _executable() -> str:
    """The wheel's own, which need not be on PATH."""
    files = metadata.files("uvmprof") or []
    return next(str(file.locate()) for file in files if file.name == "uvmprof")
