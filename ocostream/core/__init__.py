"""Protocols, rows, losses and tables: what every algorithm is written against."""
