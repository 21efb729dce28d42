"""All that imports numba: plain Python to fused loops, their cache, and the arrays they hold."""
