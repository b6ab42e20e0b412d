"""Penalties on the knots of a spline, one a file. Each is listed in `core.catalog`."""
