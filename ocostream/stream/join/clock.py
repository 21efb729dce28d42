"""Stream time, which only messages move, and which one device's wrong clock cannot carry away."""

from __future__ import annotations

import numpy as np

from ocostream.compiler.arrays import Records
from ocostream.compiler.jit import inlined
from ocostream.schema.batch.cells import NO_TIME

PATIENCE = 1000
"""How many messages a leap past the whole wait, or back, must outnumber."""

USUAL_MESSAGES = 8  # a step that would hold no more than these is ordinary
_STEPS_A_WAIT = 100  # and so is one this small
_VOTES_A_BLOCK = 4

CLOCK = np.dtype(
    (
        np.record,
        [
            ("now", np.int64),  # the latest time that is believed
            ("elapsed", np.int64),  # how far the clock has run; unlike `now`, it never goes back
            ("votes", np.int64),  # messages too far ahead to believe, less those that disagree
            ("stake", np.int64),  # how many events were waiting when the vote began
            ("doubted", np.int64),  # the earliest time in this block of votes
            ("doubted_before", np.int64),  # and in the block before
            ("behind", np.int64),  # messages from far behind, less those that disagree
            ("left", np.int64),  # what `now` would be, had the clock never gone back
        ],
    )
)


def new_clock() -> Records:
    return np.array([(NO_TIME, 0, 0, 0, NO_TIME, NO_TIME, 0, NO_TIME)], CLOCK)


@inlined
def tick(clock: Records, time: int, wait: int, waiting: int) -> bool:
    """Show the clock a message's time. Return whether that made it believe a doubted step.

    An unusually long step would cut short the wait of all `waiting` events, so it is believed
    only once enough messages agree. One that disagrees cancels two that agree.
    """
    state = clock[0]
    if time == NO_TIME:
        return False
    ahead = time - state.now
    if ahead < -wait:
        state.behind += 1
        if state.behind > PATIENCE and 2 * state.behind > waiting:
            state.left = max(state.left, state.now)
            state.now, state.behind, state.votes = time, 0, 0
        return False
    state.behind = max(state.behind - 2, 0)
    if state.votes == 0:
        state.stake = waiting
    if _is_ordinary(ahead, wait, state.stake):
        state.votes = max(state.votes - 2, 0)
        _advance(clock, time, wait)
        return False
    if state.votes % _VOTES_A_BLOCK == 0:
        state.doubted_before = state.doubted if state.votes else time
        state.doubted = time
    state.doubted = min(state.doubted, time)
    state.votes += 1
    agreed = min(state.doubted, state.doubted_before)
    if state.votes < _quorum(agreed - state.now, wait, state.stake):
        return False
    state.votes, state.stake = 0, waiting
    _advance(clock, agreed, wait)
    if _is_ordinary(time - state.now, wait, state.stake):
        _advance(clock, time, wait)
    else:  # it is ahead even of what was agreed, so it opens the next vote
        state.votes, state.doubted, state.doubted_before = 1, time, time
    return True


@inlined
def _is_ordinary(step: int, wait: int, waiting: int) -> bool:
    is_small = step <= wait // _STEPS_A_WAIT or step / wait * waiting <= USUAL_MESSAGES
    return step <= wait and is_small


@inlined
def _quorum(step: int, wait: int, waiting: int) -> int:
    """A quarter of the messages that would usually come during the step."""
    quarter = int(min(step / wait, 1.0) * waiting / 4)
    return max(2, quarter, min(waiting, PATIENCE + 1) if step > wait else 0)


@inlined
def _advance(clock: Records, time: int, wait: int) -> None:
    state = clock[0]
    step = 0 if state.now == NO_TIME else time - state.now
    if state.left != NO_TIME and time > state.left - wait:  # going back was the mistake
        step, state.left = time - state.left, NO_TIME
    # Nothing is remembered beyond twice the wait, so no step needs to count for more.
    step = min(max(step, 0), 2 * wait + 1)
    state.left += 0 if state.left == NO_TIME else step
    state.elapsed += step
    state.now = max(state.now, time)
