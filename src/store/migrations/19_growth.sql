-- Running sums of `usage`, so that a status reads a row for each day and not for each call.
CREATE TABLE daily_usage (
    day          TEXT PRIMARY KEY,
    calls        INTEGER NOT NULL,
    input        INTEGER NOT NULL,
    cached_input INTEGER NOT NULL,
    output       INTEGER NOT NULL,
    usd          REAL,                     -- NULL if no call had a price
    unpriced     INTEGER NOT NULL,
    estimated    INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO daily_usage
SELECT day, count(*), sum(input), sum(cached_input), sum(output), sum(usd), count(*) - count(usd), sum(estimated)
FROM usage GROUP BY day;

CREATE TRIGGER usage_added AFTER INSERT ON usage BEGIN
    INSERT INTO daily_usage VALUES (new.day, 1, new.input, new.cached_input, new.output, new.usd, new.usd IS NULL, new.estimated)
    ON CONFLICT DO UPDATE SET
        calls = calls + 1, input = input + new.input, cached_input = cached_input + new.cached_input,
        output = output + new.output, usd = coalesce(usd + new.usd, usd, new.usd),
        unpriced = unpriced + (new.usd IS NULL), estimated = estimated + new.estimated;
END;

-- Finds each person's latest turn.
CREATE INDEX spoken_turns ON turns (speaker) WHERE envelope ->> 'errand' IS NULL;

-- A channel has a session for each of its threads, and each post in a thread looks for its own.
DROP INDEX sessions_by_scope;
CREATE INDEX sessions_by_scope ON sessions (scope, key);
