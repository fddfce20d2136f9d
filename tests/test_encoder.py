import numpy as np
import pandas as pd
import pytest
from samples import customers, prepared

from foldwise.data.conform import conform
from foldwise.errors import UserError
from foldwise.features.columns import Category
from foldwise.features.encoder import Scaler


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
    assert (encoder.scaler.fill[1], encoder.features("flags").count(("a.b", "is blank"))) == (
        fill,
        flags,
    )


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
    assert {c.column: c.kind for c in encoder.columns if isinstance(c, Category)} == dict(
        zip(["<b>plan", "shop"], methods, strict=True)
    )
    rows = pd.concat([customers(1)] * 3).assign(shop=["s1", "new", "newer"])
    inputs = encoder.transform(
        conform(rows, ready.dataset.schema), ready.encoded.target_encoder
    ).matrix()
    assert (inputs[1] == inputs[2]).all()
    assert (inputs[0] != inputs[1]).any()


def test_free_text_becomes_flags_for_its_words():
    notes = [
        f"the parcel number {n} came {'late' if n % 3 else 'early'} this week" for n in range(99)
    ]
    table = pd.DataFrame({"note": notes, "y": list("abb" * 33)})
    encoded = prepared(table, {"data.kinds": {"note": "text"}}).encoded
    late = encoded.encoder.features("flags").index(("note", "has `late`"))
    assert (encoded.inputs.flags[:, late] == encoded.rows.y).all()


def test_label_encoding_a_column_that_is_no_category_is_refused():
    with pytest.raises(UserError, match='Did you mean "shop"'):
        prepared(customers(), {"encode.label": ["Shop"]})


def test_the_range_ignores_blanks():
    values = np.array([[100.0], [150.0], [200.0], [np.nan]])
    assert Scaler.fit(values, "range", False).transform(values)[:, 0].tolist() == [0, 0.5, 1, 0.5]


@pytest.mark.parametrize("changes", [{}, {"encode.categories": "label"}])
def test_each_feature_follows_the_column_that_it_is_said_to_come_from(changes):
    table = customers().assign(note=[f"a note of {n} words in all" for n in range(400)])
    ready = prepared(table, changes | {"data.target": "income"})
    encoder, rows = ready.encoded.encoder, ready.dataset.inputs
    before = encoder.transform(rows, None)
    for name in rows:
        after = encoder.transform(rows.assign(**{name: rows[name].array[::-1]}), None)
        moved = {
            feature.column
            for part in ("numbers", "flags", "codes")
            for feature, differs in zip(
                encoder.features(part),
                (getattr(before, part) != getattr(after, part)).any(axis=0),
                strict=True,
            )
            if differs
        }
        assert moved == {name} or (name == "shop" and not moved)  # no shop has a vector of its own


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1, 1.7e9)])
def test_a_target_encoding_does_not_depend_on_the_targets_unit(scale, offset):
    table = customers()[["shop", "a.b", "cost (€)"]]
    moved = table.assign(**{"cost (€)": table["cost (€)"] * scale + offset})
    usual, found = (prepared(rows).encoded.inputs.rates for rows in (table, moved))
    np.testing.assert_allclose(found, usual, atol=1e-4)
