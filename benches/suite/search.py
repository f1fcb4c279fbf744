"""Whole runs of `petasos sessions search --json`, with the start of the process and the opening of the database.

Words follow Zipf's law, and a fifth of the conversations are in Chinese characters.
"""

import itertools
import json
import random
import sqlite3
import time
from pathlib import Path

from .report import expect, mb, median_and_worst, ms, table
from .world import new_world

RUNS = 15
PER_SESSION = 50
WORDS = ["the", "and", *(f"w{rank}" for rank in range(2, 50_000))]
HAN = ["的", "我", *(chr(0x5000 + rank) for rank in range(2, 3000))]
SMALL = ["--scope", "person:telegram:7"]
# The name, the arguments, and whether anything should be found.
CASES = [
    ("A rare word", ["quince"], True),
    ("A word that is nowhere", ["medlar"], False),
    ("The commonest word", ["the"], True),
    ("The two commonest words", ["the and"], True),
    ("Two middling words", ["w100 w101"], True),
    ("A rare and a common word", ["the quince"], True),
    ("Two common words that never meet", ["and 的"], False),
    ("Rare two-character Chinese", ["北京"], True),
    ("Common two-character Chinese", ["我的"], True),
    ("The commonest character", ["的"], True),
    ("The commonest word, in a small scope", ["the", *SMALL], True),
    ("The commonest character, in a small scope", ["的", *SMALL], True),
    ("A rare word, in the largest scope", ["quince", "--scope", "owner"], True),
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


async def run(binary: Path, messages: int) -> None:
    async with new_world(binary) as world:

        def timed(*arguments: str) -> tuple[float, str]:
            start = time.perf_counter()
            printed = world.cli("sessions", *arguments)
            return time.perf_counter() - start, printed

        def row(name: str, arguments: list[str], matches: bool) -> tuple[str, ...]:
            runs = [timed("search", "--json", *arguments) for _ in range(RUNS)]
            hits = len(json.loads(runs[0][1]))
            expect(bool(hits) == matches, f"{name}: {hits} hits")
            return name, str(hits), *median_and_worst([seconds for seconds, _ in runs])

        with world.database() as database:
            empty = row("Any, in an empty database", ["the"], False)
            fill(database, messages)
        file = world.home / "petasos.db"
        before = file.stat().st_size
        indexing, _ = timed("search", "--json", "the")
        table(("Query", "Hits", "Median", "Worst"), [empty, *(row(*case) for case in CASES)])
        print(f"Indexing took {indexing:.0f} s, and grew the database from {mb(before)} to {mb(file.stat().st_size)}.")
        print(f"Deleting a conversation of {PER_SESSION} messages took {ms(timed('delete', 's1', '--yes')[0])}.")
