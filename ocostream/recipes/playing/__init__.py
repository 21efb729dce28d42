"""The online game itself, for a learner that plays with no estimator around it."""
