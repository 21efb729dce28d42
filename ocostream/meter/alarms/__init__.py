"""Signs of trouble in the latest rows, on which the alerts fire."""
