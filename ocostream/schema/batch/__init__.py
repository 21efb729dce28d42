"""Reading Arrow columns, to the same effect as `event` has on each row."""
