"""Online learners, one algorithm a file. Users start them through `ocostream.recipes`."""
