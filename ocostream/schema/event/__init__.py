"""Reading one event's Python values. `batch` does the same for Arrow columns."""
