"""The commits behind the revisions that a build names, so that a branch which moves is built again."""

from pathlib import Path

from perflab.launch.invocation import Invocation
from perflab.prepare.identity.dependencies import Finder

_MOVE_WITH_A_REF = "HEAD", "packed-refs", "refs/heads", "refs/tags", "logs/HEAD", "FETCH_HEAD"


def revisions(git: Path, invocation: Invocation, words: list[str], finder: Finder) -> dict[str, str]:
    """In the repository round the config, and in any that a word names."""
    words = [word for word in words if len(word) < 200 and invocation.exe not in word]
    names = {*words, *(value for value in invocation.point.values.values() if isinstance(value, str))}
    commits = {}
    for repository in [".", *(word for word in words if (invocation.plan.folder / word / ".git").exists())]:
        ask = [str(git), "-C", repository, "rev-parse"]
        if not (home := invocation.ask([*ask, "--absolute-git-dir"]).stdout.strip()):
            continue
        for path in _MOVE_WITH_A_REF:
            finder.watch(Path(home, path))
        for name in names:
            revision = f"{name.partition(':')[0]}^{{commit}}"
            if commit := invocation.ask(
                [*ask, "--verify", "--quiet", "--end-of-options", revision]
            ).stdout.strip():
                commits[name] = commit
    return commits
