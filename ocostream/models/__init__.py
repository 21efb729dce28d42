"""A model is a list of stages. A `ModelSet` runs them for each of a job's keys."""
