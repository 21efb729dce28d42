"""A service on a file: its stored state, and outputs that hold each row exactly once."""
