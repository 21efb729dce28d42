"""A worker: it takes over shards, reads their input, and commits their predictions and state."""
