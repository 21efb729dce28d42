"""How large a file's parts may be. Its length has no limit."""

MAX_LINE = 16 * 2**20
"""Characters in one line of text, or in one CSV record that spans several."""

MAX_COLUMNS = 10_000
"""Columns in one file, which for JSON Lines is its distinct keys."""

MAX_NESTING = 100
"""Levels of arrays and objects in one JSON line."""

BATCH_CELLS = 2**19
"""Batches are cut to about this many cells, so that memory does not follow a file's shape."""
