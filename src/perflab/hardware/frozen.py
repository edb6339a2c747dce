"""`typing.NamedTuple` for the start of a rank, of which importing the real one would take a third.

Even `collections.namedtuple` takes a tenth, as it compiles a constructor for each class.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NamedTuple
else:

    class NamedTuple(tuple):
        def __init_subclass__(cls):
            cls._fields = tuple(cls.__annotations__)
            cls._field_defaults = {name: vars(cls)[name] for name in cls._fields if name in vars(cls)}
            for place, name in enumerate(cls._fields):
                setattr(cls, name, property(lambda self, place=place: self[place]))

        def __new__(cls, *values, **named):
            if named or len(values) != len(cls._fields):
                given = cls._field_defaults | dict(zip(cls._fields, values, strict=False)) | named
                if given.keys() != {*cls._fields}:
                    raise TypeError(f"{cls.__name__} has the fields {cls._fields}, not {tuple(given)}")
                values = [given[name] for name in cls._fields]
            return super().__new__(cls, values)

        def __getnewargs__(self):
            return tuple(self)

        def _asdict(self):
            return dict(zip(self._fields, self, strict=True))

        def _replace(self, **changes):
            return type(self)(*self, **changes)


__all__ = ["NamedTuple"]
