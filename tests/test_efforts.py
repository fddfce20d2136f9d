"""What is blended, and how the work is kept, limited and spread."""

import numpy as np
import pytest
from samples import customers, prepared, trained_on

from foldwise import pipeline
from foldwise.ensemble.blend import fit_ensemble
from foldwise.ensemble.defaults import plan_learners, plan_networks
from foldwise.ensemble.trees import Trees
from foldwise.reports.run import run_report

AUTO = {"model.networks": "auto", "model.hidden": "auto", "train.epochs": "auto"}
BLEND = {"model.learners": ["trees", "linear"]}
OTHERS = ["trees", "random_trees", "forest", "linear"]


@pytest.fixture(scope="module")
def ready():
    return prepared(customers(), BLEND)


@pytest.fixture(scope="module")
def kept(ready, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    return trained_on(ready, checkpoints=folder), folder


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, ["bins", "periodic", "bins_2", "additive", *OTHERS]),
        ({"model.effort": "quick"}, ["bins", "trees", "linear"]),
        ({"model.networks": ["periodic"]}, ["periodic"]),
        ({"model.hidden": []}, ["plain"]),
        ({"model.effort": "quick", "model.learners": []}, ["bins"]),
        ({"model.effort": "quick", "decision.calibrate": False}, ["bins"]),
    ],
)
def test_what_is_blended(ready, changes, expected):
    params = ready.params.changed(AUTO | {"model.learners": "auto"} | changes)
    planned = [*plan_networks(ready.encoded, params), *plan_learners(ready.encoded, params)]
    assert [each.name for each in planned] == expected


def test_a_networks_own_setting_comes_first_then_the_users_then_the_efforts(ready):
    def hidden(changes):
        params = ready.params.changed(AUTO | {"model.effort": "quick"} | changes)
        return plan_networks(ready.encoded, params)[0].model.hidden

    assert hidden({}) == (64, 64)
    assert hidden({"model.hidden": [9]}) == (9,)
    assert hidden({"model.hidden": [9], "model.networks": [{"kind": "bins", "hidden": [7]}]}) == (
        7,
    )


def test_more_effort_is_more_work(ready):
    def work(effort):
        plans = plan_networks(ready.encoded, ready.params.changed(AUTO | {"model.effort": effort}))
        return sum(plan.work * plan.train.epochs for plan in plans)

    assert 4 * work("quick") < work("standard") < work("thorough") / 4


def test_an_edit_fits_only_what_it_bears_on(ready, kept, monkeypatch):
    first, folder = kept
    monkeypatch.setattr(Trees, "fit", lambda *_: pytest.fail("fitted again"))
    edited = trained_on(ready, {"train.learning_rate": 0.001}, checkpoints=folder)
    before, after = ([curve.loss for curve in each.record.curves] for each in (first, edited))
    assert before[0] != after[0] and before[1:] == after[1:]

    monkeypatch.setattr("foldwise.nn.trainer.Trainer", lambda *_: pytest.fail("trained again"))
    assert trained_on(ready, checkpoints=folder).record == first.record
    lowered = trained_on(ready, {"decision.threshold": 0.3}, checkpoints=folder)
    assert lowered.model.task.threshold == 0.3


def test_the_baselines_are_the_blends_own_fits_and_the_report_gives_each_share(
    ready, kept, monkeypatch
):
    monkeypatch.setattr(Trees, "fit", lambda *_: pytest.fail("fitted again"))
    run = pipeline.evaluate(ready.dataset, ready.split, ready.encoded, kept[0], ready.params)
    losses = [each.metrics["log_loss"] for each in run.baselines[1:]]
    assert losses == [run.learners["linear"], run.learners["trees"]]
    table = run_report(run, kept[0].record).split('id="blend"')[1].split("</table>")[0]
    assert "bins network" in table
    assert all(f"{share:.0%}" in table for share in kept[0].record.shares.values())


def test_at_the_time_limit_the_best_so_far_is_delivered_and_more_time_goes_on(
    ready, kept, tmp_path, capsys
):
    hurried = trained_on(ready, {"model.minutes": 1e-9}, checkpoints=tmp_path)
    [curve] = hurried.record.curves
    assert (curve.network, len(curve.values["cv_loss"])) == ("bins", 1)
    assert "cut short or left out bins, trees, linear" in " ".join(hurried.summary())
    whole = trained_on(ready, {"model.minutes": 60.0}, checkpoints=tmp_path)
    assert "after epoch 1" in capsys.readouterr().out
    np.testing.assert_array_equal(whole.cv.predictions, kept[0].cv.predictions)


def test_a_cluster_gives_the_same_model(ready, kept):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **options) as cluster:
        spread = trained_on(ready, {"train.scheduler": cluster.scheduler_address})
        assert cluster.workers[0].state.executed_count >= 3
    assert spread.record == kept[0].record


def test_tidying_spares_the_users_own_files(ready, tmp_path, monkeypatch):
    monkeypatch.setattr("foldwise.ensemble.fitting.MOST_KEPT", 1)
    np.savez(tmp_path / "mine.npz", a=[1])
    fit_ensemble(ready.encoded, ready.params, [], lambda *_: None, tmp_path)
    assert sorted(file.name[:4] for file in tmp_path.iterdir()) == ["fit-", "mine"]
