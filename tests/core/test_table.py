import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ocostream.core.table import ABSENT, table_of

# Few distinct low and high bits, so that homes and tags both collide.
KEYS = st.builds(lambda high, low: (high << 56) + low, st.integers(-2, 2), st.integers(0, 200))


@given(st.lists(KEYS, unique=True, min_size=2, max_size=60))
def test_keys_are_numbered_as_they_came_and_others_are_absent(keys):
    half = len(keys) // 2
    table = table_of(np.array(keys[:half]), len(keys))
    assert {table.find(key) for key in keys[half:]} == {ABSENT}
    assert all(0 <= table.guess(key) < len(keys) for key in keys)
    assert [table.add(key) for key in keys[half:]] == list(range(half, len(keys)))
    assert [table.find(key) for key in keys] == list(range(len(keys)))
