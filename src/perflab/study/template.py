"""Command templates. A value is data: whatever it holds, it is never split, expanded or run."""

import functools
import re
import shlex
from collections.abc import Collection, Mapping

from perflab.study.values import Text

Template = str | list[str]
_PLACEHOLDER = re.compile(r"\{(\{[^\W\d]\w*\})\}|(?<!\$)\{([^\W\d]\w*)\}")
_OPERATOR = re.compile(r"\|\|?|&&?|;|\d?[<>].*|&>.*")
_SHELL_SYNTAX = re.compile(rf"{_PLACEHOLDER.pattern}|\\.|\$\(|['\"()]", re.DOTALL)
# Bash's pipefail would also fail `yes | head`, whose first program ends by SIGPIPE (status 141) as it should.
# So the statuses of a pipeline are looked at before the next command, and as a function or a shell ends.
_WATCH_PIPELINES = (
    "perflab_watch() { local status; for status; do "
    "if [[ ${*: -1} = 0 && $status != 0 && $status != 141 ]]; then trap - DEBUG RETURN EXIT; "
    'echo "the programs of a pipeline exited with $*" >&2; exit "$status"; fi; done; '
    "[[ ${perflab_shell-} = $BASHPID ]] || { perflab_shell=$BASHPID; "
    """trap 'perflab_watch "${PIPESTATUS[@]}"' EXIT; }; }; """
    """set -T; trap 'perflab_watch "${PIPESTATUS[@]}"' DEBUG RETURN; """
)


def placeholders(template: Template) -> list[str]:
    text = template if isinstance(template, str) else " ".join(template)
    return [name for _, name in _PLACEHOLDER.findall(text) if name]


def escaped(text: str, kept: Collection[str] = ()) -> str:
    """Returns the template that gives this text, except for the placeholders that are to be `kept`."""
    return re.sub(
        r"(?<!\$)\{([^\W\d]\w*)\}", lambda match: match[0] if match[1] in kept else f"{{{match[0]}}}", text
    )


@functools.cache
def split(template: str) -> tuple[str, ...]:
    """The words of a template that no shell will see."""
    joined = template.replace("\\\n", " ")
    words = tuple(shlex.split(joined))
    unquoted = re.sub(r"""\\.|'[^']*'|"(\\.|[^"\\])*\"""", "_", joined).split()
    if operator := next((word for word in unquoted if _OPERATOR.fullmatch(word) or word[-1] == ";"), None):
        raise ValueError(f"{operator} means something only to a shell: add `shell: true`, or quote it")
    if words and "\N{NO-BREAK SPACE}" in words[0]:
        raise ValueError("its words are separated by no-break spaces; type ordinary ones")
    if words and re.match(r"\w+=", words[0]):
        raise ValueError(f"{words[0]} is not a program: set variables under `env:`")
    return words


def fill(template: str, values: Mapping[str, Text]) -> str:
    """One string, in which a list is its items with spaces between."""

    def replacement(match: re.Match[str]) -> str:
        value = match[1] or values[match[2]]
        return value if isinstance(value, str) else " ".join(value)

    return _PLACEHOLDER.sub(replacement, template)


def arguments(template: Template, values: Mapping[str, Text], shell: bool = False) -> list[str]:
    """What to execute. A word that is just the placeholder of a list becomes several."""
    if shell and isinstance(template, str):
        return ["bash", "--posix", "-c", _safeguards(template) + _script(template, values)]
    result = []
    for word in split(template) if isinstance(template, str) else template:
        whole = _PLACEHOLDER.fullmatch(word)
        value = values[whole[2]] if whole and whole[2] else fill(word, values)
        result += [value] if isinstance(value, str) else value
    return result


def shown(template: Template, values: Mapping[str, Text], shell: bool) -> str:
    """Returns the command as one would type it."""
    return (
        _script(template, values)
        if shell and isinstance(template, str)
        else shlex.join(arguments(template, values))
    )


def _safeguards(script: str) -> str:
    """Returns the line that makes a script fail if any of its commands does. One that reads `$?` judges for itself."""
    has_pipeline = re.search(r"(?<!\|)\|(?!\|)", script)
    return "set -e; " * ("$?" not in script) + _WATCH_PIPELINES * bool(has_pipeline)


def _script(template: str, values: Mapping[str, Text]) -> str:
    """A value that needs quoting travels in a shell variable, so no quoting round it can turn it into code."""
    variables: list[str] = []
    contexts = ["("]

    def quoted(item: str) -> str:
        if shlex.quote(item) == item:
            return item
        variables.append(f"perflab_{len(variables)}={shlex.quote(item)}; ")
        reference = f"${{perflab_{len(variables) - 1}}}"
        return {"(": f'"{reference}"', '"': reference, "'": f"'\"{reference}\"'"}[contexts[-1]]

    def replacement(match: re.Match[str]) -> str:
        token, inside = match[0], contexts[-1]
        if match[2]:
            value = values[match[2]]
            return " ".join(map(quoted, [value] if isinstance(value, str) else value))
        if len(contexts) > 1 and (token == inside != "(" or (token, inside) == (")", "(")):
            contexts.pop()
        elif (inside == "(" and token in ("'", '"', "(")) or (inside != "'" and token == "$("):
            contexts.append(token[-1])
        return match[1] or token

    body = _SHELL_SYNTAX.sub(replacement, template)
    return "".join(variables) + body
