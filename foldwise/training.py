"""What a training leaves: the model, its out-of-fold predictions, and its record."""

import math
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from foldwise import paths
from foldwise.data.schema import Source
from foldwise.display import figure, plain_name
from foldwise.ensemble.blend import Curve
from foldwise.features.columns import Category
from foldwise.features.encoder import Encoded
from foldwise.model import Model, user_functions
from foldwise.nn.network import Observer, Plan, TrainConfig
from foldwise.params import Params
from foldwise.rows import Scored
from foldwise.seen import Seen
from foldwise.storage import Record
from foldwise.tasks import METRIC_NAMES, Task

BAR = "{desc} {percentage:3.0f}%|{bar:30}| {remaining} left{postfix}"
PROGRESS_LINES = 4
REFITTED = (
    "The delivered model was trained again with the test rows too. The scores are those of "
    f"{paths.SCORED_MODEL.name}, which did not see them."
)


class Question(NamedTuple):
    """What a run's scores answer. Runs are ranked together only if it is the same."""

    target: str
    task: str
    group: str | None
    time: str | None
    weight: str | None

    def __str__(self) -> str:
        rows = [f'later rows by "{self.time}"'] * bool(self.time)
        rows += [f'new values of "{self.group}"'] * bool(self.group)
        weighed = f', weighed by "{self.weight}"' if self.weight else ""
        return f'{self.task} of "{self.target}" for {" and ".join(rows) or "random rows"}{weighed}'


class Training(Record):
    """It holds no time and no run id, so the same training always writes the same bytes."""

    fingerprint: str  # of the data, parameters and model; MLflow's run is found by it
    source: Source
    task: Task
    written: dict[str, Any]  # the parameters as in params.yaml, and the digests of the user's code
    resolved: dict[str, Any]  # the same, with each `auto` as the value it became
    curves: list[Curve]
    cv_metrics: dict[str, float]
    summary: str
    timed_out: list[str] = []  # the learners that model.minutes stopped, or left out
    refit: bool = False
    library: str | None = None  # a digest of foldwise's code

    @property
    def shares(self) -> dict[str, float]:
        """Each learner's, of the blend."""
        total = sum(curve.weight for curve in self.curves)
        return {curve.network: curve.weight / total for curve in self.curves}

    @property
    def notes(self) -> list[str]:
        late = (
            f"model.minutes cut short or left out {', '.join(self.timed_out)}. "
            "Another run may get further, and so give another model."
        )
        return [late] * bool(self.timed_out) + [REFITTED] * self.refit

    @property
    def question(self) -> Question:
        group, time = (self.resolved.get(key) for key in ("split.group", "split.time"))
        target, weight = self.written["data.target"], self.written.get("data.weight")
        return Question(target, self.task.kind, group, time, weight)


@dataclass(frozen=True)
class Trained:
    scored_model: Model  # the one that all scores are of
    record: Training
    cv: Scored | None  # None where no rows were kept for validation
    refitted: Model | None = None  # the same recipe, on the test rows too
    seen: Seen | None = None

    @property
    def model(self) -> Model:
        """The one that is delivered."""
        return self.refitted or self.scored_model

    def summary(self) -> Iterator[str]:
        record, loss = self.record, METRIC_NAMES[self.record.task.loss_name]
        for curve in record.curves:
            said = [f"{record.shares[curve.network]:.0%} of the blend"]
            said += [f"{loss} {figure(curve.loss)} alone"] if curve.loss is not None else []
            if epochs := len(curve.values.get("train_loss", ())):
                said.append(f"kept epoch {curve.kept_epoch} of {epochs}")
            yield f"{curve.network}{' network' * bool(epochs)}: {', '.join(said)}"
        yield from record.notes

    def write(self, folder: Path) -> None:
        self.model.write(folder / paths.MODEL.name)
        if self.refitted:
            self.scored_model.write(folder / paths.SCORED_MODEL.name)
        if self.cv:
            self.cv.write(folder / paths.OUT_OF_FOLD.name)
        if self.seen:
            self.seen.write(folder / paths.SEEN.name)
        self.record.write(folder / paths.TRAINING.name)

    @classmethod
    def read(cls, folder: Path) -> Self:
        record = Training.read(folder / paths.TRAINING.name)
        cv = Scored.read(folder / paths.OUT_OF_FOLD.name) if record.cv_metrics else None
        model, scored = Model.read(folder / paths.MODEL.name), folder / paths.SCORED_MODEL.name
        return (
            cls(Model.read(scored), record, cv, model) if record.refit else cls(model, record, cv)
        )


