"""What a caller can say about a text file where the file itself leaves it open."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, fields

from perflab.kernels.arguments import flag, whole

LIBSVM_OPTIONS = "weights", "zero_based"


@dataclass(frozen=True)
class ReadOptions:
    """An option that is None is worked out from the file, or asked for. docs/histogram.md explains each."""

    delimiter: str | None = None
    header: bool | None = None
    skip_lines: int | None = None
    decimal: str | None = None
    thousands: str | None = None
    empty_rows: str | None = None
    ignore_columns: Sequence[str | int] | str | int | None = None
    weights: bool | None = None
    zero_based: bool | None = None

    def __post_init__(self) -> None:
        for name in {"header", *LIBSVM_OPTIONS} & {*self.given}:
            flag(name, getattr(self, name))
        choices = {
            "decimal": [".", ","],
            "thousands": [",", ".", " ", "'", ""],
            "empty_rows": ["keep", "skip"],
        }
        for name, values in choices.items():
            if (value := getattr(self, name)) not in (None, *values):
                raise ValueError(f"{name} must be one of {', '.join(map(repr, values))}, not {value!r}")
        if self.skip_lines is not None:
            whole("skip_lines", self.skip_lines, least=0)
        if self.decimal and self.decimal == self.thousands:
            raise ValueError(f"decimal and thousands cannot both be {self.decimal!r}")
        if (mark := self.delimiter) is not None and not (
            isinstance(mark, str) and len(mark) == 1 and mark.isascii() and mark not in '"\r\n'
        ):
            raise ValueError(f'delimiter must be one character, such as ";" or "\\t", not {mark!r}')

    @property
    def given(self) -> list[str]:
        return [field.name for field in fields(self) if getattr(self, field.name) is not None]

    def require_only(self, names: Collection[str], kind: str) -> None:
        """Refuses an option that would have no effect on this kind of data."""
        for name in self.given:
            if name not in names:
                raise ValueError(f"the option {name} does not apply to {kind}; leave it out")
