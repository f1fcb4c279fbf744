#!/usr/bin/env python3
"""Rewrites benches/hot_code.txt, from which build.rs puts the code that every gateway runs in one place.

Usage: cargo rustc --release --bin petasos -- -C strip=none
       benches/hot_code.py target/release/petasos

Needs valgrind and nm. A stale list costs memory and nothing else.
"""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

# How much unused code one line may bring along. More gives a shorter list, which also ages better.
SLACK_BYTES = 32 << 10
HEADER = "# Written by benches/hot_code.py: how the symbols begin that a start and a plain turn use.\n"


class Function(NamedTuple):
    name: str
    size: int
    ran: bool


def symbols_that_ran(binary: Path) -> set[str]:
    with tempfile.TemporaryDirectory() as folder:
        wrapper = Path(folder, "traced")
        command = [
            "valgrind", "--quiet", "--tool=callgrind", "--demangle=no", "--compress-strings=no",
            "--separate-recs=1", f"--callgrind-out-file={folder}/trace.%p", str(binary),
        ]
        # Without the variable, the gateway would start itself again, untraced.
        wrapper.write_text(f'#!/bin/sh\nGLIBC_TUNABLES= exec {shlex.join(command)} "$@"\n')
        wrapper.chmod(0o700)
        test = ["cargo", "test", "--workspace", "--test", "e2e", "measuring::everyday_work", "--", "--ignored"]
        subprocess.run(test, env=os.environ | {"E2E_BINARY": str(wrapper)}, check=True)
        traces = (trace.read_text() for trace in Path(folder).glob("trace.*"))
        return {name for trace in traces for name in re.findall(r"^c?fn=(\S+)", trace, re.MULTILINE)}


def functions(binary: Path, ran: set[str]) -> Iterator[Function]:
    listing = subprocess.run(["nm", "--print-size", binary], capture_output=True, text=True, check=True).stdout
    for size, symbol in re.findall(r"^\w+ (\w+) [tT] (\S+)$", listing, re.MULTILINE):
        # The hash changes from build to build.
        yield Function(re.sub(r"(?<=17h)[0-9a-f]{16}E.*", "", symbol), int(size, 16), symbol in ran)


def beginnings(ordered: list[Function], length: int = 1) -> Iterator[str]:
    """The shortest that cover all that ran."""
    for start, members in groupby(ordered, lambda function: function.name[:length]):
        group = list(members)
        if not any(function.ran for function in group):
            continue
        if len(start) < length or sum(function.size for function in group if not function.ran) <= SLACK_BYTES:
            yield start
        else:
            yield from beginnings(group, length + 1)


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    binary = Path(sys.argv[1]).resolve()
    lines = list(beginnings(sorted(functions(binary, symbols_that_ran(binary)))))
    if not lines:
        sys.exit(f"{binary} has no symbols. Build it with -C strip=none.")
    Path(__file__).with_suffix(".txt").write_text(HEADER + "".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    main()
