"""The test rows that the model got most wrong. Often it is their label that is wrong."""

from dataclasses import dataclass

import numpy as np

from foldwise.evaluation.cells import as_text
from foldwise.scoring.outcome import Scored
from foldwise.scoring.task import Classification, Task
from foldwise.scoring.wording import figure
from foldwise.tables.dataset import Dataset

MOST_ROWS = 10
MOST_PICTURES = 24
MOST_COLUMNS = 8


@dataclass(frozen=True)
class Mistake:
    line: int  # in the file that the test rows came from
    actual: str
    predicted: str
    probability: float | None  # of the predicted class
    cells: dict[str, str]  # none for an image
    picture: np.ndarray | None  # [height, width, channels]


def mistakes(dataset: Dataset, test: Scored, task: Task, columns: list[str]) -> list[Mistake]:
    """The worst first, each with its values in the first few of `columns`, or else its picture."""
    decided, image = task.decide(test.predictions), dataset.schema.image
    wrong = np.flatnonzero(decided != test.y)
    if isinstance(task, Classification):
        gravity = test.predictions[wrong, decided[wrong]]
    else:
        gravity = task.row_losses(test.y[wrong], test.predictions[wrong])
    worst = wrong[np.argsort(-gravity, kind="stable")[: MOST_PICTURES if image else MOST_ROWS]]
    rows = dataset.table.iloc[test.rows[worst]]
    shown = {} if image else {name: rows[name].tolist() for name in columns[:MOST_COLUMNS]}
    if image:
        pixels = rows[[column.name for column in dataset.schema.columns]]
        pictures = pixels.to_numpy(np.float64).reshape(-1, *image)

    found = []
    for place, at in enumerate(worst):
        if isinstance(task, Classification):
            actual, predicted = task.labels[test.y[at]], task.labels[decided[at]]
            probability = float(test.predictions[at, decided[at]])
        else:
            actual, predicted, probability = figure(test.y[at]), figure(decided[at]), None
        cells = {name: as_text(values[place]) for name, values in shown.items()}
        line = int(dataset.lines[test.rows[at]])
        picture = pictures[place] if image else None
        found.append(Mistake(line, actual, predicted, probability, cells, picture))
    return found
