"""One chat and one burst, each beside the yardstick."""

import asyncio
import itertools
import json
import os
from pathlib import Path
from statistics import median

from .loopback import Request
from .report import expect, kb, mb, ms, table
from .world import World, new_world

STARTS = 5
HEADINGS = ("Figure", "petasos", "Yardstick", "Ratio")


def beside(name: str, ours: float, yardstick: float) -> tuple[str, ...]:
    return name, ms(ours), ms(yardstick), f"{ours / yardstick:.2f}"


def alone(name: str, figure: str) -> tuple[str, ...]:
    return name, figure, "", ""


def prefix_kept(requests: list[Request]) -> float:
    """The least share of a request with which the next begins, in the order in which a provider's cache reads."""
    prompts = ["".join(map(json.dumps, [*one.body["tools"], *one.body["messages"]])) for one in requests]
    return min(len(os.path.commonprefix(pair)) / len(pair[0]) for pair in itertools.pairwise(prompts))


async def reply(binary: Path, turns: int) -> None:
    async with new_world(binary) as ours, new_world(binary) as yardstick:
        # The first start makes the database.
        await ours.start()
        starts = []
        for _ in range(STARTS):
            await ours.stop()
            starts.append(await ours.start())
        await yardstick.start(yardstick=True)
        await ours.process.until_at_rest()

        times: dict[World, list[float]] = {ours: [], yardstick: []}
        before = {world: world.process.cpu() for world in times}
        requests = []
        for _ in range(turns):
            for world, taken in times.items():
                taken.append(await world.owner.asks())
                await asyncio.sleep(0.5)
            requests.append(ours.model.latest)
        memory, kept = ours.process.footprint(), prefix_kept(requests)
        table(HEADINGS, [
            beside("Median reply", *(median(taken) for taken in times.values())),
            beside("CPU for a turn", *((world.process.cpu() - cpu) / turns for world, cpu in before.items())),
            alone("Start to first poll", ms(median(starts))),
            alone("Resident memory after the turns", mb(memory.resident)),
            alone("Of that, anonymous", mb(memory.anonymous)),
            alone("First request", kb(requests[0].size)),
            alone("Prompt prefix kept between turns", f"{kept:.1%}"),
            alone("Model calls for a turn", f"{ours.model.calls.total() / turns:.2f}"),
        ])
        expect(kept == 1, "a request did not begin with the one before it")


async def burst(binary: Path, chats: int) -> None:
    async def measure(yardstick: bool) -> tuple[float, float, int]:
        async with new_world(binary, chats) as world:
            await world.start(yardstick)
            await world.owner.asks()
            await world.process.until_at_rest()
            world.model.delay, before = 1, world.process.cpu()
            last = max(await asyncio.gather(*(chat.asks() for chat in world.members)))
            await world.process.until_at_rest()
            return last, (world.process.cpu() - before) / chats, world.process.footprint().peak

    (last, cpu, peak), (least_last, least_cpu, _) = await measure(False), await measure(True)
    table(HEADINGS, [
        beside(f"{chats:,} chats at once, with a 1 s model", last, least_last),
        beside("CPU for a turn in that burst", cpu, least_cpu),
        alone("Peak memory in that burst", mb(peak)),
    ])
