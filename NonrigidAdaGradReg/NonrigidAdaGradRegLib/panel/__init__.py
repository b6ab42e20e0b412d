"""The module's panel, a file for each part of it."""
