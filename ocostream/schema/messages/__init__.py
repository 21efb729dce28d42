"""Decoding messages and lines into Arrow batches."""
