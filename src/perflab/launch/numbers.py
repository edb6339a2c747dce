"""Reads the number that a regex found in a program's output."""

import re

LARGEST = 1e150  # beyond it a square overflows; such a value stands for "none yet", as DBL_MAX does
_SEPARATOR = "[,:'_\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}]"
_NUMBER = re.compile(
    r"0[xX][0-9a-fA-F]+|(?:(?<![\w.)\]-])[-−])?(?:\d\.\d{2,}[-+]\d{3}(?![\d.])|\d+(?:\.\d*)?|(?<![\w.])\.\d+)(?:[eEdD][-+]?\d+)?"
)
_WITH_SEPARATORS = re.compile(rf"[\d.]*\d(?:{_SEPARATOR}\d[\d.]*)+")
_THOUSANDS = "[,'\N{RIGHT SINGLE QUOTATION MARK} \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}]"
_GROUPED = re.compile(rf"[-+]?[1-9]\d{{0,2}}({_THOUSANDS})\d{{3}}(\1\d{{3}})*(\.\d*)?")
_DECIMAL_COMMA = re.compile(r"(?<![\d,])(0,\d+|\d+,(\d\d?|\d{4,}))(?![\d,])")
_NO_VALUE = r"(?i:[-+]?(?:nan|inf|infinity)\b|\*{3,}|-\d\S*)"
_CONTEXT = 64  # characters on each side of a match in which its number may go on


def number(text: str, decimal: str | None = None, context: str = "") -> float:
    """Returns the value of a number as C, Python or Fortran print one, also with separators between thousands.

    `415,534` has a decimal comma only if `decimal` says so. If the text round it gives a reason to think that
    it might, that is asked for. Every problem is a ValueError that ends a sentence.
    """
    plain = re.sub(r"(?<=[\d.])[dD](?=[-+]?\d)|(?<=\.\d\d)(\d*)(?=[-+]\d{3}$)", r"\1e", text).replace(
        "\N{MINUS SIGN}", "-"
    )
    if decimal == "," or (
        not decimal and re.fullmatch(r"[-+]?[1-9]\d{0,2}((\.\d{3})+,\d+|(\.\d{3}){2,})", plain)
    ):
        plain = plain.translate({ord("."): ",", ord(","): "."})
    elif not decimal and re.fullmatch(r"[-+]?\d+,\d+(e.*)?", plain, re.IGNORECASE):
        has_decimal_commas = len(_DECIMAL_COMMA.findall(context)) >= max(
            1, len(re.findall(r"\d\.\d", context))
        )
        if has_decimal_commas or not _GROUPED.fullmatch(plain):
            raise ValueError(
                "whose comma may be a decimal mark; say so with `decimal: ','`, or deny it with '.'"
            )
    try:
        return float(re.sub(_THOUSANDS, "", plain) if _GROUPED.fullmatch(plain) else plain)
    except ValueError:
        raise ValueError("not a number") from None


def captured(match: re.Match[str]) -> str:
    return (match[min(1, match.re.groups)] or "").strip()


def cut_number(match: re.Match[str], may_drop_decimals: bool = False) -> str | None:
    """Returns the whole number if the capture starts or ends inside one, as `[\\d.]+` does in 9.5e-05 or 1,234.5."""
    text, found = match.string, captured(match)
    if not found:
        return None
    start = text.index(found, match.start(min(1, match.re.groups)))
    end = start + len(found)
    for edge in (start, end):
        around = max(0, edge - _CONTEXT), edge + _CONTEXT
        for whole in _NUMBER.finditer(text, *around):
            rest = text[edge : whole.end()]
            is_rounding = may_drop_decimals and rest.isdecimal() and "." in text[whole.start() : edge - 1]
            if whole.start() < edge < whole.end() and not (edge == end and (rest == "." or is_rounding)):
                return whole[0]
        # A separator that the regex itself passes over stands between two numbers, as in a line of CSV.
        for whole in _WITH_SEPARATORS.finditer(text, *around):
            if (
                whole.start() < edge < whole.end()
                and edge in match.span()
                and not _is_list(text[whole.start() : whole.end()])
            ):
                return whole[0]
    return None


def later_miss(match: re.Match[str]) -> str | None:
    """Returns a later value with the same label that the regex passes over, such as NaN or Fortran's stars."""
    label = match.string[match.start() : match.start(min(1, match.re.groups))].strip()
    if not re.search(r"[^\W\d]", label):
        return None
    like = r"\s*".join(r"\d+".join(map(re.escape, re.split(r"\d+", word))) for word in label.split())
    start = "(?m)^ *" if match.re.pattern.startswith("^") else r"(?<!\w)"
    found = re.compile(rf"{start}{like} *{_NO_VALUE}").search(match.string, match.end())
    return found and found[0].strip()


def _is_list(text: str) -> bool:
    """Tells 1.5,2.5 from 1,234.5 and from 1.234,5."""
    return bool(re.match(r"\d*\.(?!\d{3}[.,]\d+(?!\.)\b)\d+,", text))
