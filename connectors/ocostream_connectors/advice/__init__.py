"""What the first rows of a file or a topic suggest: guesses for a config, and notes on one."""
