"""What a check costs beside a plain run."""

import json

from benchmarking.bench import Bench
from benchmarking.report import Cells, number
from benchmarking.workloads import Workload


def run(bench: Bench) -> None:
    header = ["Model", "Type", "Batch", "Run ms", "Check of the plan", "With every node", "Memory"]
    rows = (cells(bench, row) for row in bench.workloads if row.network == "bert" and row.batch > 1)
    bench.report.table("checking", header, rows)


def cells(bench: Bench, workload: Workload) -> Cells:
    cost = json.loads(bench.kernscope.call("check_speed", workload.model, workload.inputs))
    if cost["findings"]:
        bench.report.problem(f"{workload.name}: a check has {cost['findings']} findings")
    return [
        *workload.cells,
        number(cost["run_ms"]),
        number(cost["plan_ms"] / cost["run_ms"]) + "x",
        number(cost["whole_ms"] / cost["run_ms"]) + "x",
        number(cost["whole_bytes"] / cost["run_bytes"]) + "x",
    ]
