"""Makes a metric's name of a Kokkos label. A kernel without a label is called by the C++ type of its functor."""

import ctypes
import functools
import hashlib
import re

_LONGEST = 100  # characters; the type of a lambda in a template can have thousands
_MANGLED = re.compile(r"(Z[NZL\d]|N[\dKSL]|\d+[A-Za-z_]{2})[\w$.]*")
_INNERMOST_ARGUMENTS = re.compile(r"<(?!lambda)[^<>]*>|(?<!lambda)\([^()]+\)")


@functools.cache
def readable(label: str) -> str:
    """Returns one short line. A label that has to lose something gets a digest, so that it stays distinct."""
    whole = "/".join(map(_demangled, label.split("/")))  # a functor's type may be followed by its tag's
    name = "".join(letter if letter.isprintable() else " " for letter in whole).strip()
    while len(name) > _LONGEST and (shorter := _INNERMOST_ARGUMENTS.sub("", name)) != name:
        name = shorter
    if len(name) > _LONGEST:
        name = f"{name[: _LONGEST // 2]}...{name[-_LONGEST // 2 :]}"
    if name and name == whole:
        return name
    return f"{name or 'unnamed'} #{hashlib.sha256(whole.encode()).hexdigest()[:6]}"


def _demangled(text: str) -> str:
    # GCC marks the name of a type that is local to its file with a star.
    if not _MANGLED.fullmatch(mangled := text.removeprefix("*")):
        return text
    try:
        runtime = ctypes.CDLL("libstdc++.so.6")
    except OSError:
        return text
    demangle = runtime["__cxa_demangle"]
    demangle.restype = ctypes.c_void_p
    if not (address := demangle(mangled.encode(), None, None, None)):
        return text
    name = ctypes.string_at(address).decode(errors="replace")
    runtime.free(ctypes.c_void_p(address))
    return name
