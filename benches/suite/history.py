"""Writes a past into a home's database, since living it through the gateway would take hours."""

import time

from .world import OWNER, World

PEOPLE = 200
# Within the 30 days for which the inbox and the outbox keep a row.
SPAN_MS = 29 * 86_400_000
CONVERSATIONS = """
PRAGMA synchronous = OFF; PRAGMA cache_size = -262144; PRAGMA journal_mode = MEMORY;
CREATE TEMP TABLE made AS
    WITH RECURSIVE counted (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < {sessions} * {turns}),
         placed AS (SELECT n, (n - 1) / {turns} + 1 AS session, {start} + n * {step} AS at FROM counted),
         owned AS (SELECT *, {first} + session % {people} AS chat FROM placed)
    SELECT n, at, chat, 's' || session AS id, 'telegram:' || chat AS speaker, 'person:telegram:' || chat AS scope,
           'agent:main:telegram:dm:' || chat AS lane, date(at / 1000, 'unixepoch') AS day FROM owned;
INSERT INTO sessions (id, scope, key, source, title, started_at, active_at)
    SELECT id, scope, lane, 'telegram', 'Conversation ' || id, at, at FROM made WHERE n % {turns} = 0;
INSERT INTO turns (id, session_id, lane, speaker, envelope, attended, state, process, exit_reason, started_at, ended_at)
    SELECT n, id, lane, speaker, json_object('speaker', json_object('name', speaker)), 0, 'ended', '', 'answered', at, at
    FROM made;
INSERT INTO messages (session_id, turn_id, role, text, typed, created_at)
    SELECT id, n, column1, column2 || n, iif(column1 = 'user', column2 || n, NULL), at
    FROM made CROSS JOIN (VALUES ('user', 'Question '), ('assistant', 'Answer '));
INSERT INTO inbox (account, event, lane, scope, speaker, kind, attended, state, turn_id, received_at)
    SELECT 'telegram:1', 'past:' || n, lane, scope, speaker, 'message', 0, 'done', n, at FROM made;
INSERT INTO outbox (platform, chat, scope, turn_id, state, parts_sent, created_at, ended_at)
    SELECT 'telegram', chat, scope, n, 'sent', 1, at, at FROM made;
INSERT INTO usage (scope, speaker, chat, session_id, model, input, cached_input, output, usd, day, at)
    SELECT scope, speaker, speaker, id, 'bench', 3000, 2400, 100, 0.001, day, at FROM made;
CREATE TEMP TABLE daily AS SELECT speaker, day, count(*) AS calls FROM made GROUP BY speaker, day;
INSERT INTO daily_spend (account, day, tokens, usd)
    SELECT column1 || iif(column1 = 'total ', '', speaker), day, 3100 * sum(calls), 0.001 * sum(calls)
    FROM daily CROSS JOIN (VALUES ('total '), ('per_person '), ('per_chat ')) GROUP BY 1, 2;
-- Or the gateway would be indexing them while it is measured.
UPDATE search_progress SET up_to = (SELECT max(id) FROM messages);
PRAGMA journal_mode = WAL;
"""


def add_conversations(world: World, sessions: int, turns: int) -> None:
    """`s1` is the oldest. They belong to the first `PEOPLE` members, whose next messages start new ones."""
    start, step = int(time.time() * 1000) - SPAN_MS, SPAN_MS // (sessions * turns)
    with world.database() as database:
        database.executescript(
            CONVERSATIONS.format(sessions=sessions, turns=turns, people=PEOPLE, first=OWNER + 1, start=start, step=step)
        )


def add_jobs(world: World, count: int, apart_ms: int, *job: str) -> None:
    """One from `cron create`, and copies of it, since so many commands would take minutes."""
    world.cli("cron", "create", *job)
    with world.database() as database:
        row = database.execute("SELECT * FROM jobs").fetchone()
        copies = ((f"{number:012x}", *row[1:]) for number in range(1, count))
        database.executemany(f"INSERT INTO jobs VALUES ({', '.join('?' * len(row))})", copies)
        database.execute("UPDATE jobs SET next_run_at = next_run_at - ? * (rowid - 1)", [apart_ms])
