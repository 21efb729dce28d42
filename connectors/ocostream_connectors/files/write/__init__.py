"""Files of predictions and rejects."""
