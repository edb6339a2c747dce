"""Outside profilers. They are told of a region only once it is known to nest."""

import atexit
import os
import threading
from collections import Counter
from collections.abc import Mapping
from typing import Any

from perflab.timers.nodes import Settings
from perflab.timers.overlap import current_task
from perflab.timers.recorder import configure

_KOKKOS_VERSION = 20210623


class Tool:
    """Override what is of use. Each method is called on the thread that opens or closes the timer."""

    def push_region(self, name: str) -> None: ...

    def pop_region(self, name: str) -> None: ...

    def start_section(self, name: str) -> None: ...

    def stop_section(self, name: str) -> None: ...

    def close(self) -> None:
        """The tool has been removed, or the process ends. Timers may still be open."""


def add_tool(tool: Tool) -> None:
    """It hears of the calls that begin from now on. It need not inherit from Tool, but needs its methods."""
    if missing := [name for name in vars(Tool) if name[0] != "_" and not hasattr(tool, name)]:
        raise TypeError(f"{tool!r} lacks {', '.join(missing)}; inherit them from perflab.timers.Tool")
    Settings.tools += (tool,)
    configure()


def remove_tool(tool: Tool) -> None:
    Settings.tools = tuple(other for other in Settings.tools if other is not tool)
    configure()
    tool.close()


@atexit.register
def close_tools() -> None:
    for tool in reversed(Settings.tools):
        remove_tool(tool)


def start_tools(env: Mapping[str, str]) -> None:
    for position, path in enumerate(filter(None, env.get("KOKKOS_TOOLS_LIBS", "").split(";"))):
        add_tool(Kokkos(path, position))
    if env.get("PERFLAB_NVTX", "").lower() in ("1", "on", "true"):
        add_tool(Nvtx())


class Kokkos(Tool):
    """A connector of Kokkos Tools. These keep one stack and take no locks, so they hear only the main thread."""

    def __init__(self, path: str, position: int = 0) -> None:
        import ctypes as c

        try:
            library = c.CDLL(path, os.RTLD_NOW | os.RTLD_GLOBAL)
        except OSError as error:
            raise OSError(f"KOKKOS_TOOLS_LIBS: {error}") from None

        def bound(name: str, *arguments: Any) -> Any:
            kind = c.CFUNCTYPE(None, *arguments)
            return (
                kind((f"kokkosp_{name}", library)) if hasattr(library, f"kokkosp_{name}") else lambda *_: None
            )

        self._push, self._pop = bound("push_profile_region", c.c_char_p), bound("pop_profile_region")
        self._create = bound("create_profile_section", c.c_char_p, c.POINTER(c.c_uint32))
        self._start, self._stop, self._destroy = (
            bound(f"{verb}_profile_section", c.c_uint32) for verb in ("start", "stop", "destroy")
        )
        self._finalize, self._new_id = bound("finalize_library"), c.c_uint32
        self._sections: dict[str, Any] = {}
        self._running: Counter[str] = Counter()  # a section is on while any task runs it
        self._depth = 0
        bound("init_library", c.c_int, c.c_uint64, c.c_uint32, c.c_void_p)(position, _KOKKOS_VERSION, 0, None)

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
                self._sections[name] = self._new_id()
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
        self._finalize()


class Nvtx(Tool):
    """Ranges for Nsight Systems."""

    def __init__(self) -> None:
        try:
            import nvtx
        except ImportError:
            raise ImportError(
                "NVTX ranges need the `nvtx` package: it comes with perflab's `nvtx` extra"
            ) from None
        self._nvtx = nvtx
        self._ranges: dict[str, list[tuple[object, Any]]] = {}  # each with the task or thread that started it

    def push_region(self, name: str) -> None:
        self._nvtx.push_range(name, domain="perflab")

    def pop_region(self, name: str) -> None:
        self._nvtx.pop_range(domain="perflab")

    def start_section(self, name: str) -> None:
        started = self._nvtx.start_range(name, domain="perflab")
        self._ranges.setdefault(name, []).append((current_task() or threading.get_ident(), started))

    def stop_section(self, name: str) -> None:
        running, runner = self._ranges[name], current_task() or threading.get_ident()
        meant = next((entry for entry in reversed(running) if entry[0] == runner), running[-1])
        running.remove(meant)
        self._nvtx.end_range(meant[1])
