"""Puts this folder on the PYTHONPATH of a Python that the tracer has stopped before its first instruction.

If the whole launch had that PYTHONPATH, its scripts would see it, and could act otherwise than in a timed launch.
"""

import ctypes
import os
import re
import struct

from perflab.launch.child import syscalls

_GET_REGISTERS, _SET_REGISTERS, _GENERAL = 0x4204, 0x4205, 1
_STACK_POINTER = {"x86_64": 19, "aarch64": 31}  # its place among the registers
_VARIABLE = b"PYTHONPATH="
_IGNORING_OPTION = re.compile(rb"[^\0]*\0(-[WX]\0?[^\0]+\0|-[bBdOPqsuv]+\0)*-[bBdOPqsuv]*[EIS]")


def add_to_python_path(thread: int) -> None:
    """Does nothing to another program, or to a Python whose options keep it from running `sitecustomize`."""
    if not re.search(r"/(python|pypy)(3[\d.]*[a-z]?)?$", os.readlink(f"/proc/{thread}/exe")):
        return
    with open(f"/proc/{thread}/cmdline", "rb") as words, open(f"/proc/{thread}/environ", "rb") as variables:
        is_ignored, entries = _IGNORING_OPTION.match(words.read()), variables.read().split(b"\0")[:-1]
    given = [entry.removeprefix(_VARIABLE) for entry in entries if entry.startswith(_VARIABLE)]
    text = _VARIABLE + b":".join([os.fsencode(os.path.dirname(__file__)), *given[:1]]) + b"\0"
    if is_ignored or given[:1] == [b""]:  # an empty entry would stand for the working folder
        return
    registers = (ctypes.c_uint64 * 64)()
    vector = (ctypes.c_uint64 * 2)(ctypes.addressof(registers), ctypes.sizeof(registers))
    if syscalls.libc.ptrace(_GET_REGISTERS, thread, _GENERAL, vector):
        return
    top = registers[place := _STACK_POINTER[syscalls.MACHINE]]
    with open(f"/proc/{thread}/mem", "r+b", buffering=0) as memory:
        # The stack holds the number of words, their addresses, those of the variables, and the loader's pairs.
        (count,) = struct.unpack("Q", os.pread(memory.fileno(), 8, top))
        first, last = count + 2, count + 2 + len(entries)
        stack = memoryview(os.pread(memory.fileno(), 8 * (last + 256), top)).cast("Q").tolist()
        end = next((at + 2 for at in range(last + 1, len(stack), 2) if not stack[at]), len(stack))
        kept = [
            at
            for at, entry in zip(stack[first:last], entries, strict=True)
            if not entry.startswith(_VARIABLE)
        ]
        stack = [*stack[:first], *kept, top - len(text), *stack[last:end]]
        registers[place] = (top - len(text) - 8 * len(stack)) & ~15
        block = struct.pack(f"{len(stack)}Q", *stack).ljust(top - len(text) - registers[place], b"\0") + text
        if os.pwrite(memory.fileno(), block, registers[place]) < len(block):
            return
    syscalls.libc.ptrace(_SET_REGISTERS, thread, _GENERAL, vector)