def written_params(encoded: Encoded, params: Params, plans: list[Plan]) -> dict[str, Any]:
    """All that the user has chosen for a training: its parameters, and their own code."""
    functions = user_functions(encoded.schema, (plan.model for plan in plans))
    files = {Path(each.reference.rpartition(":")[0]): each.digest for each in functions}
    digests = {f"code.{plain_name(f'{f.parent.name}-{f.stem}')}.py": v for f, v in files.items()}
    return params.of_training() | digests


def refits(encoded: Encoded, params: Params) -> bool:
    """Given test rows are often a benchmark's, so `auto` leaves them unseen."""
    design = encoded.design  # without the test rows, a model lacks the newest ones, or whole groups
    auto = bool(design.time or design.few_groups) and not encoded.source.test_rows
    return auto if params.train.refit == "auto" else params.train.refit


def resolved_params(encoded: Encoded, params: Params, plans: list[Plan]) -> dict[str, Any]:
    """What `auto` means for each key that can have it, or "unused"."""
    schema, encoders = encoded.schema.given, encoded.encoder.columns
    methods = Counter(each.kind for each in encoders if isinstance(each, Category))
    marks = {column.decimal for column in schema.inputs if column.kind == "number"}
    orders = {column.day_first for column in schema.inputs if column.kind == "date"} - {None}
    dates = sorted("day_first" if day_first else "month_first" for day_first in orders)

    def per_network(part: str, key: str) -> Any:
        values = {p.model.name: getattr(getattr(p, part), key, "unused") for p in plans}
        return values[plans[0].model.name] if len(set(values.values())) == 1 else values

    return {
        "data.encoding": encoded.source.encoding or "unused",
        "data.header": schema.header,
        "data.decimal": " and ".join(sorted(marks)) or "unused",
        "data.dates": " and ".join(dates) or "unused",
        "split.folds": sum(len(member.validation) > 0 for member in encoded.members) or 1,
        "split.group": encoded.design.group,
        "split.time": encoded.design.time,
        "train.refit": refits(encoded, params),
        "encode.numbers": encoded.encoder.scaler.scaling,
        "encode.categories": dict(methods) or "unused",
        "model.networks": [plan.model.name for plan in plans],
        **{f"model.{key}": per_network("model", key) for key in ("hidden", "dropout")},
        **{f"train.{key}": per_network("train", key) for key in TrainConfig.model_fields},
    }


@contextmanager
def progress(shown: bool = True, title: str = "Training") -> Iterator[Observer]:
    """An observer of training: a bar in a terminal, and a few plain lines anywhere else."""
    from tqdm import tqdm

    shares: dict[str, float] = {}
    lowest, lock, started = math.inf, threading.Lock(), time.time()
    options = {"bar_format": BAR, "file": sys.stdout, "leave": False, "smoothing": 0}

    def observe(learner: str, done: float, loss: float) -> None:
        nonlocal lowest
        with lock:
            before, shares[learner] = sum(shares.values()) / (len(shares) or 1), done
            share, lowest = sum(shares.values()) / len(shares), min(loss, lowest)
            best = f"best loss {lowest:.4f}" * (lowest < math.inf)
            bar.set_postfix_str(best, refresh=False)
            bar.update(share - before)
            if shown and bar.disable and int(share * PROGRESS_LINES) > int(before * PROGRESS_LINES):
                line = f"{title} {share:4.0%} after {time.time() - started:.0f} s, {best}"
                print(line.rstrip(", "), flush=True)

    with tqdm(desc=title, total=1, disable=None if shown else True, **options) as bar:
        yield observe
