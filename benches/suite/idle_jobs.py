"""What stored jobs that are not due cost a gateway that has nothing to do."""

import asyncio
import json
from pathlib import Path

from . import history
from .report import expect, mb, ms, table
from .world import new_world

JOBS = 10_000
# Idle threads of the blocking pool end after 10 s.
SETTLE_SECONDS = 15


async def run(binary: Path, seconds: int) -> None:
    async with new_world(binary) as without, new_world(binary) as laden:
        history.add_jobs(laden, JOBS, 1000, "every 1d", "Say which beds need water today.")
        worlds = {0: without, JOBS: laden}
        for world in worlds.values():
            await world.start()
        await asyncio.sleep(SETTLE_SECONDS)
        before = [world.process.cpu() for world in worlds.values()]
        await asyncio.sleep(seconds)
        table(("Stored jobs", "CPU time", "Resident memory"), [
            (f"{jobs:,}", ms(world.process.cpu() - cpu), mb(world.process.footprint().resident))
            for (jobs, world), cpu in zip(worlds.items(), before)
        ])
        for jobs, world in worlds.items():
            status = json.loads(world.cli("cron", "status", "--json"))
            expect(status["gateway_running"] and status["scheduled"] == jobs, f"with {jobs} jobs, the status is {status}")
