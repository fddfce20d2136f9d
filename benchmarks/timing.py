"""Every stage and command, as users call them.

python -m benchmarks.timing loop       edit, rerun and look, on pima, in units of the imports
python -m benchmarks.timing commands   each command, on a small and a large table
python -m benchmarks.timing stages     each stage, on tables that are long, wide and many-classed
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import command, heading, machine, row
from benchmarks.synthetic import write_table
from foldwise.params import edit_params

STAGES = ("ingest", "validate", "split", "augment", "encode", "train", "evaluate")
SHAPES = {
    "2,000 rows": {"rows": 2000},
    "200,000 rows": {"rows": 200_000},
    "2,000,000 rows": {"rows": 2_000_000},
    "2,000 columns, 5,000 rows": {"rows": 5000, "columns": 2000},
    "100,000 levels, 300,000 rows": {"rows": 300_000, "levels": 100_000},
    "200 classes, 50,000 rows": {"rows": 50_000, "classes": 200},
}


def new_project(scratch: Path, **shape: int) -> Path:
    project = Path(tempfile.mkdtemp(dir=scratch))
    options = (
        ["--data", write_table(scratch / "table.csv", **shape), "--target", "y"] if shape else []
    )
    command(project, "foldwise", "init", ".", *options)
    return project


def loop(scratch: Path) -> None:
    """The median of three."""
    imports = "import tensorflow, keras, mlflow, great_expectations"
    seconds: dict[str, list[float]] = {}

    def measure(name: str, *words: str) -> None:
        seconds.setdefault(name, []).append(command(project, *words)[0])

    for _ in range(3):
        project = new_project(scratch)
        measure("F, the imports", "python", "-c", imports)
        measure("First `dvc repro`", "dvc", "repro")
        edit_params({"train.learning_rate": 0.01}, project / "params.yaml")
        measure("After editing `train.learning_rate`", "dvc", "repro")
        measure("With nothing to do", "dvc", "repro")
        measure("`foldwise compare`", "foldwise", "compare")
        measure("`foldwise --help`", "foldwise", "--help")
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    heading("On pima", "Seconds", "In F")
    for name, time in medians.items():
        row(name, round(time, 2), round(time / medians["F, the imports"], 2))


def commands(scratch: Path) -> None:
    lines = (
        "use --data ../table.csv --target y",
        "expect",
        "compare",
        "promote",
        "predict ../table.csv -o out.csv",
        "export exported --onnx",
        "tune --trials 2",
    )
    results = []
    for rows in (2000, 100_000):
        project = new_project(scratch, rows=rows)
        command(project, "dvc", "repro")
        results.append([command(project, "foldwise", *line.split())[0] for line in lines])
    heading("Command", "Seconds on 2,000 rows", "On 100,000")
    for line, *times in zip(lines, *results, strict=True):
        row(f"`{line.replace('../', '')}`", *(round(time, 1) for time in times))


def stages(scratch: Path) -> None:
    heading("Table", *STAGES, "All", "Peak GiB")
    for name, shape in SHAPES.items():
        project = new_project(scratch, **shape)
        costs = [command(project, "dvc", "repro", "--single-item", stage) for stage in STAGES]
        times, memory = zip(*costs, strict=True)
        row(name, *(round(time, 1) for time in (*times, sum(times), max(memory))))


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        {"loop": loop, "commands": commands, "stages": stages}[sys.argv[1]](Path(folder))
