-- Each turn changes `active_at`, so there is one index only, and it holds what a list is filtered by.
CREATE INDEX sessions_by_activity ON sessions (active_at, id, scope, source);
