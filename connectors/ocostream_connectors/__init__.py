"""The outside systems of ocostream: files, Kafka, Prometheus, reports and the command line."""
