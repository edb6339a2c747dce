"""Regions and sections in tasks and generators. The clock moves only when a test moves it."""

import asyncio
import contextlib
import itertools
import json
import math
import threading

import pytest

import perflab
from perflab import timers
from perflab.timers import harvest, nodes
from perflab.timers.reduction import gather_report


def tree(*columns):
    """Each place's columns, with times in nanoseconds."""
    return {
        "/".join(row.path): tuple(round(row.values[c] * (1 if c == "calls" else 1e9)) for c in columns)
        for row in gather_report(None).tree
    }


async def in_turns(clock, *coroutines):
    """Runs these as tasks. Each `sleep(0)` of theirs lets one nanosecond pass."""
    tasks = [*map(asyncio.create_task, coroutines)]
    while not all(task.done() for task in tasks):
        await asyncio.sleep(0)
        clock.now += 1
    await asyncio.gather(*tasks)


async def wait(turns):
    for _ in range(turns):
        await asyncio.sleep(0)


@contextlib.contextmanager
def through_a_generator(name):
    with perflab.region(name):
        yield


def through_a_stack(name):
    stack = contextlib.ExitStack()
    stack.enter_context(perflab.region(name))
    return stack


class ThroughAClass:
    def __init__(self, name):
        self.region = perflab.region(name)

    def __enter__(self):
        self.region.__enter__()

    def __exit__(self, *details):
        self.region.__exit__(*details)


TIMERS = perflab.region, perflab.section, through_a_generator, through_a_stack, ThroughAClass


@pytest.mark.parametrize("timer", TIMERS)
def test_overlapping_tasks_keep_their_own_times(clock, timer):
    async def handle(delay, turns):
        await wait(delay)
        with timer("request"):
            await wait(turns)

    with perflab.region("request"), perflab.region("request"):  # plain code has made these places already
        pass
    timers.reset()
    asyncio.run(in_turns(clock, handle(0, 20), handle(10, 40)))
    assert tree("calls", "call_min", "call_max") == {"request": (2, 20, 40)}
    assert harvest.take()["region:request"] == pytest.approx(50e-9)


def test_a_task_nests_below_its_own_regions_and_those_of_its_creator(clock):
    @perflab.region("child")
    async def child():
        await wait(3)
        clock.spend("plain", 0)

    async def parent(name):
        with perflab.region(name):
            await asyncio.gather(child(), child())

    async def bystander():
        await wait(2)
        clock.spend("plain", 0)

    with perflab.region("main"):
        asyncio.run(in_turns(clock, parent("a"), parent("b"), bystander()))
    below = {"": (1,), "/child": (2,), "/child/plain": (2,)}
    expected = {f"main/{name}{rest}": calls for name in "ab" for rest, calls in below.items()}
    assert tree("calls") == {"main": (1,), "main/plain": (1,), **expected}
    assert nodes.this_thread().node is nodes.this_thread().root


def test_a_task_that_outlives_a_call_of_the_same_name_is_still_counted(clock):
    @perflab.region("crawl")
    async def crawl(turns, then=None):
        task = then and asyncio.create_task(crawl(then))
        await wait(turns)
        return task

    async def main():
        await (await crawl(5, then=30))

    asyncio.run(in_turns(clock, main()))
    assert tree("calls", "total") == {"crawl": (2, 35)}


def test_a_cancelled_task_closes_its_region(clock):
    async def main():
        task = asyncio.create_task(perflab.region("slow")(wait)(1000))
        await wait(5)
        task.cancel()

    asyncio.run(in_turns(clock, main()))
    assert tree("calls") == {"slow": (1,)}


def test_the_tasks_of_several_threads_nest_apart():
    meeting = threading.Barrier(2)

    async def handle(name):
        with perflab.region(name):
            meeting.wait()
            await wait(2)
            await perflab.region("inner")(wait)(2)

    async def main(name):
        await asyncio.gather(handle(name), handle(name))

    team = [threading.Thread(target=asyncio.run, args=[main(name)]) for name in "ab"]
    for act in (threading.Thread.start, threading.Thread.join):
        list(map(act, team))
    assert tree("calls") == dict.fromkeys(["a", "a/inner", "b", "b/inner"], (2,))


