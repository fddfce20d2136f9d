"""One trial. The same code runs in this process and on a Dask worker; it touches no file."""

from dataclasses import dataclass, field

from foldwise.errors import UserError
from foldwise.features.encoded import Encoded
from foldwise.params.file import Params
from foldwise.scoring.outcome import Scored
from foldwise.training.checkpoint import code_digest
from foldwise.training.plan import plan_networks

HURDLES = (0.25, 0.5)  # shares of the first network's epochs, at which a trial may be pruned


@dataclass(frozen=True)
class Result:
    marks: list[float] = field(default_factory=list)  # the best loss so far at each hurdle passed
    cv: Scored | None = None  # None if the trial was pruned, or failed
    metrics: dict[str, float] = field(default_factory=dict)
    loss: float | None = None
    error: str | None = None


class _Pruned(Exception):
    pass


def run_trial(encoded: Encoded, code: str, params: Params, bars: list[float]) -> Result:
    """Train and score out of fold; `encoded` holds no test row.

    `code` is the caller's code_digest. The trial stops at a hurdle where its loss is above the bar.
    """
    from foldwise.training.train import train_model  # a process that only directs needs none

    if code != code_digest():
        raise UserError("A worker has other training code than this project. Install the same one.")
    marks: list[float] = []

    def observe(network: str, done: float, loss: float) -> None:
        while network == plans[0].blueprint.kind and done >= (*HURDLES, 2)[len(marks)]:
            marks.append(loss)
            if done < 1 and loss > bars[len(marks) - 1]:
                raise _Pruned

    try:
        plans = plan_networks(encoded, params.model, params.train)
        trained = train_model(encoded, plans, params.decision, observe)
    except _Pruned:
        return Result(marks)
    except UserError as error:
        return Result(error=str(error))
    assert trained.cv
    metrics = trained.task.metrics(trained.cv.y, trained.cv.predictions)
    return Result(marks, trained.cv, metrics, metrics[trained.task.loss_name])
