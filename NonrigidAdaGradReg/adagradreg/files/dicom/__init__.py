"""DICOM images: files are cut into frames, frames sorted into stacks, and a stack made a volume."""

from adagradreg.files.dicom.stacks import Stack, chosen, find_stacks, how_to_choose
from adagradreg.files.dicom.volume import assemble

__all__ = ["Stack", "assemble", "chosen", "find_stacks", "how_to_choose"]
