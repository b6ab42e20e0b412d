"""What a user can add to the two images, to correct a registration."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from adagradreg.core.landmarks import Pairs
from adagradreg.core.structures import Structure

if TYPE_CHECKING:
    import SimpleITK as sitk

MAX_GUIDES = 10_000


@dataclass(frozen=True)
class Guidance:
    """A mask is the union of its structures."""

    fixed_mask: tuple[Structure, ...] = ()
    moving_mask: tuple[Structure, ...] = ()
    initial: "sitk.Transform | None" = None
    guides: Pairs | None = None
    rigid: tuple[Structure, ...] = ()
    """In the fixed image. Each connected part moves as a body of its own."""

    def names(self) -> tuple[str, ...]:
        return tuple(name for name, given in vars(self).items() if given not in (None, ()))
