"""How quickly a learner may forget, when its labels come `delay` rounds late.

What passes within a few delays is over before it can be served, and to follow it only adds noise.
At a delay of 0, each function returns what it is given.
"""

from ocostream.compiler.jit import inlined

_DELAYS_REMEMBERED = 4.0


@inlined
def usual_delay(usual: float, delay: float) -> float:
    """Move towards one label's delay by at most a round, so that no straggler or burst sways it."""
    return usual + (delay - usual) / max(delay, usual, 1.0)


@inlined
def youthful_delay(delay: float, rounds: float) -> float:
    """Cap the delay for what must keep up with a young learner, to a quarter of its past."""
    return min(delay, rounds / (4.0 * _DELAYS_REMEMBERED))


@inlined
def slowed_rate(rate: float, delay: float) -> float:
    """Slow the share that a running mean forgets in a round."""
    return rate / (1.0 + rate * _DELAYS_REMEMBERED * delay)


@inlined
def slowed_drift(drift: float, delay: float) -> float:
    """Slow a Kalman filter's drift, which gives it a memory of about 1/√drift rounds."""
    return drift / (1.0 + drift * (_DELAYS_REMEMBERED * delay) ** 2)
