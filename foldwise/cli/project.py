"""The commands that make and change a project: init, use, upgrade, expect and tune."""

import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

import foldwise
from foldwise import paths
from foldwise.environment import dvc, git, keep_compiled
from foldwise.errors import UserError
from foldwise.params import as_yaml, edit_params, load_params
from foldwise.project.create import Choice, Example, create_project, use_data
from foldwise.project.release import require_pins, source_note, upgrade_project


def init(folder: Path, **options: Any) -> None:
    if not any(options[name] for name in ("data", "target", "test", "example")):
        options["example"] = "pima"
    choice = Choice(**options)
    create_project(folder, choice)
    _print_credit(choice)
    ready = f"The project is ready. Next: cd {shlex.quote(str(folder))} && dvc repro"
    print(*source_note(folder), ready, sep="\n")


def use(**options: Any) -> None:
    choice = Choice(**options)
    os.chdir(paths.require_project())
    for key, (old, new) in (changes := use_data(choice)).items():
        print(f"{key}: {as_yaml(old)} -> {as_yaml(new)}")
    if "name" in changes and (former := changes["name"][0]):
        back = f"foldwise use --name {shlex.quote(former)}"
        print(f"Runs and the champion go by the name. To go on with the earlier ones: {back}")
    _print_credit(choice)
    if paths.KEPT_SUITE.exists():
        print(f"The data is held to {paths.KEPT_SUITE}. Delete that if this is another table.")
    print("Next: dvc repro")


def upgrade() -> None:
    os.chdir(paths.require_project())
    if lines := upgrade_project():
        print(*lines, *source_note(Path()), "Next: dvc repro, and commit.", sep="\n")
    else:
        print(f"The project is on foldwise {foldwise.__version__} already.")


def expect() -> None:
    from foldwise import pipeline
    from foldwise.validation.rules import keep_suite

    os.chdir(paths.require_project())
    if paths.KEPT_SUITE.exists():
        raise UserError(f"{paths.KEPT_SUITE} may hold your edits. Delete it to infer it anew.")
    keep_suite(pipeline.ingest(load_params()), paths.KEPT_SUITE)
    with suppress(UserError):  # `dvc exp run --temp` copies only what git knows of
        git("add", "--", str(paths.KEPT_SUITE))
    print(f"Wrote {paths.KEPT_SUITE}. From now on, validate holds the data to it.")


def tune(
    trials: int | None, minutes: float | None, apply: bool, blend: bool, scheduler: str | None
) -> None:
    from foldwise.comparison import paired
    from foldwise.features.encoder import Encoded
    from foldwise.tracking.store import open_store
    from foldwise.tuning import Budget, blend_of, search

    os.chdir(paths.require_project())
    require_pins()
    params, budget = load_params(), Budget(trials, minutes)
    if params.split.folds == 1:
        raise UserError("Trials are scored out of fold, but split.folds is 1. Set it to 5.")
    if not params.tune.space:
        raise UserError("There is nothing to try. List parameters under tune in params.yaml.")
    dvc("repro", "encode")
    keep_compiled(paths.COMPILED.resolve())
    encoded = Encoded.read(paths.ENCODE)
    with open_store() as store:
        study = search(encoded, params, store, budget, scheduler)

    task, start = encoded.schema.task, study.start
    chosen, cv = study.ranked[:1], study.predictions(study.ranked[0])
    if blend:
        chosen, cv = study.best_blend(task)
        if len(chosen) == 1:
            print("No blend of trials beats the best one alone.")
    if not start or chosen == [start]:
        print("No trial beat the present parameters, so params.yaml stays as it is.")
        return
    comparison = paired(task, cv, study.predictions(start), tried=len(study.done) - 1)
    print(f"Best: {chosen[0]}", *(f"Blended with: {trial}" for trial in chosen[1:]), sep="\n")
    print(comparison.sentence("The blend" if chosen[1:] else "The best trial", "the start"))
    if apply:
        best_of = {"train.best_of": max(len(study.done), params.train.best_of)}
        edit_params(blend_of(chosen, encoded, params) | best_of)
        print("Wrote it to params.yaml. Next: dvc repro")
    else:
        print("To write it to params.yaml, run the same command with --apply.")


def _print_credit(choice: Choice) -> None:
    if choice.example:
        print(f"Data: {Example.named(choice.example).credit}")
