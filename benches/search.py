#!/usr/bin/env python3
"""How long a search takes among a million messages.

Usage: benches/search.py BINARY [MESSAGES]

Fills a home with generated conversations, lets the binary index them, and times whole runs of
`petasos sessions search --json`: the start of the process and the opening of the database are included.
Words follow Zipf's law, and a fifth of the conversations are in Chinese characters.
"""

import itertools
import json
import os
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

RUNS = 15
PER_SESSION = 50
WORDS = ["the", "and", *(f"w{rank}" for rank in range(2, 50_000))]
HAN = ["的", "我", *(chr(0x5000 + rank) for rank in range(2, 3000))]
SMALL = ["--scope", "person:telegram:7"]
# The name, the arguments, and whether anything should be found.
CASES = [
    ("a rare word", ["quince"], True),
    ("a word that is nowhere", ["medlar"], False),
    ("the commonest word", ["the"], True),
    ("the two commonest words", ["the and"], True),
    ("two middling words", ["w100 w101"], True),
    ("a rare and a common word", ["the quince"], True),
    ("two common words that never meet", ["and 的"], False),
    ("rare two-character Chinese", ["北京"], True),
    ("common two-character Chinese", ["我的"], True),
    ("the commonest character", ["的"], True),
    ("the commonest word, in a small scope", ["the", *SMALL], True),
    ("the commonest character, in a small scope", ["的", *SMALL], True),
    ("a rare word, in the largest scope", ["quince", "--scope", "owner"], True),
]


def fill(database: sqlite3.Connection, messages: int) -> None:
    chance = random.Random(1)
    zipf = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
    han_zipf = zipf[: len(HAN)]
    sessions = messages // PER_SESSION
    small = {1, sessions // 10 * 5, sessions - 1}
    for session in range(sessions):
        scope = SMALL[1] if session in small else "owner" if session % 2 else f"person:discord:{session % 200}"
        database.execute(
            "INSERT INTO sessions (id, scope, key, source, started_at, active_at) VALUES (?, ?, '', 'telegram', 0, 0)",
            (f"s{session}", scope),
        )
        rows = []
        for number in range(session * PER_SESSION, (session + 1) * PER_SESSION):
            length = chance.randint(5, 35)
            if session % 5:
                text = " ".join(chance.choices(WORDS, cum_weights=zipf, k=length)) + "."
            else:
                text = "".join(chance.choices(HAN, cum_weights=han_zipf, k=length)) + "。"
            if number % (messages // 10) == PER_SESSION:
                text += " the quince 去北京"
            rows.append((f"s{session}", ("user", "assistant")[number % 2], text, number * 1000))
        database.executemany("INSERT INTO messages (session_id, role, text, created_at) VALUES (?, ?, ?, ?)", rows)


def main(binary: str, messages: str = "1000000") -> None:
    with tempfile.TemporaryDirectory() as home:
        file = Path(home) / "petasos.db"

        def timed(*arguments: str) -> tuple[float, bytes]:
            environment = {"PETASOS_HOME": home, "PATH": os.environ["PATH"]}
            start = time.perf_counter()
            printed = subprocess.check_output([binary, "sessions", *arguments], env=environment)
            return time.perf_counter() - start, printed

        timed("list", "--json")
        empty = statistics.median(timed("search", "--json", "the")[0] for _ in range(RUNS))
        print(f"an empty database: {empty * 1000:.1f} ms")
        with closing(sqlite3.connect(file)) as database, database:
            fill(database, int(messages))
        before = file.stat().st_size / 1e6
        indexing, _ = timed("search", "--json", "the")
        print(f"indexing {int(messages):,} messages: {indexing:.0f} s, from {before:.0f} to {file.stat().st_size / 1e6:.0f} MB")
        for name, arguments, matches in CASES:
            runs = [timed("search", "--json", *arguments) for _ in range(RUNS)]
            hits = len(json.loads(runs[0][1]))
            if bool(hits) != matches:
                sys.exit(f"{name}: {hits} hits")
            times = [seconds * 1000 for seconds, _ in runs]
            print(f"{name:<42} {hits:>2} hits, median {statistics.median(times):5.1f} ms, worst {max(times):5.1f} ms")
        print(f"deleting a conversation of {PER_SESSION} messages: {timed('delete', 's1', '--yes')[0] * 1000:.0f} ms")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
