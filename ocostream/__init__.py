"""Online learning for streaming pipelines, with nothing to tune."""
