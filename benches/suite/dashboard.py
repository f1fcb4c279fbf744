"""The dashboard's lists among many conversations of one turn each, and the memory that they leave behind."""

import asyncio
import http.cookiejar
import json
import re
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .history import PEOPLE, add_conversations
from .process import Process
from .report import Wrong, expect, mb, median_and_worst, ms, table
from .world import new_world

RUNS = 15
PAGE = 50

Case = tuple[str, str, Callable[[Any], bool]]


def cases(count: int) -> list[Case]:
    """Each has a name, a path, and what a right answer looks like."""

    def page(name: str, offset: int) -> Case:
        expected = [f"s{count - offset - place}" for place in range(PAGE)]
        return name, f"sessions?limit={PAGE}&offset={offset}", lambda it: [row["id"] for row in it["data"]] == expected

    return [
        page("The first page", 0),
        page("A middle page", count // 2),
        page("The last page", count - PAGE),
        ("A scope without conversations", "sessions?scope=owner", lambda it: it["data"] == []),
        ("The overview", "overview", lambda it: sum(day["calls"] for day in it["days"]) == count),
        ("A trail", f"sessions/s{count // 2}/trails", lambda it: it["data"][0]["deliveries"][0]["state"] == "sent"),
        ("People", "people", lambda it: it["total"] == PEOPLE + 1),
        ("Scopes", "scopes", lambda it: it["total"] == PEOPLE + 1),
    ]


def measure(origin: str, token: str, count: int, gateway: Process) -> list[tuple[str, ...]]:
    cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)
    headers = {"Origin": origin, "Content-Type": "application/json"}
    browser.open(urllib.request.Request(f"{origin}/api/login", json.dumps({"token": token}).encode(), headers)).close()
    rows: list[tuple[str, ...]] = [("None yet", "", "", "", mb(gateway.footprint().anonymous))]
    for name, path, is_right in cases(count):
        times, cpu = [], gateway.cpu()
        for _ in range(RUNS):
            start = time.perf_counter()
            with browser.open(f"{origin}/api/{path}") as answer:
                body = answer.read()
            times.append(time.perf_counter() - start)
            expect(is_right(json.loads(body)), f"{name}: a wrong answer: {body[:500]!r}")
        rows.append((name, *median_and_worst(times), ms((gateway.cpu() - cpu) / RUNS), mb(gateway.footprint().anonymous)))
    return rows


async def run(binary: Path, count: int) -> None:
    async with new_world(binary, PEOPLE) as world:
        add_conversations(world, sessions=count, turns=1)
        await world.start()
        await world.process.until_at_rest()
        link = re.search(r"(http://\S+)/#token=(\w+)", world.cli("dashboard"))
        if not link:
            raise Wrong("the gateway gave no link to its dashboard")
        rows = await asyncio.to_thread(measure, link[1], link[2], count, world.process)
        table(("Request", "Median", "Worst", "CPU", "Anonymous memory afterwards"), rows)
