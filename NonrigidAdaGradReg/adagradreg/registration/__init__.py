"""The stages of a registration, from two images to a transform."""
