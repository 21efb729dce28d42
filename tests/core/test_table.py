import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocostream.core.table import ABSENT, estimate_unseen, table_of
from ocostream.features.keys import index_keys

# Few distinct low and high bits, so that homes and tags both collide.
KEYS = st.builds(lambda high, low: (high << 56) + low, st.integers(-2, 2), st.integers(0, 200))


@given(st.lists(KEYS, unique=True, min_size=2, max_size=60))
def test_keys_are_numbered_as_they_came_and_others_are_absent(keys):
    half = len(keys) // 2
    table = table_of(np.array(keys[:half]), len(keys))
    assert {table.find(key) for key in keys[half:]} == {ABSENT}
    assert [table.add(key) for key in keys[half:]] == list(range(half, len(keys)))
    assert [table.find(key) for key in keys] == list(range(len(keys)))


@pytest.mark.parametrize("known", [0, 100_000, 200_000])
def test_the_estimate_of_unseen_keys_counts_neither_repeats_nor_known_ones(known):
    keys = index_keys(np.arange(200_000))
    estimate = estimate_unseen(table_of(keys[:known], 200_000), np.tile(keys, 3))
    assert estimate == pytest.approx(200_000 - known, rel=0.1)
