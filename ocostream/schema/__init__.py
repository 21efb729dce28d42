"""What a value means, whether it came from a file, a message, Arrow data or a dict.

`messages` decodes bytes into batches, `event` reads one event and `batch` reads Arrow columns. The
rules that they share are here, and `schema.Schema`, which is stored with the model.
"""
