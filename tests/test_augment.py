import numpy as np
import pandas as pd
import pytest
from samples import customers, prepared

from foldwise.augment import augment_rows
from foldwise.errors import UserError


@pytest.mark.parametrize("method", ["oversample", "undersample", "smote"])
@pytest.mark.parametrize("ratio", [1.0, 0.8])
def test_each_fold_is_balanced_to_the_ratio(method, ratio):
    encoded = prepared(customers(), {"augment.method": method, "augment.ratio": ratio}).encoded
    counts = pd.crosstab(encoded.trained_on.folds, encoded.trained_on.y)
    assert (counts[1] / counts[0]).tolist() == pytest.approx([ratio] * 5, abs=0.03)
    assert sum(len(encoded.members[member].validation) for member in range(5)) == 320


@pytest.mark.parametrize("columns", [["n"], ["c", "d"], ["n", "c"]])
@pytest.mark.parametrize("rare", [4, 15])
def test_smote_works_on_any_columns_and_on_very_small_classes(columns, rare):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.choice(list("abcdefghij"), 150) for name in "cd"})
    table = table.assign(n=rng.random(150))[columns].assign(y=["r"] * rare + ["u"] * (150 - rare))
    encoded = prepared(table, {"augment.method": "smote"}).encoded
    assert np.mean(encoded.rows.y == 0) > 0.3
    assert np.isfinite(encoded.inputs.numbers).all()


def test_noise_moves_numbers_by_its_strength_and_leaves_the_rest():
    ready = prepared(customers(), {"augment.method": "noise", "augment.strength": 1.0})
    added = augment_rows(ready.dataset, ready.split, ready.params.augment).inputs
    original = ready.dataset.table.iloc[ready.split.training.positions]
    assert added["cost (€)"].std() / original["cost (€)"].std() == pytest.approx(2**0.5, rel=0.1)
    assert sorted(added["shop"]) == sorted(original["shop"])


def test_shifted_images_keep_their_ink_but_not_its_place(tmp_path):
    images = np.zeros((60, 20, 20), np.uint8)
    images[:, 8:12, 8:12] = np.arange(150, 210)[:, None, None]
    np.savez(tmp_path / "dots.npz", x=images, y=np.arange(60) % 2)
    ready = prepared(
        tmp_path / "dots.npz",
        {"data.target": "label", "augment.method": "shift", "augment.ratio": 2},
    )
    added = augment_rows(ready.dataset, ready.split, ready.params.augment).inputs.to_numpy()
    assert added.shape == (96, 400)
    assert added.sum(axis=1).mean() == pytest.approx(16 * 180, rel=0.05)
    assert len({tuple(row > 0) for row in added}) > 20


def test_a_method_that_does_not_fit_the_data_is_refused():
    with pytest.raises(UserError, match="needs images"):
        prepared(customers(), {"augment.method": "shift"})
    with pytest.raises(UserError, match="regression"):
        prepared(customers(), {"augment.method": "smote", "data.target": "cost (€)"})
