"""`typing.NamedTuple` without importing `typing`, which alone would take longer than binding a rank."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NamedTuple
else:
    from collections import namedtuple

    class _Maker(type):
        def __new__(cls, name, bases, body):
            if not bases:
                return super().__new__(cls, name, bases, body)
            fields = body[
                "__annotations__"
            ]  # there in every version, with `from __future__ import annotations`
            defaults = [body.pop(field) for field in fields if field in body]
            return type(name, (namedtuple(name, fields, defaults=defaults),), body | {"__slots__": ()})

    class NamedTuple(metaclass=_Maker):
        pass


__all__ = ["NamedTuple"]
