"""The seven steps, as functions of values. Stages, the API, tuning and tests all call these.

ingest -> validate -> split -> augment -> encode -> train -> evaluate
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from foldwise.augment import Augmented, augment_rows
from foldwise.data.ingest import read_dataset
from foldwise.data.schema import Dataset
from foldwise.ensemble.blend import fit_ensemble
from foldwise.ensemble.defaults import plan_networks
from foldwise.ensemble.learners import fit_baselines
from foldwise.environment import library_settings
from foldwise.errors import require_column
from foldwise.evaluation import Evaluation, require_slices
from foldwise.features.encoder import Encoded, encode_rows
from foldwise.model import Model
from foldwise.nn.network import Observer, Plan
from foldwise.params import Params
from foldwise.split import Split, row_keys, split_rows
from foldwise.training import Trained, Training, resolved_params, written_params
from foldwise.validation.checks import Validation
from foldwise.validation.leaks import count_copies, leak_checks, repeated_rows, shared_rows, signals
from foldwise.validation.rules import Rule, built_in_rules, users_rules


def ingest(params: Params, frame: Any = None, test: Any = None, target: Any = None) -> Dataset:
    """The typed table, from the files that `params` names or from frames in their place."""
    return read_dataset(params.data, frame, test, target)


def validate(dataset: Dataset, params: Params, kept: Sequence[Rule] = ()) -> Validation:
    """Bad data gives a failed Validation; a bad rule raises UserError."""
    table, wanted = dataset.table, params.validation
    for name in wanted.allow_leaks:
        require_column(name, table.columns, "validate.allow_leaks")
    rules = [*users_rules(wanted, table), *kept, *built_in_rules(dataset)]
    with library_settings():
        from foldwise.validation.suite import run_rules

        expected = run_rules(rules, dataset)

    keys = row_keys(dataset)
    found = signals(dataset, repeated_rows(keys, dataset.y))
    leaks = list(leak_checks(found, dataset, wanted.allow_leaks))
    if dataset.source.test_rows:
        leaks.append(shared_rows(dataset, keys, wanted.allow_shared_rows))
    copies = count_copies(keys, dataset.y)
    return Validation(results=(*leaks, *expected), signals=tuple(found), copies=copies)


def split(dataset: Dataset, params: Params, with_test: bool = True) -> Split:
    return split_rows(dataset, params.split, with_test)


def augment(dataset: Dataset, split: Split, params: Params) -> Augmented:
    return augment_rows(dataset, split, params.augment)


def encode(dataset: Dataset, split: Split, added: Augmented, params: Params) -> Encoded:
    return encode_rows(dataset, split, added, params.encode)


def prepare(dataset: Dataset, params: Params, with_test: bool = True) -> tuple[Split, Encoded]:
    """Split, augment and encode, in the one order that does not leak."""
    rows = split(dataset, params, with_test)
    return rows, encode(dataset, rows, augment(dataset, rows, params), params)


def train(
    encoded: Encoded,
    params: Params,
    plans: list[Plan] | None = None,
    observe: Observer = lambda *_: None,
    checkpoints: Path | None = None,
) -> Trained:
    """`observe` may raise to stop the training. With `checkpoints`, a stopped one resumes."""
    require_slices(encoded.schema, params.evaluate)  # now, and not after all the work
    plans = plans or plan_networks(encoded, params)
    ensemble, cv, curves = fit_ensemble(encoded, params, plans, observe, checkpoints)
    encoders = encoded.encoder, encoded.target_encoder
    model = Model(encoded.schema, *encoders, ensemble, encoded.profile)
    written, task = written_params(encoded, params, plans), model.task
    became = resolved_params(encoded, plans) | task.resolved
    record = Training(
        fingerprint=encoded.digest(encoded.source.digest, written, ensemble.config.blend, curves),
        source=encoded.source,
        task=task,
        written=written,
        resolved=written | {key: v for key, v in became.items() if written[key] == "auto"},
        curves=curves,
        cv_metrics=task.metrics(cv.y, cv.predictions) if cv else {},
        summary=ensemble.summary(plans[0].model.members),
    )
    return Trained(model, record, cv)


def evaluate(
    dataset: Dataset, split: Split, encoded: Encoded, trained: Trained, params: Params
) -> Evaluation:
    """The only step that predicts the test rows. The baselines learn from `encoded`."""
    model, rows = trained.model, dataset.table.iloc[split.test.positions]
    predict, task = model.predict_typed, model.task
    scored = {"test": split.test.scored(predict(rows))} | ({"cv": trained.cv} if trained.cv else {})
    features = model.encoder.transform(rows, model.target_encoder).matrix()
    baselines, shortcuts = fit_baselines(encoded, task, features)
    notes: dict[str, Sequence[str]] = {"baselines": shortcuts, "split": split.notes}
    return Evaluation(dataset, scored, task, predict, baselines, params.evaluate, notes)
