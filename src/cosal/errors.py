"""The errors that cosal raises on purpose. Each message is one line that names the cause."""


class CosalError(Exception):
    """Base of all errors that a user can mend."""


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
