"""Wraps the four kinds of function in a region, so that the wrapper is of the same kind as the function."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from contextlib import AbstractContextManager
from typing import Any


def timed(region: AbstractContextManager[None], methods: list[Any], function: Callable[..., Any]) -> Any:
    """A generator is timed from each resumption to the next `yield`, which leaves out its consumer's time.

    `methods` holds the two functions that enter and leave the region at the least cost for a plain function.
    """

    def call(*args: Any, **kwargs: Any) -> Any:
        enter, leave = methods
        enter()
        try:
            return function(*args, **kwargs)
        finally:
            leave(None, None, None)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with region:
            return await function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        body = function(*args, **kwargs)
        resume, value = body.send, None
        while True:
            try:
                item = _step(region, resume, value)
            except StopIteration as stop:
                return stop.value
            try:
                resume, value = body.send, (yield item)
            except BaseException as error:
                resume, value = body.throw, error

    async def asynchronous_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        body = function(*args, **kwargs)
        resume, value = body.asend, None
        while True:
            try:
                with region:
                    item = await resume(value)
            except StopAsyncIteration:
                return
            try:
                resume, value = body.asend, (yield item)
            except BaseException as error:
                resume, value = body.athrow, error

    wrappers: dict[Callable[[Any], bool], Callable[..., Any]] = {
        inspect.iscoroutinefunction: coroutine,
        inspect.isgeneratorfunction: generator,
        inspect.isasyncgenfunction: asynchronous_generator,
    }
    return functools.wraps(function)(next((w for is_kind, w in wrappers.items() if is_kind(function)), call))


def _step(region: AbstractContextManager[None], resume: Callable[[Any], Any], value: Any) -> Any:
    """A step cannot be suspended, and in a function of its own the region can tell so and stay fast."""
    with region:
        return resume(value)
