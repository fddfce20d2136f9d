"""The seven steps, as functions of values. Stages, the API, tuning and tests all call these.

ingest -> validate -> split -> augment -> encode -> train -> evaluate
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from foldwise.augment import Augmented, augment_rows
from foldwise.data.ingest import read_dataset
from foldwise.data.schema import Dataset
from foldwise.dependence.copies import row_keys
from foldwise.dependence.question import dependence_of
from foldwise.ensemble.baselines import predict_alone, predict_baselines
from foldwise.ensemble.blend import fit_ensemble
from foldwise.ensemble.conformal import Conformal
from foldwise.ensemble.defaults import plan_networks
from foldwise.environment import PACKAGE, digest_of_files, library_settings
from foldwise.errors import require_column
from foldwise.evaluation import LEVEL, Coverage, Evaluation, other_parts, require_slices
from foldwise.features.encoder import Encoded, encode_rows
from foldwise.model import Model
from foldwise.nn.network import Observer, Plan
from foldwise.params import Params
from foldwise.seen import Seen
from foldwise.split import Split, refolded, split_rows
from foldwise.tasks import Regression
from foldwise.training import Trained, Training, refits, resolved_params, written_params
from foldwise.validation.checks import Validation
from foldwise.validation.leaks import (
    count_copies,
    leak_checks,
    repeated_rows,
    shared_rows,
    signals,
    unexplained,
    wild_targets,
)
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
    found = judged = signals(dataset, repeated_rows(keys, dataset.y))
    if found[0].strength >= dataset.schema.task.leak_limits[0]:  # or else, nothing turns on it
        judged = unexplained(found, dependence_of(dataset, params.split))
    leaks = [*leak_checks(judged, dataset, wanted.allow_leaks), *wild_targets(dataset)]
    if dataset.source.test_rows:
        leaks.append(shared_rows(dataset, keys, wanted.allow_shared_rows))
    copies = count_copies(keys, dataset.y)
    return Validation(results=(*leaks, *expected), signals=tuple(found), copies=copies)


def split(dataset: Dataset, params: Params, with_test: bool = True) -> Split:
    return split_rows(dataset, params.split, with_test)


def augment(dataset: Dataset, split: Split, params: Params) -> Augmented:
    return augment_rows(split.design.applied(dataset), split, params.augment)


def encode(dataset: Dataset, split: Split, added: Augmented, params: Params) -> Encoded:
    return encode_rows(split.design.applied(dataset), split, added, params.encode)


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
    """`observe` may raise to stop the training. `checkpoints` keeps what has been fitted."""
    require_slices(encoded.schema, params.evaluate)  # now, and not after all the work
    plans = plans or plan_networks(encoded, params)
    own = params.model.minutes and params.model.minutes / (1 + refits(encoded, params))
    limited = params.changed({"model.minutes": own})
    ensemble, cv, curves, timed_out = fit_ensemble(encoded, limited, plans, observe, checkpoints)
    encoders = encoded.encoder, encoded.target_encoder
    written, task = written_params(encoded, params, plans), ensemble.config.task
    conformal = Conformal.fit(encoded, cv, task) if cv and isinstance(task, Regression) else None
    model = Model(encoded.schema, *encoders, ensemble, encoded.profile, conformal)
    became = resolved_params(encoded, params, plans) | task.resolved
    became["model.learners"] = [curve.network for curve in curves if not curve.values]
    record = Training(
        fingerprint=encoded.digest(encoded.source.digest, written, ensemble.config.blend, curves),
        source=encoded.source,
        task=task,
        written=written,
        resolved=written | {key: v for key, v in became.items() if written[key] == "auto"},
        curves=curves,
        timed_out=timed_out,
        cv_metrics=task.metrics(cv.y, cv.predictions, cv.weights) if cv else {},
        summary=ensemble.summary(),
        library=digest_of_files(PACKAGE),
    )
    return Trained(model, record, cv)


def refit(
    dataset: Dataset,
    split: Split,
    trained: Trained,
    params: Params,
    observe: Observer = lambda *_: None,
    checkpoints: Path | None = None,
) -> Trained:
    """With a second model, of the same recipe on all the rows, to deliver. Nothing scores it."""
    chosen = {key: trained.record.resolved[key] for key in trained.model.task.kept_choices}
    params, rows = params.changed(chosen), refolded(dataset, split, params.split)
    encoded = encode(dataset, rows, augment(dataset, rows, params), params)
    model = train(encoded, params, None, observe, checkpoints).model
    return replace(
        trained, refitted=model, record=trained.record.model_copy(update={"refit": True})
    )


def remember(dataset: Dataset, split: Split, trained: Trained) -> Trained:
    """With a record of the rows, by which the run can be judged on other versions of the data."""
    return replace(trained, seen=Seen.of(dataset, split))


def evaluate(
    dataset: Dataset,
    split: Split,
    encoded: Encoded,
    trained: Trained,
    params: Params,
    checkpoints: Path | None = None,
) -> Evaluation:
    """The only step that predicts the test rows. The baselines learn from `encoded`."""
    dataset, model = split.design.applied(dataset), trained.scored_model
    predict, task, rows = model.predict_typed, model.task, dataset.table.iloc[split.test.positions]
    test = split.test.scored(predict(rows))
    scored = {"test": test} | ({"cv": trained.cv} if trained.cv else {})
    scored |= other_parts(dataset, split, scored)
    inputs, curves = model.encoder.transform(rows, model.target_encoder), trained.record.curves
    alone = predict_alone(encoded, model.numpy_ensemble, inputs)
    baselines, shortcuts = predict_baselines(encoded, params, inputs, alone, curves, checkpoints)
    notes: dict[str, Sequence[str]] = {"baselines": shortcuts, "split": split.notes}
    notes["model"] = trained.record.notes
    coverage = None
    if model.conformal and model.conformal.errors.size * (1 - LEVEL) >= 2:
        coverage = Coverage.of(test, model.columns(rows, test.predictions, LEVEL))
    best_of = params.train.best_of
    return Evaluation(
        dataset, scored, task, predict, baselines, params.evaluate, notes, coverage, best_of, alone
    )
