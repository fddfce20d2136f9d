"""Trials a minute on churn: `foldwise tune`, Optuna around `keras.fit`, and DVC's queue.

python -m benchmarks.tuning
"""

import tempfile
from pathlib import Path

import numpy as np
import optuna

from benchmarks.harness import command, heading, machine, row, timed
from benchmarks.recipes import file_of
from foldwise.features.encoded import Encoded
from foldwise.features.inputs import Inputs
from foldwise.params.file import as_text, load_params
from foldwise.training.plan import plan_networks
from foldwise.tuning.study import changes_of

TRIALS = 24
RIVAL_TRIALS = 3  # the rivals are slow, so they run only the first few of the same trials


def keras_trial(project: Path, changes: dict) -> float:
    """The same networks, folds, batches, optimiser and patience; a `fit` for each member."""
    import keras

    from foldwise.network.model import Network
    from foldwise.network.optimizers import make_optimizer

    class Member(keras.Model):
        def __init__(self, network: Network) -> None:
            super().__init__()
            self.network = network

        def call(self, inputs: tuple) -> object:
            return self.network(Inputs(*(part[None] for part in inputs)))[0]

    encoded, losses = Encoded.read(project / "data/encode"), []
    params = load_params(project / "params.yaml").changed(changes)
    for plan in plan_networks(encoded, params.model, params.train):
        for fold in range(encoded.fold_count):
            network = Network(plan.blueprint.model_copy(update={"members": 1}), fold)
            member, regimen = Member(network), plan.regimen
            loss = keras.losses.BinaryCrossentropy(from_logits=True)
            member.compile(make_optimizer(network, regimen), loss)
            train, validation = (
                (tuple(part[rows] for part in encoded.original_inputs), encoded.y[rows])
                for rows in (encoded.training_rows(fold), encoded.validation_rows(fold))
            )
            stop = keras.callbacks.EarlyStopping(patience=regimen.patience)
            past = member.fit(
                *train, regimen.batch_size, regimen.epochs, 0, [stop], validation_data=validation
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
    [database] = project.glob("data/studies/*/study.db")
    study = optuna.load_study(study_name="tune", storage=f"sqlite:///{database}")
    same = [changes_of(trial) for trial in study.trials[1 : 1 + RIVAL_TRIALS]]

    with timed() as watch:
        for changes in same:
            settings = [f"--set-param={key}={as_text(value)}" for key, value in changes.items()]
            command(project, "dvc", "exp", "run", "--queue", *settings)
        command(project, "dvc", "exp", "run", "--run-all")
    rates["`dvc exp run --queue`"] = RIVAL_TRIALS / watch.seconds

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    import keras  # noqa: F401  (not timed)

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
