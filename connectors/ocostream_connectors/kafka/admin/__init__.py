"""What an operator does beside the workers: fill or sample a topic, and change stored state."""
