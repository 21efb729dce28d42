"""Protocols, rows, losses and the compiler: what every algorithm is written against."""
