"""What a job remembers of each card, user or station, and the features that it serves from that."""
