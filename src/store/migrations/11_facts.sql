-- The local fact store. Ids are never used twice, since conversations quote them.
CREATE TABLE facts (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    scope       TEXT NOT NULL,
    content     TEXT NOT NULL,
    category    TEXT NOT NULL,
    tags        TEXT NOT NULL,
    words       TEXT NOT NULL,                 -- content and tags, as the index reads them
    trust       REAL NOT NULL,
    helpful     INTEGER NOT NULL,
    mirrored    INTEGER NOT NULL,              -- only a copy of an entry of the built-in memory
    created_at  INTEGER NOT NULL,
    updated_at  INTEGER NOT NULL,
    embedded_by TEXT,
    embedding   BLOB                           -- one signed byte for each dimension
) STRICT;
-- Not unique, so that linking two accounts can move the facts of one to the other.
CREATE INDEX facts_by_content ON facts (scope, content);
CREATE INDEX facts_by_embedder ON facts (scope, embedded_by);

CREATE VIRTUAL TABLE fact_words USING fts5 (
    words, content = facts, content_rowid = id, tokenize = 'porter unicode61 remove_diacritics 2'
);
INSERT INTO fact_words (fact_words, rank) VALUES ('secure-delete', 1);

CREATE TRIGGER fact_added AFTER INSERT ON facts BEGIN
    INSERT INTO fact_words (rowid, words) VALUES (new.id, new.words);
END;
CREATE TRIGGER fact_removed AFTER DELETE ON facts BEGIN
    INSERT INTO fact_words (fact_words, rowid, words) VALUES ('delete', old.id, old.words);
END;
CREATE TRIGGER fact_reworded AFTER UPDATE OF words ON facts BEGIN
    INSERT INTO fact_words (fact_words, rowid, words) VALUES ('delete', old.id, old.words);
    INSERT INTO fact_words (rowid, words) VALUES (new.id, new.words);
END;
