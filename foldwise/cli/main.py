"""The `foldwise` command. Each subcommand's module is imported only when it runs."""

import argparse
import gc
import importlib
from pathlib import Path

import foldwise
from foldwise.environment import run_and_exit

EXAMPLES = ("pima", "shoppers", "churn", "banknote", "mnist")
MODULES = {
    "compare": "runs",
    "promote": "runs",
    "ui": "runs",
    "predict": "models",
    "export": "models",
}
RUN = "latest, a run's name or id, or an alias such as champion"
GETTING_STARTED = """to get going:
  foldwise init my-project --data table.csv --target COLUMN
  cd my-project
  dvc repro            # train and evaluate; edit params.yaml and run it again
  foldwise compare     # which run is better, and which only luckier"""


def main() -> None:
    gc.set_threshold(200_000)  # collecting garbage while importing wastes a fifth of the time
    options = vars(parser().parse_args())
    command = options.pop("command")
    module = f"foldwise.cli.{MODULES.get(command, 'project')}"
    run_and_exit(lambda: getattr(importlib.import_module(module), command)(**options))


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="foldwise",
        description="From a table to a tracked neural model whose scores can be believed.",
        epilog=GETTING_STARTED,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"foldwise {foldwise.__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(
        name: str, purpose: str, *parents: argparse.ArgumentParser
    ) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=purpose, parents=parents)

    data = argparse.ArgumentParser(add_help=False)
    data.add_argument(
        "--data", type=_absolute, metavar="FILE", help="your table, or a local copy of an example's"
    )
    data.add_argument("--target", metavar="COLUMN", help="the column to predict")
    data.add_argument(
        "--test", type=_absolute, metavar="FILE", help="test on this file instead of a split"
    )
    data.add_argument("--example", choices=EXAMPLES, help="use a well-known data set")
    data.add_argument("--tutorial", action="store_true", help="with the example's tutorial recipe")
    runs = argparse.ArgumentParser(add_help=False)
    runs.add_argument(
        "--experiment", metavar="NAME", help="default: that of the data last trained on"
    )
    model = argparse.ArgumentParser(add_help=False, parents=[runs])
    model.add_argument("--model", default="latest", help=f"{RUN}; or a model's folder")

    init = command("init", "make a project that is ready for dvc repro", data)
    init.add_argument("folder", type=Path, metavar="DIR")
    command("use", "point this project at other data", data)
    command("upgrade", "bring this project to the installed foldwise and libraries")
    command("expect", "keep expectations inferred from today's data, to hold later files to")

    compare = command("compare", "rank the runs, or tell whether two really differ", runs)
    compare.add_argument("pair", nargs="*", metavar="RUN", help=f"none, or two: {RUN}")
    compare.add_argument("--json", dest="as_json", action="store_true", help="print JSON")

    ui = command("ui", "open the runs in MLflow's UI", runs)
    ui.add_argument("--port", type=int, default=5000, help="default: 5000")
    ui.add_argument(
        "--no-browser", dest="browser", action="store_false", help="only print the address"
    )

    tune = command("tune", "search the parameters under `tune` in params.yaml")
    tune.add_argument(
        "--trials", type=int, metavar="N", help="in all, resumed ones too; default: 30"
    )
    tune.add_argument("--minutes", type=float, metavar="M", help="start no trial after this time")
    tune.add_argument("--apply", action="store_true", help="write the best trial to params.yaml")
    tune.add_argument("--scheduler", metavar="ADDRESS", help="run the trials on a Dask cluster")

    promote = command("promote", "make a run the champion, if it beats the present one", runs)
    promote.add_argument("reference", nargs="?", default="latest", metavar="RUN", help=RUN)
    promote.add_argument("--force", action="store_true", help="even if it does not")

    predict = command("predict", "score new rows", model)
    predict.add_argument(
        "rows",
        nargs="+",
        metavar="FILE",
        help="a file, - for standard input, or one row as COLUMN=VALUE ...",
    )
    predict.add_argument(
        "-o", "--output", type=Path, metavar="OUT.csv", help="default: standard output"
    )
    predict.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="COLUMN",
        help="carry a column, such as an id, through; may be repeated",
    )

    export = command("export", "write a model as a folder that works anywhere", model)
    export.add_argument("folder", type=Path, metavar="DIR")
    export.add_argument("--onnx", action="store_true", help="also write the network as ONNX")
    return top


def _absolute(path: str) -> Path:
    return Path(path).expanduser().absolute()
