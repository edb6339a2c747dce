"""The variables that the user exported, and how the secret ones are kept out of the results."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, quote_plus

# Snakemake overwrites most of these in every job, with that job's share of the cores.
THREAD_VARIABLES = (
    *(
        f"{name}_NUM_THREADS"
        for name in ("OMP", "OPENBLAS", "MKL", "GOTO", "NUMEXPR", "BLIS", "NUMBA", "RAYON", "JULIA")
    ),
    "VECLIB_MAXIMUM_THREADS",
)
_SAVED = "PERFLAB_EXPORTED"
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRET|PASS(WORD|WD|PHRASE)?|KEY|CREDENTIALS?|COOKIE|SIGNATURE)(_|\d|$)"
    r"|(^|_)(AUTH|AUTHORIZATION|BEARER|PAT|PW|PIN|DSN|JWT|WEBHOOK)(_|$)|_PWD",
    re.IGNORECASE,
)
_SECRET_PART = re.compile(
    r"://[^/\s:@]*:([^/\s]+)@|(?:token|secret|password|pwd|key|sig)=([^&;\s]+)", re.IGNORECASE
)
_RANDOM_TEXT = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=][\w+=/.:~-]{11,}")
_SHORTEST = 4  # characters; anything shorter turns up in output by chance


def save_thread_variables() -> None:
    """Keeps a copy of the user's thread counts in a variable that Snakemake leaves alone."""
    os.environ[_SAVED] = json.dumps(
        {name: os.environ[name] for name in THREAD_VARIABLES if name in os.environ}
    )


def exported_environment() -> dict[str, str]:
    """Returns this process's variables, with the thread counts as they were before Snakemake started it."""
    variables = dict(os.environ)
    if saved := variables.pop(_SAVED, None):
        variables = {n: v for n, v in variables.items() if n not in THREAD_VARIABLES} | json.loads(saved)
    return variables


def has_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def secrets_in(name: str, value: str) -> Iterator[str]:
    """Yields what may be secret in a variable: by its name, by looking random, or as the password in an address."""
    is_path = value.startswith("/") and os.path.exists(value)
    if value and not is_path and (has_secret_name(name) or _RANDOM_TEXT.fullmatch(value)):
        yield value
    for match in _SECRET_PART.finditer(value):
        yield match[1] or match[2]


class Scrubber:
    """Replaces the secret values of variables by their names, in text that a workload printed or raised."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        self._names = {
            form: name
            for name, value in variables.items()
            for secret in secrets_in(name, value)
            for form in _spellings(secret)
            if len(form) >= _SHORTEST
        }
        longest_first = sorted(self._names, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    def __call__(self, text: str) -> str:
        if not any(form in text for form in self._names):  # which is many times as fast as the regex
            return text
        return self._pattern.sub(lambda match: f"${self._names[match[0]]}", text)


def _spellings(secret: str) -> set[str]:
    """An error may quote a secret, put it into an address, or show only one line of it."""
    raw = os.fsencode(secret)
    escaped = {quote(raw), quote(raw, safe=""), quote_plus(raw), repr(secret)[1:-1], json.dumps(secret)[1:-1]}
    return {secret, *escaped, *(word for word in secret.split() if len(word) >= 3 * _SHORTEST)}
