"""Reading and writing images, landmarks and result folders."""
