"""Run by `cargo xtask test` with the wheel installed, beside the traces of the tutorial."""

import html
import json
import shutil
import subprocess
import unittest
from pathlib import Path

import duckdb
import polars

import uvmprof


def command(line):
    return json.loads(subprocess.check_output(["uvmprof", *line.split(), "--format", "json"]))


class Module(unittest.TestCase):
    trace = uvmprof.open(Path("before.uvmprof"))

    def test_a_table_is_the_commands_with_integer_addresses(self):
        expected = command("export before.uvmprof --table accesses --page-size 64KiB --epochs 1-2")
        for row in expected:
            row["address"] = int(row["address"], 16)
        table = self.trace.table("accesses", page_size="64KiB", epochs="1-2", kernel=None)
        self.assertEqual(table.to_pylist(), expected)
        highest = max(row["address"] for row in expected)
        self.assertEqual(table.to_pandas()["address"].max(), highest)
        self.assertEqual(polars.from_arrow(table)["address"].max(), highest)
        self.assertEqual(duckdb.from_arrow(table).max("address").fetchall(), [(highest,)])

    def test_several_traces_have_their_ranks(self):
        for rank in "01":
            launcher = f"OMPI_COMM_WORLD_RANK={rank} OMPI_COMM_WORLD_SIZE=2"
            job = f"{launcher} uvmprof run -f --virtual-gpus 2 -o job.uvmprof -- ./heat"
            subprocess.run(job, shell=True, check=True, capture_output=True)
        job = uvmprof.open(sorted(Path().glob("job.rank*.uvmprof")))
        self.assertEqual(job.table("allocations")["rank"].to_pylist(), [0, 0, 1, 1])
        self.assertEqual(len(job.report()["processes"]), 2)

    def test_the_report_is_the_commands(self):
        self.assertEqual(
            self.trace.report(allocation="plate"), command("report before.uvmprof --allocation plate")
        )
        self.assertIn(html.escape("work is interleaved"), self.trace._repr_html_())

    def test_lists_sweep(self):
        rows = self.trace.simulate(policy=["on-touch", "ideal"], gpu_memory=[8 << 20, "16MiB"])
        self.assertEqual(rows["gpu_memory_bytes"].to_pylist(), [8 << 20, 16 << 20] * 2)

    def test_errors_and_warnings_have_the_commands_message(self):
        with self.assertRaisesRegex(uvmprof.Error, "^cannot read .*heat.cu"):
            uvmprof.open("heat.cu")
        with self.assertRaisesRegex(uvmprof.Error, '^no kernel is called "-x; ls"'):
            self.trace.report(kernel="-x; ls")
        with self.assertRaisesRegex(uvmprof.Error, "(?s)^invalid value 'pages'.*accesses"):
            self.trace.table("pages")
        with open(shutil.copy("before.uvmprof", "cut.uvmprof"), "r+b") as cut:
            cut.truncate(cut.seek(-3, 2))
        with self.assertWarnsRegex(uvmprof.TraceWarning, "incomplete"):
            uvmprof.open("cut.uvmprof")


if __name__ == "__main__":
    unittest.main()
