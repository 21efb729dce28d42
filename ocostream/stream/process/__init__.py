"""The way of one batch through a task, from its columns' roles to its outcome."""
