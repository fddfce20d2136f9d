import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from foldwise.drift import DriftCheck, Profile, profile_of
from tests.validation.made_up import customers, dataset_of


def profiled(table):
    return profile_of(table, dataset_of(table).schema)


def findings(trained, *batches):
    check = DriftCheck(trained)
    for batch in batches:
        check.update(batch)
    return check.findings()


def awkward(rows, seed):
    """Long tails, ties, and categories that never stop bringing new values."""
    rng = np.random.default_rng([seed, 1])
    names = [f"n{n}" for n in range(20_000)]
    return customers(rows, seed).assign(
        wealth=rng.pareto(1.5, rows),
        visits=rng.poisson(0.1, rows),
        town=pd.Categorical.from_codes(rng.zipf(1.3, rows) % len(names), names),
        name=pd.Categorical.from_codes(rng.integers(len(names), size=rows), names),
    )


@pytest.fixture(scope="module")
def trained():
    return profiled(awkward(2000, seed=0))


def test_rows_from_the_training_distribution_raise_no_alarm():
    pool = awkward(1_000_000, seed=1)
    samples = [pool[n * size :][:size] for size in (1, 3, 10, 100, 1000, 10_000) for n in range(10)]
    for training_rows in (200, 2000, 20_000):
        trained = profiled(awkward(training_rows, seed=0))
        assert [line for rows in [*samples, pool] for line in findings(trained, rows)] == []


def test_a_few_rows_have_what_is_new_counted(trained):
    rows = awkward(3, seed=1).assign(plan=["gold", "gold", "pro"], age=[30, np.nan, 900])
    assert findings(trained, rows) == [
        '"age": missing in 1 of 3 rows; none in training',
        '"age": outside the training range of 18 to 82 in 1 of 3 rows, as far as 900',
        '"plan": values unseen in training in 2 of 3 rows: "gold" (2)',
    ]


@pytest.mark.parametrize(
    ("column", "change", "start"),
    [
        ("age", lambda v: v + 6, "shifted: at most"),
        ("age", lambda v: v * 12, "outside the training range"),
        ("age", lambda v: v * np.nan, "missing in 1,000 of 1,000 rows"),
        ("income", lambda v: v.where(v.index % 5 > 0), "missing in 2"),
        ("plan", lambda v: v.where(v.index % 2 > 0, "pro"), 'shifted: "pro"'),
        ("member", lambda v: v | True, "shifted"),
        ("joined", lambda v: v - pd.Timedelta(days=4000), "as early as 2011-01"),
        ("town", lambda v: v.astype(str).str.upper(), "values unseen in training in 1,000 of"),
    ],
)
def test_a_change_is_found_however_the_rows_are_batched(trained, column, change, start):
    rows = awkward(1000, seed=2)
    rows[column] = change(rows[column])
    (line,) = findings(trained, rows)
    assert line.startswith(f'"{column}": {start}')
    assert findings(trained, rows[:1], rows[1:1], rows[1:]) == [line]


def test_among_many_rows_a_stray_value_is_no_alarm_but_a_steady_trickle_is(trained):
    rows = awkward(20_000, seed=3).astype({"plan": str})
    rows.loc[0, ["plan", "age"]] = "gold", np.nan
    assert findings(trained, rows) == []
    rows.loc[:149, ["plan", "age"]] = "gold", np.nan
    assert ["150 of 20,000" in line for line in findings(trained, rows)] == [True, True]


def test_the_calendar_moving_on_is_no_drift_but_an_amount_named_after_it_is():
    def rows(start, seed):
        days = pd.Series(pd.date_range(start, periods=90).repeat(10).as_unit("us"))
        table = customers(900, seed).assign(joined=days, year=days.dt.year, month=days.dt.month)
        return table.assign(visits_last_month=days.dt.month)

    found = findings(profiled(rows("2023-01-01", 0)), rows("2024-06-01", 1))
    assert [line.partition(":")[0] for line in found] == ['"visits_last_month"']


def test_no_rows_give_no_findings(trained):
    assert findings(trained) == []


def test_a_profile_reads_back_the_same(trained, tmp_path):
    trained.write(tmp_path / "profile.json")
    assert Profile.read(tmp_path / "profile.json") == trained


def test_memory_does_not_grow_with_unseen_values(trained):
    check, rows = DriftCheck(trained), awkward(2000, seed=1)
    tracemalloc.start()
    for batch in range(20):
        check.update(rows.assign(plan=[f"{batch} {n}" for n in range(2000)]))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1_000_000
    assert "in 40,000 of 40,000 rows" in check.findings()[0]


def test_a_saved_model_needs_no_heavy_library_for_it():
    code = "import sys, foldwise.drift; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"great_expectations", "scipy", "sklearn"} & set(modules)
