import pytest
from samples import customers, prepared, trained_on

from foldwise.ensemble.trees import Trees
from foldwise.errors import UserError
from foldwise.tracking.store import open_store
from foldwise.tuning import Budget, blend_of, search

SPACE = {
    "tune.model": {},
    "tune.train": {"learning_rate": {"low": 1e-6, "high": 0.05, "log": True}},
}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    with open_store(tmp_path) as store:
        yield store


@pytest.fixture(scope="module")
def ready():
    quick = {"train.epochs": 12, "train.learning_rate": 1e-5, "train.optimizer": "adam"}
    return prepared(customers(), SPACE | quick)


def searched(ready, store, changes=None, **budget):
    return search(ready.encoded, ready.params.changed(changes or {}), store, Budget(**budget))


def test_a_search_prunes_goes_on_logs_each_trial_once_and_is_reproduced(ready, store, capsys):
    searched(ready, store, trials=3)
    study = searched(ready, store, trials=14)
    assert "Going on with a search that has 3 trials" in capsys.readouterr().out
    assert [trial for trial in study.done if not trial.metrics and not trial.error]
    runs = store.client.search_runs([store.experiment_id("pima")])
    names = sorted(run.info.run_name.removesuffix(", pruned") for run in runs)
    assert names == sorted(["tune", *(f"trial {n}" for n in range(1, 15))])
    best = study.ranked[0]
    assert trained_on(ready, best.changes).record.cv_metrics == best.metrics
    assert len(searched(ready, store, {"train.seed": 1}, trials=1).done) == 1


def test_a_damaged_trial_is_run_again_and_other_code_starts_anew(ready, store, monkeypatch):
    first = searched(ready, store, trials=2)
    (first.folder / "trial_2.json").write_text("{")
    assert len(searched(ready, store, trials=2).done) == 2
    monkeypatch.setattr("foldwise.features.encoder.library_digest", lambda: "edited")
    assert searched(ready, store, trials=1).folder != first.folder


def test_a_search_stops_before_the_process_runs_out_of_mappings(ready, store, monkeypatch):
    (limit := store.project / "max_map_count").write_text("4000")
    monkeypatch.setattr("foldwise.environment.MOST_MAPPINGS", limit)
    with pytest.raises(OSError, match="goes on with the same command"):
        searched(ready, store, trials=2)


def test_no_trial_starts_once_the_minutes_are_up(ready, store):
    assert [trial.changes for trial in searched(ready, store, minutes=1e-9).done] == [{}]


def test_a_trial_that_cannot_train_fails_alone(ready, store):
    space = {"tune.train": {}, "tune.model": {"networks": [["convolution"]]}}
    errors = {trial.error for trial in searched(ready, store, space, trials=2).done}
    assert errors == {None, "model.networks has convolution, which needs images. Take it out."}


def test_a_bad_space_is_refused_before_any_trial(ready, store):
    with pytest.raises(UserError, match=r"model\.dropout is 2\.0"):
        searched(ready, store, {"tune.model": {"dropout": {"low": 0.0, "high": 2.0}}})
    assert len(store.client.search_experiments()) == 1


def test_trials_share_their_trees_and_can_be_blended(store, monkeypatch):
    space = {"tune.model": {}, "tune.train": {"seed": {"low": 1, "high": 999}}}
    ready, fitted, fit = prepared(customers(), space | {"model.learners": ["trees"]}), [], Trees.fit
    monkeypatch.setattr(Trees, "fit", lambda *given: fitted.append(1) or fit(*given))
    searched(ready, store, trials=1)
    study = searched(ready, store, trials=5)
    assert len(fitted) <= 3  # once for each search, and for a trial that starts alongside
    task = ready.encoded.schema.task
    chosen, cv = study.best_blend(task)
    assert task.loss(cv.y, cv.predictions) <= study.ranked[0].metrics["log_loss"]
    assert chosen[0] == study.ranked[0]

    two = [trial for trial in study.ranked if trial.changes][:2]
    changes = blend_of(two, ready.encoded, ready.params)
    seeds = [trial.changes["train.seed"] for trial in two]
    assert changes["model.networks"] == [{"kind": "bins", "seed": seed} for seed in seeds]
    assert list(trained_on(ready, changes).record.shares) == ["bins", "bins_2", "trees"]
