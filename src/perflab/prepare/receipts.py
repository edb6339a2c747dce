"""What is kept of each build: its folder, what it depended on, and what it made."""

from dataclasses import dataclass, field
from pathlib import Path

from perflab.files import read_json, write_json
from perflab.store.context import Dependencies

EXE = "program"
_FILE = "receipt.json"


@dataclass(frozen=True)
class Receipt:
    name: str  # of its folder: the digest of its command and its machine, a dash, and a random ending
    number: int  # later builds have higher ones
    dependencies: Dependencies
    products: dict[
        str, str
    ]  # the digest of each file that it left outside its folder, in the order of writing
    needed: list[str]  # those of the products without which it has to run again
    dated: list[str]  # the binary files of which it only looked at the date
    program: str  # a digest of the programs and libraries that it made
    compilers: list[str]  # the version of each that it ran
    folders: list[str] = field(default_factory=list)  # those that it made outside its own
    tried: list[str] = field(
        default_factory=list
    )  # the text files that it was given the chance to generate anew
    rewritten: dict[str, str] = field(
        default_factory=dict
    )  # the origin of each source that it read and wrote
    is_anchored: bool = False  # its programs name the project's place, as an rpath does

    def write(self, builds: Path) -> None:
        record = vars(self) | {
            "dependencies": self.dependencies.to_json(),
            "groups": self.dependencies.groups,
        }
        write_json(builds / self.name / _FILE, record)


def read_receipts(builds: Path) -> list[Receipt]:
    """Returns the receipts of a study's builds, the latest first."""
    receipts = []
    for path in builds.glob(f"*/{_FILE}"):
        record = read_json(path)
        record["dependencies"] = Dependencies.from_json(record["dependencies"], record.pop("groups"))
        receipts.append(Receipt(**record))
    return sorted(receipts, key=lambda receipt: -receipt.number)


def has_receipt(folder: Path) -> bool:
    return (folder / _FILE).exists()
