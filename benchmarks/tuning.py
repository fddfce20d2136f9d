"""Trials a minute on churn: `foldwise tune`, Optuna around `keras.fit`, and DVC's queue.

python -m benchmarks.tuning
"""

import tempfile
from pathlib import Path

import numpy as np
import optuna

from benchmarks.harness import command, heading, machine, row, timed
from benchmarks.recipes import file_of
from foldwise.ensemble.defaults import plan_networks
from foldwise.features.encoder import Encoded, Inputs
from foldwise.params import as_yaml, load_params
from foldwise.tuning import Trial

TRIALS = 24
RIVAL_TRIALS = 3  # the rivals are slow, so they run only the first few of the same trials


def keras_trial(project: Path, changes: dict) -> float:
    """The same networks, folds, batches, optimiser and patience; a `fit` for each member."""
    from foldwise.nn.backend import keras
    from foldwise.nn.models import keras_model
    from foldwise.nn.trainer import make_optimizer

    class Member(keras.Model):
        def __init__(self, network: keras.Model) -> None:
            super().__init__()
            self.network = network

        def call(self, inputs: tuple) -> object:
            return self.network(Inputs(*(part[None] for part in inputs)))[0]

    encoded, losses = Encoded.read(project / "data/encode"), []
    params = load_params(project / "params.yaml").changed(changes)
    for plan in plan_networks(encoded, params):
        for fold, own in enumerate(encoded.members):
            network = keras_model(plan.model.model_copy(update={"members": 1}), fold)
            member, config = Member(network), plan.train
            loss = keras.losses.BinaryCrossentropy(from_logits=True)
            member.compile(make_optimizer(network, config), loss)
            train, validation = (
                (tuple(encoded.inputs_of(fold, rows)), encoded.rows.y[rows]) for rows in own
            )
            stop = keras.callbacks.EarlyStopping(patience=config.patience)
            past = member.fit(
                *train, config.batch_size, config.epochs, 0, [stop], validation_data=validation
            )
            losses.append(min(past.history["val_loss"]))
    return float(np.mean(losses))


def main(project: Path) -> None:
    command(project, "foldwise", "init", ".", "--example", "churn", "--data", file_of("churn"))
    command(project, "dvc", "repro")
    command(project, "git", "add", "--all")
    command(
        project, "git", "-c", "user.name=b", "-c", "user.email=b@localhost", "commit", "-m", "Run"
    )
    rates = {
        "`foldwise tune`": TRIALS / command(project, "foldwise", "tune", "--trials", TRIALS)[0]
    }
    files = sorted(project.glob("data/studies/*/trial_?.json"))
    same = [trial.changes for trial in map(Trial.read, files) if trial.changes][:RIVAL_TRIALS]

    with timed() as watch:
        for changes in same:
            settings = [f"--set-param={key}={as_yaml(value)}" for key, value in changes.items()]
            command(project, "dvc", "exp", "run", "--queue", *settings)
        command(project, "dvc", "exp", "run", "--run-all")
    rates["`dvc exp run --queue`"] = RIVAL_TRIALS / watch.seconds

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    import foldwise.nn.trainer  # noqa: F401  (not timed)

    with timed() as watch:
        optuna.create_study().optimize(lambda t: keras_trial(project, same[t.number]), RIVAL_TRIALS)
    rates["Optuna around `keras.fit`"] = RIVAL_TRIALS / watch.seconds

    heading("On churn", "Trials a minute", "foldwise's gain")
    for name, rate in rates.items():
        row(name, round(60 * rate, 1), round(rates["`foldwise tune`"] / rate, 1))


if __name__ == "__main__":
    print(machine())
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
