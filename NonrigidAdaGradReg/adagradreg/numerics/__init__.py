"""Tensor mathematics. Axes are in array order, and lengths in millimetres."""
