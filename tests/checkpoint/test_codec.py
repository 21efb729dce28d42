"""Stored things can gain fields and versions, and say so when they cannot be read."""

from typing import Annotated, NamedTuple

import numpy as np
import pytest

from ocostream.checkpoint import from_state, restore, stored, to_state
from ocostream.compiler.arrays import Floats, Records, records
from ocostream.errors import CheckpointError


def in_percent(fields, version):
    return fields | {"shares": 100 * fields["shares"]}


@stored("test.account", version=2, upgrade=in_percent)
class Account(NamedTuple):
    rate: float
    totals: Annotated[Records, "totals"]
    percentages: Annotated[Floats, "shares"]
    scratch: Floats


def account():
    return Account(0.5, records(1, wealth=1.0, rounds=7.0), np.full(2, 50.0), np.zeros(1))


def test_only_named_fields_are_stored():
    assert list(to_state(account())) == ["@", "totals", "shares"]


def test_a_new_field_and_a_new_record_field_keep_their_defaults():
    fresh = account()
    restore(fresh, {"@": "test.account/2", "totals": records(1, rounds=9.0)})
    assert (fresh.totals.tolist(), fresh.percentages.tolist()) == ([(1.0, 9.0)], [50.0, 50.0])


def test_an_older_version_is_upgraded():
    old, fresh = {"@": "test.account/1", "shares": np.array([0.25, 0.75])}, account()
    restore(fresh, old)
    assert fresh.percentages.tolist() == from_state(old, account()).percentages.tolist() == [25, 75]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"@": "test.account/3"}, CheckpointError, "newer release"),
        ({"@": "blend/1"}, ValueError, "in place of"),
        ({"debt": np.zeros(1)}, ValueError, "no field 'debt'"),
        ({"totals": records(1, debt=0.0)}, ValueError, "debt"),
        ({"shares": np.zeros(3)}, ValueError, "does not fit"),
        ({"shares": np.zeros(2, int)}, ValueError, "wrong type"),
    ],
)
def test_nothing_stored_is_dropped_or_bent_in_silence(change, error, message):
    with pytest.raises(error, match=message):
        restore(account(), to_state(account()) | change)


def test_a_field_without_a_stored_name_is_not_left_out_in_silence():
    @stored("test.forgetful")
    class Forgetful(NamedTuple):
        weights: Floats

    with pytest.raises(TypeError, match="weights has no stored name"):
        to_state(Forgetful(np.zeros(1)))
