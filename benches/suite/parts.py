"""Measures a petasos binary against a fake Telegram and a fake model on loopback, and prints Markdown tables."""

import argparse
import asyncio
import os
import platform
import sys
import time
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import NamedTuple

from . import basics, dashboard, flood, growth, idle_jobs, search, soak
from .report import Wrong


class Part(NamedTuple):
    run: Callable[[Path, int], Coroutine[None, None, None]]
    size: int
    unit: str
    by_default: bool = True


PARTS = {
    "reply": Part(basics.reply, 20, "turns, a second apart"),
    "burst": Part(basics.burst, 200, "chats at once"),
    "chats": Part(growth.chats, 10_000, "chats"),
    "session": Part(growth.session, 1000, "turns in one session"),
    "store": Part(growth.store, 1_000_000, "stored messages"),
    "flood": Part(flood.run, 20_000, "messages from one chat"),
    "soak": Part(soak.run, 100_000, "turns", by_default=False),
    "search": Part(search.run, 1_000_000, "stored messages", by_default=False),
    "dashboard": Part(dashboard.run, 100_000, "stored conversations", by_default=False),
    "idle_jobs": Part(idle_jobs.run, 130, "seconds", by_default=False),
}
SMALLEST_SHARE = 10


def chosen(argument: str) -> tuple[str, int]:
    name, _, size = argument.partition("=")
    if name not in PARTS:
        raise argparse.ArgumentTypeError(f"{name} is none of {', '.join(PARTS)}")
    smallest = PARTS[name].size // SMALLEST_SHARE
    if size and not (size.isdecimal() and int(size) >= smallest):
        raise argparse.ArgumentTypeError(f"the size of {name} must be a number from {smallest}")
    return name, int(size or PARTS[name].size)


def main() -> None:
    listed = (f"  {name:<10} {part.size:,} {part.unit}{' *' * part.by_default}" for name, part in PARTS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(["parts and their sizes (* runs if none is named):", *listed]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("binary", type=Path, metavar="BINARY", help="a release build")
    parser.add_argument("parts", type=chosen, nargs="*", metavar="PART[=SIZE]")
    arguments = parser.parse_args()
    if sys.platform != "linux":
        parser.error("it reads /proc, so it needs Linux")
    if not (arguments.binary.is_file() and os.access(arguments.binary, os.X_OK)):
        parser.error(f"{arguments.binary} is not a program; `cargo build --release` makes target/release/petasos")

    print(f"{os.cpu_count()} cores, {platform.machine()}, Linux {platform.release()}, load {os.getloadavg()[0]:.1f}")
    failed = []
    for name, size in arguments.parts or [chosen(name) for name, part in PARTS.items() if part.by_default]:
        print(f"\n## {name}: {size:,} {PARTS[name].unit}\n", flush=True)
        began = time.monotonic()
        try:
            asyncio.run(PARTS[name].run(arguments.binary.resolve(), size))
        except Wrong as wrong:
            print(f"FAILED: {wrong}", file=sys.stderr)
            failed.append(name)
        print(f"({name} took {time.monotonic() - began:.0f} s)", file=sys.stderr)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")
