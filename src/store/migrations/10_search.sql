-- The search index. Writing a message does not touch it: rows are added later, in batches. The triggers take
-- text out of it at once, whoever deletes or changes that text.

-- The rowid is the message's. Both columns hold tokens that are already folded and split.
CREATE VIRTUAL TABLE search_index USING fts5(words, marks, tokenize = "ascii tokenchars '_'", columnsize = 0);
INSERT INTO search_index (search_index, rank) VALUES ('secure-delete', 1);

-- Messages after `up_to` are not indexed yet, and neither are those in `search_again`.
CREATE TABLE search_progress (up_to INTEGER NOT NULL) STRICT;
INSERT INTO search_progress VALUES (0);
CREATE TABLE search_again (id INTEGER PRIMARY KEY) STRICT;

CREATE TRIGGER search_deleted AFTER DELETE ON messages WHEN old.id <= (SELECT up_to FROM search_progress) BEGIN
    DELETE FROM search_index WHERE rowid = old.id;
    DELETE FROM search_again WHERE id = old.id;
    -- The highest ids are given out again.
    UPDATE search_progress SET up_to = (SELECT ifnull(max(id), 0) FROM messages WHERE id < old.id) WHERE up_to = old.id;
END;

CREATE TRIGGER search_changed AFTER UPDATE OF text, typed, session_id ON messages
WHEN old.id <= (SELECT up_to FROM search_progress) BEGIN
    DELETE FROM search_index WHERE rowid = old.id;
    INSERT INTO search_again VALUES (old.id) ON CONFLICT DO NOTHING;
END;

CREATE TRIGGER search_moved AFTER UPDATE OF scope ON sessions WHEN old.scope != new.scope BEGIN
    DELETE FROM search_index WHERE rowid IN (SELECT id FROM messages WHERE session_id = old.id);
    INSERT INTO search_again
    SELECT id FROM messages WHERE session_id = old.id AND id <= (SELECT up_to FROM search_progress)
    ON CONFLICT DO NOTHING;
END;
