"""Helpers for Arrow's arrays and batches, which know nothing of jobs or of features."""
