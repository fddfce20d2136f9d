import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foldwise.ensemble.defaults import NARROWEST, bin_centres, bin_edges

RNG = np.random.default_rng(0)


@settings(derandomize=True, database=None, deadline=None, max_examples=100)
@given(st.lists(st.floats(-3, 3, width=32), min_size=1, max_size=200), st.integers(2, 30))
def test_bin_edges_rise_within_the_values_and_are_few_enough(values, count):
    edges = bin_edges(np.float32(values), count)
    assert 1 <= len(edges) <= count + 1
    assert (np.diff(edges) > NARROWEST).all()
    assert edges[0] == min(values) and edges[-1] <= max(values)


def test_bins_hold_about_equally_many_rows():
    values = RNG.lognormal(size=10_000)
    assert np.histogram(values, bin_edges(values, 20))[0] == pytest.approx([500] * 20, abs=2)


def test_a_dominant_value_leaves_the_bins_to_the_others():
    values = np.append(np.zeros(9000), 1 + RNG.random(1000))
    assert len(bin_edges(values, 20)) >= 14  # plain quantiles would give three


def test_each_of_a_few_values_is_an_edge():
    assert bin_edges(np.array([3.0, 1, 1, 2, 3]), 8).tolist() == [1, 2, 3]


def test_the_centres_are_the_means_of_the_piecewise_linear_encoding():
    values = np.array([[0.0, 5], [0.5, 5], [1, 5], [3, 5]])
    assert bin_centres(values, [np.array([0.0, 1, 3]), np.array([5.0])]) == [0.625, 0.25]
