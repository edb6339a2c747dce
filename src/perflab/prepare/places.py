"""Names for the paths that a workload uses, which stay the same when the project moves."""

import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

import perflab
from perflab.store.layout import Results

BUILD = "{build}"  # stands for the folder that {exe} lies in
# These differ between nodes and from hour to hour, or are made from other files that count.
_IGNORED = re.compile(
    r"/etc/(ld\.so\.cache|hosts?|hostname|host\.conf|resolv\.conf|gai\.conf|nsswitch\.conf|passwd|group|machine-id|mtab)$"
    r"|/etc/(slurm|munge)|/var/(run|lock|spool|log|lib/sss)(/|$)|/(proc|sys|dev|run)$|.*/__pycache__(/|$)|.*\.nb[ic]$"
)
# What the lab keeps in a results folder, and in a study's folder there. `Results` gives these names.
_SHARED_FILES = re.compile(
    r"(report\.html|leftovers\.(json|lock)|(machine|calibration)(-[^/]*)?\.json|[^/]+\.request\.txt"
    r"|logs/.+\.log|store/[^/]+(/[^/]+\.jsonl|@files(/.*)?))"
)
_STUDY_FILES = re.compile(
    r"request\.txt|provenance\.csv|(plan|reduced|prepared[^/]*|measured[^/]*)\.json|(summary|samples)\.\w+"
    r"|(losses|functions)\.csv|(failed|figures|builds|assembly)(/.*)?"
)


def is_inside(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_own(name: str) -> bool:
    """Tells whether a name is that of something in the config's folder."""
    return not name.startswith(("/", "../", BUILD)) and name != ".."


def _holds_a_store(folder: str) -> bool:
    return os.path.isdir(f"{folder}/store") and any(Path(folder).glob("store/*/*.jsonl"))


class Places:
    def __init__(self, folder: Path, results: Results) -> None:
        self.folder, self._alias = os.path.realpath(folder), os.path.normpath(folder)
        self.folders = [name for name in (self.folder, self._alias) if name != "/"]
        self._root = root = os.path.realpath(results.root)
        self.cache = results.cache
        self.results = os.path.realpath(results.cache) if is_inside(self.folder, root) else root
        self._package = os.path.dirname(perflab.__file__)
        self._temporary = {"/tmp", "/var/tmp", "/dev/shm", tempfile.gettempdir()} - {self.folder}
        self._ignored = (
            os.path.realpath(results.cache),
            os.path.abspath(results.cache),
            os.path.expanduser("~/.cache/perflab"),
        )

    def name(self, path: str, build: str = "") -> str | None:
        """Returns None for a path that no result depends on. The lab's own code is one, unlike that of its kernels."""
        for folder in filter(None, (build, build and os.path.realpath(build))):
            if is_inside(path, folder):
                return BUILD + path[len(folder) :]
        if is_inside(path, self._alias):
            path = self.folder + path[len(self._alias) :]
        is_labs = is_inside(path, self._package) and not is_inside(path, f"{self._package}/kernels")
        if (
            is_labs
            or path in self._temporary
            or _IGNORED.match(path)
            or any(is_inside(path, f) for f in self._ignored)
            or self._is_result(path)
        ):
            return None
        if is_inside(path, self.folder):
            return path[len(self.folder) :].lstrip("/") or "."
        return os.path.relpath(path, self.folder) if path.split("/")[1] == self.folder.split("/")[1] else path

    def _is_result(self, path: str) -> bool:
        """Tells whether the lab keeps it in the results folder, where the user may keep inputs too."""
        if not path.startswith(f"{self._root}/"):
            return False
        top, _, rest = (inner := path[len(self._root) + 1 :]).partition("/")
        if self.results == self._root and self._is_labs_folder(top):
            return True
        return bool(
            _SHARED_FILES.fullmatch(inner) or (_STUDY_FILES.fullmatch(rest) and self._is_labs_folder(top))
        )

    def _is_labs_folder(self, name: str) -> bool:
        marks = f"store/{name}", f"{name}/request.txt", f"{name}/plan.json", f"{name}/builds"
        return name in ("store", "logs", "cache") or any(os.path.exists(f"{self._root}/{m}") for m in marks)

    def unlisted(self, folder: str) -> set[str]:
        """Returns the entries of a folder that the lab made. The results of other runs are among them."""
        found = {os.path.relpath(self.results, folder)}  # also before anything has been stored there
        has_results = is_inside(folder, self._root)
        with suppress(OSError), os.scandir(folder) as entries:
            found.update(
                entry.name
                for entry in entries
                if (has_results and self._is_result(entry.path))
                or (folder == self._root and self._is_labs_folder(entry.name))
                or (not entry.is_file(follow_symlinks=False) and _holds_a_store(entry.path))
            )
        return found

    def path(self, name: str, build: str = "", folder: str = "") -> str:
        if name.startswith(BUILD):
            return build + name.removeprefix(BUILD)
        return os.path.normpath(os.path.join(folder or self.folder, name))

    def paths(self, name: str, build: str, origin: str) -> list[str]:
        """Returns the files that a name may stand for, if it was given when the config lay in the folder `origin`.

        What lay outside that folder may or may not have moved with it. If it is in both places, both count.
        So does the original of a copied project, which the copy may still read by its absolute path.
        """
        here = self.path(name, build)
        if origin == self.folder or name.startswith(("/", BUILD)):
            return [here]
        there = self.path(name, build, origin)
        if is_own(name):
            return [here, there] if os.path.isdir(origin) else [here]
        return [path for path in (here, there) if os.path.lexists(path)] or [there]
