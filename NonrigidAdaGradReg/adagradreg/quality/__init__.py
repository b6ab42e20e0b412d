"""Measures of a result that need tensors. The rules that judge them are in `core`."""
