"""What a launch computed, in the form in which it is stored."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Answer:
    """What a launch computed. A short text needs no other field, since it can be taken apart again."""

    text: str
    structure: str = ""  # a digest of all but the numbers; `nan` if the answer can agree with nothing
    exact: str = ""  # a digest of everything, which also names the file of the numbers
    numbers: str | None = None  # doubles in hexadecimal, unless they are in that file
    is_complex: bool = False
