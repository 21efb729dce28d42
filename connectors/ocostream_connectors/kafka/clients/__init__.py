"""The two Kafka libraries, behind one reader, one writer and one connection for administration."""
