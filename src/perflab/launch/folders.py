"""The new folder that each launch of a study with `files` runs in."""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from perflab.launch.child.uses import FILE, LISTING
from perflab.launch.invocation import Invocation
from perflab.launch.outcome import BadLaunch
from perflab.study import template
from perflab.study.files import filled_names, read_template, require_placeholders

_LARGEST_SCRUBBED = 16 << 20  # bytes


class LaunchFolder:
    """Without `files` this is the config's folder, and nothing is made or removed."""

    def __init__(self, invocation: Invocation, new: Path) -> None:
        """`new` is where to make it."""
        self._invocation, self._files = invocation, invocation.plan.method.files
        self.is_own = self._files is not None
        self.path = new if self.is_own else invocation.plan.folder
        self._links: dict[str, str] = {}
        self._read: list[str] = []

    def fill(self) -> None:
        if self._files is None:
            return
        plan, values = self._invocation.plan, self._invocation.values
        self.path.mkdir()
        for name, file in zip(filled_names(plan.method, values), self._files.values(), strict=True):
            path, source = (
                self.path / name,
                os.path.join(plan.folder, template.fill(file.source or "", values)),
            )
            self._read += [source] * bool(file.source and not file.link)
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                if file.link:
                    os.stat(source)
                    path.symlink_to(source)
                    self._links[name] = source
                elif file.copy_of:
                    _copy(source, path)
                else:
                    text = read_template(Path(source)) if file.template else str(file.text)
                    if file.template:
                        require_placeholders(text, values, source)
                    path.write_text(template.fill(text, values), encoding="utf-8", errors="surrogateescape")
                    path.chmod(0o755 if text.startswith("#!") else 0o644)
            except (OSError, ValueError) as error:
                if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
                    raise
                raise BadLaunch("failed", f"cannot make {name}: {error}") from None

    def stdin(self) -> str | None:
        """Returns the file for the standard input: the folder's own of that name, or else one beside the config."""
        plan = self._invocation.plan
        if not plan.method.stdin:
            return None
        name = template.fill(plan.method.stdin, self._invocation.values)
        self._read.append(
            path := str(self.path / name if (self.path / name).exists() else plan.folder / name)
        )
        if not os.path.isfile(path) and path != os.devnull:
            raise BadLaunch("failed", f"there is no file {name} to give it as its standard input")
        return path

    def inputs(self) -> Iterator[tuple[str, str]]:
        """Yields what the lab itself has read on the launch's behalf, as a trace would have it."""
        for source in (os.path.normpath(self.outside(path)) for path in self._read):
            yield from [(FILE, source)] * (source != os.devnull)
            for folder, _, names in os.walk(source, followlinks=True):
                yield LISTING, folder
                yield from ((FILE, os.path.join(folder, name)) for name in names)

    def outside(self, path: str) -> str:
        """Returns what a path stands for if it leads through one of the folder's links."""
        for name, target in self._links.items():
            if f"{path}/".startswith(f"{self.path}/{name}/"):
                return os.path.normpath(target + path.removeprefix(f"{self.path}/{name}"))
        return path

    def remove(self) -> None:
        if self.is_own:
            _remove(self.path)

    def keep(self, place: Path, scrub: Callable[[str], str]) -> None:
        """Moves it, in place of the point's last failed folder, and takes the secrets out of its files."""
        _remove(place)
        place.parent.mkdir(parents=True, exist_ok=True)
        for path in sorted(Path(shutil.move(self.path, place)).rglob("*"), reverse=True):
            if path.is_file() and not path.is_symlink() and path.stat().st_size <= _LARGEST_SCRUBBED:
                content = os.fsdecode(path.read_bytes())
                if (scrubbed := scrub(content)) != content:
                    path.unlink()  # it may be a hard link to a file of the user's
                    path.write_bytes(os.fsencode(scrubbed))
            if (name := scrub(path.name)) != path.name:
                path.rename(path.with_name(name))


def _copy(source: str, path: Path) -> None:
    if not os.path.isdir(source):
        shutil.copy(source, path)
    elif path.is_relative_to(os.path.realpath(source)):
        raise ValueError(f"{source} holds the results, and so its own copy; use `link`, or name what to copy")
    else:
        try:
            shutil.copytree(source, path)
        except shutil.Error as errors:
            raise ValueError(errors.args[0][0][2]) from None


def _remove(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # a copy of a read-only folder is read-only too
        for inner, _, _ in os.walk(folder):
            os.chmod(inner, 0o700)
        shutil.rmtree(folder)
