"""A temporary home, the fakes, and the program that is measured."""

import asyncio
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path
from typing import TypeVar

from .loopback import serve
from .model import Model
from .process import Process
from .report import Wrong, expect
from .telegram import Chat, Telegram

OWNER = 1000
AT_ONCE = 16
T = TypeVar("T")


class World:
    def __init__(self, binary: Path, home: Path, members: int) -> None:
        self.binary, self.home = binary, home
        self.telegram, self.model = Telegram(), Model()
        self.owner = self.telegram.chat(OWNER)
        self.members: list[Chat] = [self.telegram.chat(OWNER + 1 + place) for place in range(members)]
        self.ports: list[int] = []
        self.child: subprocess.Popen[bytes] | None = None
        self.environment = {"PETASOS_HOME": str(home), "HOME": str(home.parent), "PATH": os.environ["PATH"]}
        self.log = home.parent / "log"

    def configure(self, settings: dict[str, object]) -> None:
        """All else keeps its default. Keys may have dots."""
        telegram, model = (f"http://127.0.0.1:{port}" for port in self.ports)
        config: dict[str, object] = {}
        for key, value in {
            "model.provider": "custom", "model.default": "bench", "model.base_url": f"{model}/v1",
            "platforms.telegram.extra.base_url": f"{telegram}/bot", "dashboard.port": 0, "timezone": "UTC", **settings,
        }.items():
            *sections, name = key.split(".")
            section = config
            for step in sections:
                inner = section.setdefault(step, {})
                assert isinstance(inner, dict)
                section = inner
            section[name] = value
        (self.home / "config.yaml").write_text(json.dumps(config))
        allowed = ",".join(str(chat.user) for chat in (self.owner, *self.members))
        token = "1:token-of-the-benchmark-0123456789"
        (self.home / ".env").write_text(f"TELEGRAM_BOT_TOKEN={token}\nTELEGRAM_ALLOWED_USERS={allowed}\n")

    def cli(self, *arguments: str) -> str:
        done = subprocess.run([self.binary, *arguments], env=self.environment, capture_output=True, text=True)
        expect(done.returncode == 0, f"`petasos {' '.join(arguments)}` failed: {done.stderr}")
        return done.stdout

    @contextmanager
    def database(self) -> Iterator[sqlite3.Connection]:
        file = self.home / "petasos.db"
        if not file.exists():
            self.cli("sessions", "list")
        with closing(sqlite3.connect(file, timeout=60)) as database, database:
            yield database

    async def start(self, yardstick: bool = False) -> float:
        """Gives the seconds until the first poll."""
        command: list[str | Path] = [self.binary, "gateway", "run"]
        if yardstick:
            command = [sys.executable, "-Bm", f"{__package__}.yardstick", self.home, *map(str, self.ports)]
        self.telegram.drained.clear()
        with self.log.open("ab") as log:
            began = time.perf_counter()
            self.child = subprocess.Popen(
                command, env=self.environment, cwd=Path(__file__).parent.parent if yardstick else self.home.parent,
                stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )
        await self.telegram.until_drained()
        return time.perf_counter() - began

    async def stop(self) -> None:
        if child := self.child:
            self.child = None
            child.terminate()
            try:
                await asyncio.to_thread(child.wait, 30)
            finally:
                child.kill()

    @property
    def process(self) -> Process:
        if not self.child or self.child.poll() is not None:
            raise Wrong("the gateway has ended")
        return Process(self.child.pid)

    def expect_nothing_unread(self) -> None:
        for chat in self.telegram.chats.values():
            if not chat.unread.empty():
                raise Wrong(f"chat {chat.user} also got {chat.unread.get_nowait()[0]!r}")


@asynccontextmanager
async def new_world(binary: Path, members: int = 0, settings: dict[str, object] | None = None) -> AsyncIterator[World]:
    """Not started yet."""
    with tempfile.TemporaryDirectory(prefix="petasos-bench-") as folder:
        world = World(binary, Path(folder, "home"), members)
        world.home.mkdir(mode=0o700)
        async with serve(world.telegram.handle) as telegram, serve(world.model.handle) as model:
            world.ports = [telegram, model]
            world.configure(settings or {})
            try:
                yield world
                world.expect_nothing_unread()
            except Wrong:
                if world.log.exists():
                    print(*world.log.read_text().splitlines()[-10:], sep="\n", file=sys.stderr)
                raise
            finally:
                await world.stop()


async def for_each(items: Iterable[T], work: Callable[[T], Awaitable[object]]) -> None:
    """`AT_ONCE` at a time."""
    rest = iter(items)

    async def worker() -> None:
        for item in rest:
            await work(item)

    await asyncio.gather(*(worker() for _ in range(AT_ONCE)))
