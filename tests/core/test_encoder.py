import numpy as np
import pandas as pd
import pytest
from samples import customers, prepared

from foldwise.errors import UserError
from foldwise.tables.conform import conform


def numbers(scaling):
    return prepared(customers(), {"encode.numbers": scaling}).encoded.inputs.numbers


def test_each_scaling_does_what_it_says():
    assert numbers("standard")[:, 0].std() == pytest.approx(1, abs=1e-4)
    assert np.median(numbers("robust")[:, 0]) == pytest.approx(0, abs=1e-4)
    assert np.abs(numbers("robust")).max() < 3
    assert np.linalg.norm(numbers("unit_length"), axis=1) == pytest.approx(1, abs=1e-5)
    assert (numbers("range").min(), numbers("range").max()) == pytest.approx((0, 1), abs=1e-3)
    assert numbers("none")[:, 0].mean() == pytest.approx(50, abs=3)


@pytest.mark.parametrize(
    ("policy", "fill", "flags"), [("flag", 4, 1), ("median", 4, 0), ("zero", 0, 0)]
)
def test_the_policy_for_blanks(policy, fill, flags):
    encoder = prepared(customers(), {"encode.missing": policy}).encoded.encoder
    assert (encoder.scaler.fill[1], len(encoder.blank_numbers)) == (fill, flags)


@pytest.mark.parametrize(
    ("changes", "methods"),
    [
        ({}, ["one_hot", "embedding"]),
        ({"encode.categories": "one_hot"}, ["one_hot", "one_hot"]),
        ({"encode.categories": "label"}, ["label", "label"]),
        ({"encode.label": ["shop"]}, ["one_hot", "label"]),
    ],
)
def test_an_unseen_level_has_a_place_under_each_method(changes, methods):
    ready = prepared(customers(), changes)
    encoder = ready.encoded.encoder
    assert [category.method for category in encoder.columns.categories] == methods
    rows = pd.concat([customers(1)] * 3).assign(shop=["s1", "new", "newer"])
    inputs = encoder.apply(conform(rows, ready.dataset.schema), ready.encoded.rates).matrix()
    assert (inputs[1] == inputs[2]).all()
    assert (inputs[0] != inputs[1]).any()


def test_free_text_becomes_flags_for_its_words():
    notes = [
        f"the parcel number {n} came {'late' if n % 3 else 'early'} this week" for n in range(99)
    ]
    table = pd.DataFrame({"note": notes, "y": list("abb" * 33)})
    encoded = prepared(table, {"data.kinds": {"note": "text"}}).encoded
    late = encoded.encoder.columns.texts[0].vocabulary.index("late")
    assert (encoded.inputs.flags[:, late] == encoded.y).all()


def test_label_encoding_a_column_that_is_no_category_is_refused():
    with pytest.raises(UserError, match='Did you mean "shop"'):
        prepared(customers(), {"encode.label": ["Shop"]})
