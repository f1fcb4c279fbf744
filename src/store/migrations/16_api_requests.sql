-- Requests to the API that ask for a turn.
CREATE TABLE api_requests (
    id           TEXT PRIMARY KEY,
    idempotency  TEXT UNIQUE,              -- a digest of the Idempotency-Key
    fingerprint  TEXT NOT NULL,            -- a digest of the route and the body
    account      TEXT NOT NULL,            -- with the event: its letter, which leads to the turn
    event        TEXT NOT NULL UNIQUE,
    lane         TEXT NOT NULL,
    session_id   TEXT NOT NULL,            -- no reference: a repeat must not run after its session is deleted
    model        TEXT NOT NULL,            -- as the client named it
    thread       TEXT,                     -- a digest by which a later request finds this one
    retrievable  INTEGER NOT NULL,
    created_at   INTEGER NOT NULL,
    cut_off      INTEGER NOT NULL DEFAULT 0 -- the answer stops at the model's output limit
) STRICT;
CREATE INDEX api_requests_by_thread ON api_requests (thread) WHERE thread IS NOT NULL;
CREATE INDEX api_requests_by_time ON api_requests (created_at);
