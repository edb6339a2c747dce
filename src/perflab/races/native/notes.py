"""What the shims tell the check about a build. Many of them may append to the one file at a time."""

import json
import os
from contextlib import suppress
from typing import NamedTuple

UNSEEN = "unseen"  # a construct whose races ThreadSanitizer cannot see
THREAD_NUMBER = "thread number"  # the code asks for the number of its thread
UNINSTRUMENTED = "uninstrumented"  # an object or an archive that was linked as it was
REFUSAL = "refusal"  # the reason why a shim failed


class Note(NamedTuple):
    kind: str
    file: str = ""
    line: int = 0
    text: str = ""


def add(folder: str, note: Note) -> None:
    with open(os.path.join(folder, "notes.jsonl"), "ab", buffering=0) as stream:
        stream.write(f"{json.dumps(note)}\n".encode())


def take(folder: str) -> list[Note]:
    """Returns the notes that were added since the last time."""
    with suppress(FileNotFoundError), open(os.path.join(folder, "notes.jsonl")) as stream:
        os.unlink(stream.name)
        return [*dict.fromkeys(Note(*json.loads(line)) for line in stream)]
    return []
