"""The commands and their options. Each loads its work on use, so that `--help` is instant."""
