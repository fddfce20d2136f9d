"""The `foldwise` command. Each subcommand's module is imported only when it runs."""

import argparse
import gc
import importlib
import sys
from collections.abc import Callable
from pathlib import Path

import foldwise
from foldwise.environment import run_and_exit

EXAMPLES = ("pima", "shoppers", "churn", "banknote", "mnist")
MODULES = {  # the other commands are in `project`
    "runs": ("compare", "promote", "watch"),
    "models": ("predict", "export"),
    "ui": ("ui",),
}
ABOUT = "From a table to a tracked neural model whose scores can be believed."
RUN = "latest, a run's name or id, or an alias such as champion"
GETTING_STARTED = """to get going:
  foldwise init my-project --data table.csv --target COLUMN
  cd my-project
  dvc repro            # train and evaluate; edit params.yaml and run it again
  foldwise compare     # which run is better, and which only luckier"""


def main() -> None:
    gc.set_threshold(200_000)  # collecting garbage while importing wastes a fifth of the time
    run_and_exit(work_for(sys.argv[1:]))


def work_for(arguments: list[str]) -> Callable[[], int | None]:
    options = vars(parser().parse_args(arguments))
    command = options.pop("command")
    module = "foldwise.cli." + next((m for m in MODULES if command in MODULES[m]), "project")
    return lambda: getattr(importlib.import_module(module), command)(**options)


def parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    top = argparse.ArgumentParser("foldwise", None, ABOUT, GETTING_STARTED, formatter_class=raw)
    top.add_argument("--version", action="version", version=f"foldwise {foldwise.__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str, *parents: argparse.ArgumentParser) -> Callable:
        """Gives the function that adds an argument to it."""
        own = commands.add_parser(name, help=purpose, description=purpose, parents=parents)
        return own.add_argument

    data, runs = argparse.ArgumentParser(add_help=False), argparse.ArgumentParser(add_help=False)
    add: Callable = data.add_argument
    files = {"action": "append", "default": [], "type": _absolute, "metavar": "FILE"}
    add("--data", **files, help="your table, or a copy of an example's; repeat it to join files")
    add("--target", metavar="COLUMN", help="the column to predict")
    add("--test", type=_absolute, metavar="FILE", help="test on this file instead of a split")
    add("--group", metavar="COLUMN", help="score on other values of it, such as new patients")
    add("--time", metavar="COLUMN", help="score on its latest rows")
    add("--drop", action="extend", nargs="+", default=[], metavar="COLUMN", help="leave these out")
    add("--name", help="of the experiment and the registered model; default: the first table's")
    add("--example", choices=EXAMPLES, help="use a well-known data set")
    add("--tutorial", action="store_true", help="with the example's tutorial recipe")
    runs.add_argument("--experiment", metavar="NAME", help="default: the project's")
    model = argparse.ArgumentParser(add_help=False, parents=[runs])
    model.add_argument("--model", default="latest", help=f"{RUN}; or a model's folder")

    judging = argparse.ArgumentParser(add_help=False, parents=[runs])
    judging.add_argument("--on", type=Path, metavar="FILE", help="judge on these labelled rows")

    add = command("init", "make a project that is ready for dvc repro", data)
    add("folder", type=Path, metavar="DIR")
    command("use", "point this project at other data", data)
    command("upgrade", "bring this project to the installed foldwise and libraries")
    command("expect", "keep expectations inferred from today's data, to hold later files to")

    add = command("compare", "rank the runs, or tell whether two really differ", judging)
    add("pair", nargs="*", metavar="RUN", help=f"none, or two: {RUN}")
    add("--json", dest="as_json", action="store_true", help="print JSON")

    add = command("ui", "open the runs in MLflow's UI", runs)
    add("--port", type=int, default=5000, help="default: 5000")
    add("--no-browser", dest="browser", action="store_false", help="only print the address")

    add = command("tune", "search the parameters under `tune` in params.yaml")
    add("--trials", type=int, metavar="N", help="in all, resumed ones too; default: 30")
    add("--minutes", type=float, metavar="M", help="start no trial after this time")
    add("--apply", action="store_true", help="write the best trial to params.yaml")
    add("--blend", action="store_true", help="take a blend of the best trials, not only one")
    add("--scheduler", metavar="ADDRESS", help="run the trials on a Dask cluster")

    add = command("promote", "make a run the champion, if it beats the present one", judging)
    add("reference", nargs="?", default="latest", metavar="RUN", help=RUN)
    add("--force", action="store_true", help="even if it does not")

    add = command("watch", "tell whether the champion has got worse; if so, exit with 3", runs)
    add("file", type=Path, metavar="FILE", help="later rows, with their target")
    add("--model", default="champion", help=f"default: champion; or {RUN}")
    add("--json", dest="as_json", action="store_true", help="print JSON")

    add = command("predict", "score new rows", model)
    add("rows", nargs="+", metavar="FILE", help="a file, - for stdin, or a row as COLUMN=VALUE ...")
    add("-o", "--output", type=Path, metavar="OUT.csv", help="default: standard output")
    add("--interval", type=float, metavar="SHARE", help="add a prediction interval, such as 0.9")
    add("--keep", action="append", default=[], metavar="COLUMN", help="carry each such column over")
    add("--decimal", choices=(".", ","), metavar="MARK", help="if it is not that of training")
    add("--dates", choices=("day_first", "month_first"), help="if it is not that of training")

    add = command("export", "write a model as a folder that works anywhere", model)
    add("folder", type=Path, metavar="DIR")
    add("--onnx", action="store_true", help="also write the model as ONNX")
    return top


def _absolute(path: str) -> Path:
    return Path(path).expanduser().absolute()
