"""The largest image that is read. It is checked from headers, before anything is allocated."""

import math
from collections.abc import Sequence

from adagradreg.core.errors import InputError

# The CPU sampler counts voxels in 32 bits. A whole-body CT of 512 x 512 x 2000 has a quarter.
MAX_VOXELS = 2_000_000_000


def check_size(size: Sequence[int], name: str, components: int = 1) -> None:
    if math.prod(size) * components > MAX_VOXELS:
        shape = " x ".join(map(str, [*size, components] if components > 1 else size))
        raise InputError(
            f"{name} ({shape}) is over the limit of {MAX_VOXELS:,} voxels; crop or shrink it."
        )
