"""What the kernel knows of a running process."""

import asyncio
import os
import time
from pathlib import Path
from typing import NamedTuple

from .report import Wrong


class Footprint(NamedTuple):
    resident: int
    anonymous: int
    peak: int
    threads: int
    files: int


class Process(NamedTuple):
    pid: int

    def cpu(self) -> float:
        """In seconds, by the clock that clock_getcpuclockid(3) gives: all threads, past and present."""
        return time.clock_gettime((~self.pid << 3) | 2)

    def read(self) -> int:
        """Bytes, from the kernel's cache too. SQLite's own cache is small, so the scan of a table shows here."""
        return self.numbers("io")["rchar"]

    def footprint(self) -> Footprint:
        status = self.numbers("status")
        resident, anonymous, peak = (status[name] * 1024 for name in ("VmRSS", "RssAnon", "VmHWM"))
        return Footprint(resident, anonymous, peak, status["Threads"], len(os.listdir(f"/proc/{self.pid}/fd")))

    def numbers(self, file: str) -> dict[str, int]:
        lines = (line.split() for line in Path(f"/proc/{self.pid}/{file}").read_text().splitlines())
        return {words[0].rstrip(":"): int(words[1]) for words in lines if words[1:] and words[1].isdecimal()}

    async def until_at_rest(self) -> None:
        for _ in range(240):
            before = self.cpu()
            await asyncio.sleep(0.5)
            if self.cpu() - before < 0.005:
                return
        raise Wrong("the gateway is still busy after two minutes with nothing to do")
