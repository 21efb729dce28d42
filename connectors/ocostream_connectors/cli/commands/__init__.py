"""One module for each command. Each imports what is slow on use, so that `--help` is instant."""
