"""The linear model, and how people read it."""
