"""A task's components, how they are stored, and which settings they can carry on under."""
