"""These are the settings of `consensus`."""

from typing import ClassVar, Literal

from pydantic import Field

from cosal.core.method import Settings

LONGEST_ASPECT = 2.5  # A longer photo is also seen in tiles.


class ConsensusSettings(Settings):
    quality: Literal["fast", "best"] = "fast"
    assume_present: bool = False
    """Mark the likeliest object in every photo, even where the common one seems absent."""
    rounds: int = Field(2, ge=1, le=8)
    """It says how often each photo is judged against the others' latest masks."""
    references: int = Field(96, ge=2, le=256)
    """This is the most photos that the group's model is built from. Larger groups are sampled by content."""

    largest_group: ClassVar[None] = None
    learns_classes: ClassVar[bool] = True
    least_short_side: ClassVar[int] = 256  # With more, a photo too short for tiles would exceed the working side.

    @property
    def sample_size(self) -> int:
        return 2 * self.references  # Near copies among them count once.
