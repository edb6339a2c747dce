"""Outside profilers. They are told of a region only once it is known to nest."""

import atexit
import threading
from collections.abc import Mapping
from typing import Any

from perflab.timers.nodes import Settings
from perflab.timers.overlap import current_task
from perflab.timers.recorder import configure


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
    if paths := [path for path in env.get("KOKKOS_TOOLS_LIBS", "").split(";") if path]:
        from perflab.timers.kokkos import start_connectors

        start_connectors(paths)
    if env.get("PERFLAB_NVTX", "").lower() in ("1", "on", "true"):
        add_tool(Nvtx())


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
