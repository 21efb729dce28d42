"""The label join: predict an event at once, and learn it when its label comes."""

from ocostream.stream.join.join import Join, Schedule, count_pending

__all__ = ["Join", "Schedule", "count_pending"]
