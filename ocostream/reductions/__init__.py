"""Learners made of other learners, which they use as black boxes."""
