"""Tells the connectors of Kokkos Tools of regions and sections, also in a process that holds Kokkos itself.

A connector must be started once and finished once, and must hear nothing after that. Kokkos knows nothing of
perflab, so it is given two functions from here in place of the connector's own start and finish. All else that
Kokkos tells the connector goes there directly.
"""

import ctypes as c
import os
import threading
import warnings
from collections import Counter
from typing import Any

from perflab.timers import linking
from perflab.timers.tools import Tool, add_tool, remove_tool

_VERSION = 20210623
_INIT, _FINALIZE = "kokkosp_init_library", "kokkosp_finalize_library"
_INIT_ARGUMENTS = c.c_int, c.c_uint64, c.c_uint32, c.c_void_p
# These are get_callbacks and set_finalize_callback, of the namespace Kokkos::Tools::Experimental.
_GET_CALLBACKS = "_ZN6Kokkos5Tools12Experimental13get_callbacksEv"
_SET_FINALIZE = "_ZN6Kokkos5Tools12Experimental21set_finalize_callbackEPFvvE"
_given_away: list[object] = []  # the functions that native code may still point to


class _Callbacks(c.Structure):
    """This is the start of Kokkos's EventSet, with room for the rest."""

    _fields_ = ("init", c.c_size_t), ("finalize", c.c_size_t), ("rest", c.c_size_t * 1024)


def start_connectors(paths: list[str]) -> None:
    """Starts those that are not running yet. A filter or a sampler loads and starts the next in the list itself."""
    before = {path for path in paths if linking.loaded(path)}
    chain: list[c.CDLL] = []
    tool = None
    for position, path in enumerate(paths):
        library = linking.loaded(path)
        if library and chain and (path not in before or paths[position - 1] in before):
            if tool:
                tool.listen_to(library, chain)
            chain.append(library)
        elif library:
            chain, tool = [library], _joined(library, path)
        else:
            try:
                chain = [c.CDLL(path, os.RTLD_NOW | os.RTLD_GLOBAL)]
            except OSError as error:
                raise OSError(f"KOKKOS_TOOLS_LIBS: {error}") from None
            add_tool(tool := Connector(chain[0]))
            tool.start(position)


def _joined(library: c.CDLL, path: str) -> "Connector | None":
    """Returns a tool for a connector that something else has loaded, if a Kokkos can be seen to be running it."""
    copies = list(linking.exporting(_GET_CALLBACKS))
    if not copies:
        warnings.warn(
            f"{path} hears of no perflab region, because it was loaded by code that does not say whether it is "
            "running; create a region before Kokkos::initialize",
            RuntimeWarning,
            stacklevel=1,
        )
    ends = [linking.address_of(library[name]) if hasattr(library, name) else 0 for name in (_INIT, _FINALIZE)]
    users = []
    for kokkos in copies:
        get_callbacks = kokkos[_GET_CALLBACKS]
        get_callbacks.restype = _Callbacks
        if any(ends) and [(callbacks := get_callbacks()).init, callbacks.finalize] == ends:
            users.append(kokkos)
    if not users:
        return None
    add_tool(tool := Connector(library))
    tool.join(users)
    return tool


def _bound(library: c.CDLL, name: str, *arguments: Any) -> Any:
    return c.CFUNCTYPE(None, *arguments)((name, library)) if hasattr(library, name) else lambda *_: None


class Connector(Tool):
    """Connectors keep one stack and take no locks, so they hear only the main thread."""

    def __init__(self, library: c.CDLL) -> None:
        self._library, self._finalize = library, _bound(library, _FINALIZE)
        self._bind_regions(library)
        self._bind_sections(library)
        self._sections: dict[str, c.c_uint32] = {}
        self._running: Counter[str] = Counter()  # a section is on while any task runs it
        self._depth = 0
        self._users = 0  # the copies of Kokkos that have been initialized and not yet finalized
        self._on_init = c.CFUNCTYPE(None, *_INIT_ARGUMENTS)(self._kokkos_starts)
        self._on_finalize = c.CFUNCTYPE(None)(self._kokkos_ends)
        self._redirections: list[linking.Redirection] = []
        _given_away.extend((self._on_init, self._on_finalize))

    def _bind_regions(self, library: c.CDLL) -> None:
        self._push = _bound(library, "kokkosp_push_profile_region", c.c_char_p)
        self._pop = _bound(library, "kokkosp_pop_profile_region")

    def _bind_sections(self, library: c.CDLL) -> None:
        self._create = _bound(library, "kokkosp_create_profile_section", c.c_char_p, c.POINTER(c.c_uint32))
        self._start, self._stop, self._destroy = (
            _bound(library, f"kokkosp_{verb}_profile_section", c.c_uint32)
            for verb in ("start", "stop", "destroy")
        )

    def listen_to(self, library: c.CDLL, before: list[c.CDLL]) -> None:
        """Tells a chained connector directly of what those before it have no function to pass on."""
        if not any(hasattr(link, "kokkosp_push_profile_region") for link in before):
            self._bind_regions(library)
        if not any(hasattr(link, "kokkosp_create_profile_section") for link in before):
            self._bind_sections(library)

    def start(self, position: int) -> None:
        _bound(self._library, _INIT, *_INIT_ARGUMENTS)(position, _VERSION, 0, None)
        self._intercept()

    def join(self, users: list[c.CDLL]) -> None:
        """Shares the connector with these copies of Kokkos, which have started it."""
        for kokkos in users:
            kokkos[_SET_FINALIZE](self._on_finalize)
        self._users = len(users)
        self._intercept()

    def _intercept(self) -> None:
        self._redirections = [
            linking.Redirection(self._library, _INIT, self._on_init),
            linking.Redirection(self._library, _FINALIZE, self._on_finalize),
        ]

    def _kokkos_starts(self, *_: object) -> None:
        self._users += 1

    def _kokkos_ends(self) -> None:
        """The connector finishes now, as it would without perflab: it may need MPI, which ends soon after."""
        self._users = max(0, self._users - 1)
        if not self._users:
            remove_tool(self)

    @staticmethod
    def _on_main_thread() -> bool:
        return threading.current_thread() is threading.main_thread()

    def push_region(self, name: str) -> None:
        if self._on_main_thread():
            self._depth += 1
            self._push(name.encode())

    def pop_region(self, name: str) -> None:
        if self._on_main_thread():
            self._depth -= 1
            self._pop()

    def start_section(self, name: str) -> None:
        if self._on_main_thread():
            if name not in self._sections:
                self._sections[name] = c.c_uint32()
                self._create(name.encode(), self._sections[name])
            self._running[name] += 1
            if self._running[name] == 1:
                self._start(self._sections[name])

    def stop_section(self, name: str) -> None:
        if self._on_main_thread() and self._running[name]:
            self._running[name] -= 1
            if not self._running[name]:
                self._stop(self._sections[name])

    def close(self) -> None:
        """Connectors abort if a region is open when they finish."""
        for _ in range(self._depth):
            self._pop()
        for name, identity in self._sections.items():
            if self._running[name]:
                self._stop(identity)
            self._destroy(identity)
        for redirection in self._redirections:
            redirection.undo()
        if self._users:  # Kokkos may be finalized after Python has gone, so it gets the real function back
            linking.replace_pointers(self._on_finalize, getattr(self._library, _FINALIZE, None))
        else:
            self._finalize()
