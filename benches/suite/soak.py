"""Weeks of work in minutes: memory, threads and open files must level off."""

import itertools
import time
from collections import deque
from pathlib import Path
from statistics import median

from . import history
from .model import answer, question
from .process import Footprint
from .report import expect, mb, ms, table
from .telegram import Chat
from .world import AT_ONCE, OWNER, World, for_each, new_world

# Long enough that the end of a conversation starts a memory review.
VISIT = 8
TURNS_FOR_A_CHAT = 40
JOBS = 300
SAMPLES = 100
ROWS = 10
# By how much the median of the last quarter may pass that of the second.
SLACK = {"anonymous": 2 << 20, "threads": 8, "files": 8}
# A little over the reset policy's minute.
SILENCE_SECONDS = 62
SETTINGS: dict[str, object] = {
    "session_reset": {"mode": "idle", "idle_minutes": 1, "notify": False},
    "display.tool_progress": "off", "streaming.enabled": False, "cron.wrap_response": False,
}
# The chat to which the jobs deliver. Nobody writes there.
NOTICEBOARD = OWNER - 1


class Soak:
    def __init__(self, world: World, turns: int) -> None:
        self.world, self.between_samples = world, turns // SAMPLES
        self.turns = self.resets = 0
        self.is_owner_busy = False
        self.ready = deque(world.members)
        # Each with the time of its last answer.
        self.silent = deque[tuple[float, Chat]]()
        # Each with the CPU time so far.
        self.samples: list[tuple[Footprint, float]] = []

    def next_member(self) -> Chat:
        is_due = self.silent and time.monotonic() - self.silent[0][0] > SILENCE_SECONDS
        return self.silent.popleft()[1] if is_due else self.ready.popleft()

    async def visit(self, number: int) -> None:
        """Every third visit is left to the reset policy, while under half of the chats are. The rest end with /new."""
        world = self.world
        by_owner = number % 25 == 0 and not self.is_owner_busy
        chat = world.owner if by_owner else self.next_member()
        self.is_owner_busy |= by_owner
        tools = {3: "terminal", 5: "write_file"} if by_owner else {3: "todo"}
        for turn in range(VISIT):
            earlier = chat.asked
            await chat.asks(tools.get(turn), may_be_reset=turn == 0)
            self.resets += chat.asked <= earlier
            self.turns += 1
            if self.turns % self.between_samples == 0:
                self.samples.append((world.process.footprint(), world.process.cpu()))
        if by_owner:
            await chat.starts_anew()
            self.is_owner_busy = False
        elif number % 3 or len(self.silent) >= len(self.ready):
            await chat.starts_anew()
            self.ready.append(chat)
        else:
            self.silent.append((time.monotonic(), chat))

    def level(self, figure: str, start: int, end: int) -> float:
        return float(median(getattr(footprint, figure) for footprint, _ in self.samples[start:end]))

    def gain(self, figure: str) -> float:
        return self.level(figure, SAMPLES * 3 // 4, SAMPLES) - self.level(figure, SAMPLES // 4, SAMPLES // 2)

    def rows(self, cpu_at_start: float) -> list[tuple[str, ...]]:
        cpu = [cpu_at_start, *(cpu for _, cpu in self.samples)]
        rows: list[tuple[str, ...]] = []
        for start, end in itertools.pairwise(range(0, SAMPLES + 1, SAMPLES // ROWS)):
            resident, anonymous, threads, files = (self.level(name, start, end) for name in ("resident", *SLACK))
            each = (cpu[end] - cpu[start]) / (end - start) / self.between_samples
            rows.append((f"{end * self.between_samples:,}", mb(resident), mb(anonymous), f"{threads:.0f}", f"{files:.0f}", ms(each)))
        return rows


def checked_job_runs(world: World) -> int:
    """Call once the gateway has stopped."""
    board = world.telegram.chat(NOTICEBOARD).unread
    results = [board.get_nowait()[0] for _ in range(board.qsize())]
    expect(set(results) == {answer(0, 0)}, f"the jobs delivered {set(results)}")
    with world.database() as database:
        runs = dict(database.execute("SELECT status, count(*) FROM job_runs GROUP BY status"))
        [[unsent]] = database.execute("SELECT count(*) FROM outbox WHERE state = 'waiting'")
    expect(runs.keys() <= {"ok", "running"} and runs["ok"] == len(results) + unsent, f"{len(results)} results of {runs}")
    return len(results)


async def run(binary: Path, turns: int) -> None:
    async with new_world(binary, max(turns // TURNS_FOR_A_CHAT, 10 * AT_ONCE), SETTINGS) as world:
        history.add_jobs(world, JOBS, 60_000 // JOBS, "every 1m", question(0), "--deliver", f"telegram:{NOTICEBOARD}")
        await world.start()
        soak, cpu, began = Soak(world, turns), world.process.cpu(), time.monotonic()
        await for_each(range(-(-turns // VISIT)), soak.visit)
        seconds = time.monotonic() - began
        await world.stop()

        table(("Turns", "Resident memory", "Anonymous", "Threads", "Open files", "CPU for a turn"), soak.rows(cpu))
        with world.database() as database:
            [[sessions]] = database.execute("SELECT count(*) FROM sessions")
        calls = world.model.calls
        print(
            f"{soak.turns:,} turns in {seconds:.0f} s, with {len(world.members) + 1:,} chats, {sessions:,} sessions, "
            f"{soak.resets:,} resets for silence, {calls.total() - calls['answer'] - calls['side']:,} tool calls, "
            f"{calls['side']:,} side calls and {checked_job_runs(world):,} job runs. "
            f"The database has {mb((world.home / 'petasos.db').stat().st_size)}."
        )
        expect(soak.resets > 0, "no conversation was silent long enough to be reset: run more turns")
        for figure, slack in SLACK.items():
            expect((gain := soak.gain(figure)) <= slack, f"{figure} did not level off: it gained {gain:,.0f}")
