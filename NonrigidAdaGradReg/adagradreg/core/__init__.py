"""Errors, settings, geometry, landmarks and TRE: everything that needs no tensors."""
