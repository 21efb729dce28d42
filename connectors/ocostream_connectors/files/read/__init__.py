"""From a path to batches: `reader` opens the input, and hands it to its format's module."""
