"""The loop that moves batches from a source through their tasks to a sink."""
