"""Similarity metrics, one a file. Each is listed in `core.catalog`."""
