#!/usr/bin/env python3
"""How long the dashboard's lists take among 100,000 conversations, and the memory that they leave behind.

Usage: benches/dashboard.py BINARY [CONVERSATIONS]

Fills a home with generated conversations of one turn each, all from the last 29 days, so that the inbox and the outbox
still hold a row for each. Starts the gateway on it, logs in, and times whole requests over loopback. Linux only.
"""

import http.cookiejar
import json
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import closing
from pathlib import Path
from typing import Any, Callable

RUNS = 15
PAGE = 50
PEOPLE = 200
SPAN_MS = 29 * 86_400_000
FILL = """
CREATE TEMP TABLE made AS
    WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < {count})
    SELECT n, 's' || n AS id, 'telegram:' || (n % {people}) AS speaker, 'person:telegram:' || (n % {people}) AS scope,
           {start} + n * {step} AS at FROM counted;
INSERT INTO sessions (id, scope, key, source, title, started_at, active_at)
    SELECT id, scope, id, 'telegram', 'Conversation ' || n, at, at FROM made;
INSERT INTO turns (id, session_id, lane, speaker, envelope, attended, state, process, exit_reason, started_at, ended_at)
    SELECT n, id, id, speaker, json_object('speaker', json_object('name', speaker)), 0, 'ended', '', 'answered', at, at
    FROM made;
INSERT INTO messages (session_id, turn_id, role, text, typed, created_at)
    SELECT id, n, column1, column2 || n, iif(column1 = 'user', column2 || n, NULL), at
    FROM made CROSS JOIN (VALUES ('user', 'Question '), ('assistant', 'Answer '));
INSERT INTO inbox (account, event, lane, scope, speaker, kind, attended, state, turn_id, received_at)
    SELECT 'telegram', id, id, scope, speaker, 'message', 0, 'done', n, at FROM made;
INSERT INTO outbox (platform, chat, scope, turn_id, state, parts_sent, created_at, ended_at)
    SELECT 'telegram', n % {people}, scope, n, 'sent', 1, at, at FROM made;
INSERT INTO usage (scope, speaker, session_id, model, input, cached_input, output, usd, day, at)
    SELECT scope, speaker, id, 'model', 3000, 2400, 100, 0.001, date(at / 1000, 'unixepoch'), at FROM made;
"""

Case = tuple[str, str, Callable[[Any], bool]]


def cases(count: int) -> list[Case]:
    """Each has a name, a path, and what a right answer looks like."""

    def page(name: str, offset: int) -> Case:
        expected = [f"s{count - offset - place}" for place in range(PAGE)]
        return name, f"sessions?limit={PAGE}&offset={offset}", lambda it: [row["id"] for row in it["data"]] == expected

    return [
        page("the first page", 0),
        page("a middle page", count // 2),
        page("the last page", count - PAGE),
        ("a scope without conversations", "sessions?scope=owner", lambda it: it["data"] == []),
        ("the overview", "overview", lambda it: sum(day["calls"] for day in it["days"]) == count),
        ("a trail", f"sessions/s{count // 2}/trails", lambda it: it["data"][0]["deliveries"][0]["state"] == "sent"),
        ("people", "people", lambda it: it["total"] == PEOPLE),
        ("scopes", "scopes", lambda it: it["total"] == PEOPLE + 1),
    ]


def resident(process: int) -> str:
    status = dict(line.split(":", 1) for line in Path(f"/proc/{process}/status").read_text().splitlines())
    whole, heap = (int(status[name].split()[0]) / 1024 for name in ("VmRSS", "RssAnon"))
    return f"{whole:.1f} MB, of which {heap:.1f} MB are not mapped files"


def measure(link: str, count: int) -> None:
    origin, token = link.split("/#token=")
    cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), cookies)
    headers = {"Origin": origin, "Content-Type": "application/json"}
    browser.open(urllib.request.Request(f"{origin}/api/login", json.dumps({"token": token}).encode(), headers)).close()
    for name, path, is_right in cases(count):
        times = []
        for _ in range(RUNS):
            start = time.perf_counter()
            with browser.open(f"{origin}/api/{path}") as answer:
                body = answer.read()
            times.append((time.perf_counter() - start) * 1000)
            if not is_right(json.loads(body)):
                sys.exit(f"{name}: a wrong answer: {body[:500]!r}")
        print(f"{name:<30} median {statistics.median(times):6.1f} ms, worst {max(times):6.1f} ms")


def main(binary: str, conversations: str = "100000") -> None:
    count = int(conversations)
    with tempfile.TemporaryDirectory() as folder:
        home, environment = Path(folder), {"PETASOS_HOME": folder, "PATH": os.environ["PATH"]}

        def run(*arguments: str) -> str:
            return subprocess.run([binary, *arguments], env=environment, capture_output=True, text=True).stdout

        (home / "config.yaml").write_text("timezone: UTC\ndashboard:\n  port: 0\n")
        run("sessions", "list")
        with closing(sqlite3.connect(home / "petasos.db")) as database:
            start = int(time.time() * 1000) - SPAN_MS
            database.executescript(FILL.format(count=count, people=PEOPLE, start=start, step=SPAN_MS // count))
        # Or the gateway would be building the search index while it is timed.
        run("sessions", "search", "question")
        quiet = subprocess.DEVNULL
        with subprocess.Popen([binary, "gateway", "run"], env=environment, stdout=quiet, stderr=quiet) as gateway:
            try:
                deadline = time.monotonic() + 30
                while not (link := re.search(r"http://\S+/#token=\w+", run("dashboard"))):
                    if time.monotonic() > deadline:
                        sys.exit("the gateway gave no link to its dashboard")
                    time.sleep(0.2)
                time.sleep(2)
                print(f"resident before any request: {resident(gateway.pid)}")
                measure(link[0], count)
                print(f"resident afterwards: {resident(gateway.pid)}")
            finally:
                gateway.terminate()


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
