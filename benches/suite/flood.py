"""One chat writes as fast as the gateway takes its messages, while ten others go on asking."""

import asyncio
import itertools
from pathlib import Path
from statistics import median

from .model import question
from .process import Footprint
from .report import expect, mb, median_and_worst, ms, table
from .telegram import Chat
from .world import World, new_world

OTHERS = 10
# What one poll can bring. Telegram keeps one queue for all chats, so more would only measure a wait in it.
BATCH = 100
MODEL_SECONDS = 0.1
MEMORY_SLACK = 4 << 20
# How many times their usual reply the others may wait, by the median.
MOST_SLOWDOWN = 5


async def flood(world: World, flooder: Chat, messages: int) -> Footprint:
    for _ in range(messages // BATCH):
        for _ in range(BATCH):
            flooder.says(question(next(world.telegram.numbers)))
        await world.telegram.until_drained()
    return world.process.footprint()


async def measure(binary: Path, messages: int, mode: str) -> tuple[list[str], int, float]:
    settings: dict[str, object] = {"display.busy_input_mode": mode, "model.context_length": 128_000}
    async with new_world(binary, 1 + OTHERS, settings) as world:
        await world.start()
        world.model.delay = MODEL_SECONDS
        flooder, *others = world.members
        quiet = [await chat.asks() for chat in others]

        async def halves() -> list[Footprint]:
            return [await flood(world, flooder, messages // 2) for _ in range(2)]

        before, flooding, during = world.process.cpu(), asyncio.create_task(halves()), []
        for chat in itertools.takewhile(lambda _: not flooding.done(), itertools.cycle(others)):
            during.append(await chat.asks())
        halfway, end = flooding.result()
        cpu = world.process.cpu() - before

        with world.database() as database:
            counts = "SELECT count(*), count(*) FILTER (WHERE state = 'refused') FROM inbox WHERE speaker = ?"
            stored, refused = database.execute(counts, [f"telegram:{flooder.user}"]).fetchone()
        expect(stored == messages // 2 // BATCH * BATCH * 2, f"the inbox knows of {stored} messages")
        flooder.says("/stop")
        heard = await flooder.starts_anew()
        notices = sum("did not take" in text for text in heard)
        expect(bool(notices) == bool(refused), f"{notices} notices for {refused} refused messages")
        await flooder.asks()

        column = [
            mode, ms(median(quiet)), *median_and_worst(during), f"{len(during):,}", f"{refused:,}",
            f"{notices:,}", f"{cpu / stored * 1000:.2f} ms", mb(halfway.anonymous), mb(end.anonymous), mb(end.peak),
        ]
        return column, end.anonymous - halfway.anonymous, median(during) / median(quiet)


async def run(binary: Path, messages: int) -> None:
    names = [
        "`busy_input_mode`", "Others' median reply before, with a 100 ms model", "Their median reply in the flood",
        "Their worst", "Their turns", "Messages refused", "Notices of that", "CPU for a message",
        "Anonymous memory halfway", "Anonymous memory at the end", "Peak resident memory",
    ]
    columns, gains, slowdowns = zip(*[await measure(binary, messages, mode) for mode in ("steer", "queue")])
    headings, *rows = zip(names, *columns)
    table(headings, rows)
    expect(max(gains) <= MEMORY_SLACK, f"the second half of a flood added {mb(max(gains))}")
    expect(max(slowdowns) <= MOST_SLOWDOWN, f"a flood made the others wait {max(slowdowns):.1f} times as long")
