"""The stages that read history: a forest, a small network, and their mix with the base."""