@pytest.mark.parametrize("timer", TIMERS)
def test_interleaved_generators_keep_their_own_times_and_hold_no_consumer(clock, timer):
    def read(items):
        with timer("read"):
            yield from range(items)

    clock.spend("read", 0)
    timers.reset()
    for _ in itertools.zip_longest(read(2), read(5)):
        clock.spend("consume", 10)
    assert tree("calls", "call_min", "call_max") == {"read": (2, 20, 50), "consume": (5, 10, 10)}


def test_a_generators_region_is_the_parent_of_what_its_body_calls(clock):
    def read():
        with perflab.region("read"):
            for _ in range(2):
                with perflab.region("parse"):
                    clock.spend("token", 1)
                yield

    items = read()
    next(items)
    with perflab.region("consume"):
        list(items)
    assert tree("calls") == {"read": (1,), "read/parse": (2,), "read/parse/token": (2,), "consume": (1,)}


def test_an_asynchronous_generator_holds_the_tasks_it_awaits_but_not_its_consumer(clock):
    async def read():
        with perflab.region("read"):
            for _ in range(2):
                await asyncio.gather(perflab.region("fetch")(wait)(1))
                yield

    async def consume():
        async for _ in read():
            clock.spend("consume", 0)

    asyncio.run(in_turns(clock, consume(), consume()))
    assert tree("calls") == {"read": (2,), "read/fetch": (4,), "consume": (4,)}


@pytest.mark.parametrize("timer", [perflab.region, perflab.section])
def test_an_abandoned_asynchronous_generator_is_closed_at_once(clock, timer):
    async def read():
        with timer("read"):
            yield

    async def main():
        await asyncio.ensure_future(anext(read()))
        await wait(5)
        clock.now += 1000

    asyncio.run(main())
    assert tree("calls", "total") == {"read": (1, 0)}


def test_a_decorated_generator_is_timed_without_its_consumer(clock):
    @perflab.region("echo")
    def echo():
        clock.now += 1
        try:
            yield (yield "first")
        except KeyError:
            clock.now += 2
        return "done"

    items = echo()
    assert (next(items), items.send("sent")) == ("first", "sent")
    clock.now += 1000
    with pytest.raises(StopIteration, match="done"):
        items.throw(KeyError())
    assert tree("calls", "total") == {"echo": (3, 3)}


def test_a_decorated_asynchronous_generator_is_timed_without_its_consumer(clock):
    @perflab.region("read")
    async def read():
        for item in range(3):
            await wait(2)
            yield item

    async def consume():
        async for _ in read():
            await wait(100)

    asyncio.run(in_turns(clock, consume(), consume()))
    assert tree("calls", "total") == {"read": (8, 12)}


def test_overlapping_calls_count_once_in_a_study_when_only_totals_are_kept(clock):
    timers.configure(memory_limit=0)
    asyncio.run(in_turns(clock, *(perflab.region("request")(wait)(7) for _ in range(1000))))
    assert harvest.take()["region:request"] == pytest.approx(7e-9)


def test_overlapping_calls_get_tracks_of_their_own_in_the_trace(clock):
    asyncio.run(in_turns(clock, *(perflab.region("request")(wait)(turns) for turns in (5, 9))))
    events = json.loads(timers.report("trace"))["traceEvents"]
    assert len({event["tid"] for event in events if event["ph"] == "X"}) == 2


def test_a_task_is_not_charged_with_the_cpu_time_of_others(clock):
    timers.configure(counters=["cpu_time"])
    asyncio.run(in_turns(clock, perflab.region("waits")(wait)(1), perflab.region("runs")(wait)(0)))
    unknown = {row.name: math.isnan(row.values["cpu_time"]) for row in gather_report(None).timers}
    assert unknown == {"waits": True, "runs": False}


def test_tools_hear_of_a_call_that_may_overlap_as_a_section(clock):
    heard = []

    class Listener(timers.Tool):
        def push_region(self, name):
            heard.append(f"region {name}")

        def start_section(self, name):
            heard.append(f"section {name}")

    @perflab.region("request")
    async def handle():
        clock.spend("plain", 1)

    timers.add_tool(tool := Listener())
    asyncio.run(handle())
    timers.remove_tool(tool)
    assert heard == ["section request", "region plain"]
