"""Losses, baselines, precision and coverage, summed up as the rows come."""
