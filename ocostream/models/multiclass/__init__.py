"""Many classes: a linear model for each, one softmax, and perhaps trees that they share."""
