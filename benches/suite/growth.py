"""Whether a turn costs more among many chats, late in a session or in a large store.

The cases of a table run side by side and take turns, so whatever else the machine does weighs on all alike.
"""

import asyncio
import os
import shutil
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median
from typing import NamedTuple

from . import history
from .report import expect, kb, mb, ms, table
from .telegram import Chat
from .world import World, for_each, new_world

TURNS = 300
# How much more than the first case's CPU time for each byte of request another may take. A scan takes far more.
TOLERANCE = 1.5
BUDGETS: dict[str, object] = {
    f"budgets.{payer}": {"daily_tokens": 10**12, "monthly_usd": 10**6} for payer in ("total", "per_person", "per_chat")
}


class Case(NamedTuple):
    name: str
    world: World
    # Those who ask, in a round.
    chats: list[Chat]


class Cost(NamedTuple):
    request: float
    cpu: float
    read: float
    reply: float


async def compare(heading: str, cases: list[Case], turns: int) -> None:
    """By medians, which leave out the gateway's daily upkeep if it falls among the turns."""
    for case in cases:
        # Or that upkeep would index all the messages so far.
        await asyncio.to_thread(case.world.cli, "sessions", "search", "anything")
        await case.world.process.until_at_rest()
    costs: list[list[Cost]] = [[] for _ in cases]
    for turn in range(turns):
        before = [(case.world.process.cpu(), case.world.process.read()) for case in cases]
        replies = [await case.chats[turn % len(case.chats)].asks() for case in cases]
        # The last is still marking its reply as sent.
        await asyncio.sleep(0.005)
        for (_, world, _), own, (cpu, read), reply in zip(cases, costs, before, replies):
            own.append(Cost(world.model.latest.size, world.process.cpu() - cpu, world.process.read() - read, reply))
    usual = [Cost(*map(median, zip(*own))) for own in costs]
    rows = [
        (name, kb(cost.request), ms(cost.cpu), kb(cost.read), ms(cost.reply), mb(world.process.footprint().anonymous))
        for (name, world, _), cost in zip(cases, usual)
    ]
    table((heading, "Request", "CPU for a turn", "Read for a turn", "Median reply", "Anonymous memory"), rows)
    for case, cost in zip(cases, usual):
        allowed = usual[0].cpu * max(1, cost.request / usual[0].request) * TOLERANCE
        expect(cost.cpu <= allowed, f"{case.name}: a turn's cost grew faster than its request")


async def chats(binary: Path, most: int) -> None:
    async with AsyncExitStack() as stack:
        cases = []
        for count in (most // 100, most // 10, most):
            world = await stack.enter_async_context(new_world(binary, count))
            await world.start()
            await for_each(world.members, Chat.asks)
            cases.append(Case(f"{count:,}", world, world.members[:: max(1, count // TURNS)]))
        await compare("Chats", cases, TURNS)


async def session(binary: Path, longest: int) -> None:
    """Each session grows by a tenth while it is measured, so there are more of the shorter ones."""
    async with AsyncExitStack() as stack:
        cases = []
        for length in (longest // 100, longest // 10, longest):
            world = await stack.enter_async_context(new_world(binary, longest // length))
            await world.start()
            for _ in range(length):
                await for_each(world.members, Chat.asks)
            cases.append(Case(f"{length:,}", world, world.members))
        await compare("Turns in the session", cases, longest // 10)


async def store(binary: Path, messages: int) -> None:
    async with AsyncExitStack() as stack:
        empty, full, budgeted = [
            await stack.enter_async_context(new_world(binary, history.PEOPLE, settings)) for settings in ({}, {}, BUDGETS)
        ]
        history.add_conversations(full, sessions=messages // 20, turns=10)
        file = Path(shutil.copy(full.home / "petasos.db", budgeted.home))
        names = {empty: "Empty", full: f"{messages:,} messages, {mb(file.stat().st_size)}", budgeted: "The same, with budgets"}
        for world in (full, budgeted):
            # Or a turn's sync would wait for all of it.
            with (world.home / file.name).open("rb") as written:
                os.fsync(written)
        for world in names:
            await world.start()
        await compare("Store", [Case(name, world, world.members[:100]) for world, name in names.items()], TURNS)
