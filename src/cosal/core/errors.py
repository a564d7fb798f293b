"""cosal raises these errors on purpose. Each message is one line that names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager


class CosalError(Exception):
    """Every error that a user can mend derives from this."""


class UsageError(CosalError, ValueError):
    """The call was wrong, and nothing was done."""


class UnreadableImageError(CosalError):
    """One photo, map or mask cannot be read."""

    def __init__(self, source: object, reason: str, lasting: bool = True) -> None:
        """`lasting` is false where the same bytes may read well another time."""
        super().__init__(str(source), reason, lasting)
        self.reason, self.lasting = reason, lasting

    def __str__(self) -> str:
        return f"{self.args[0]}: {self.reason}"


class WeightsError(CosalError):
    """A network's weights are not at hand."""


@contextmanager
def validating(subject: str = "") -> Iterator[None]:
    """Turn pydantic's report on what a user gave into one line that starts with `subject`."""
    from pydantic import ValidationError

    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        place, value = ".".join(map(str, fault["loc"])), fault["input"]
        shown = f" cannot be {value!r:.60}" if isinstance(value, str | int | float) else ""
        raise UsageError(f"{subject}{place}{shown}: {fault['msg'].removeprefix('Value error, ')}") from None
