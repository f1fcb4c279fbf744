-- Accounts that are one person's. The main account has a row too, and names their scope.
CREATE TABLE links (
    handle TEXT PRIMARY KEY,
    main   TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX links_by_main ON links (main);

CREATE VIEW same_person AS
    SELECT one.handle, other.handle AS other FROM links AS one JOIN links AS other USING (main);

-- Whether someone whom a server's role once admitted still had such a role when last seen there.
CREATE TABLE role_holders (
    handle TEXT NOT NULL,
    server TEXT NOT NULL,
    holds  INTEGER NOT NULL,
    PRIMARY KEY (handle, server)
) STRICT, WITHOUT ROWID;

-- Whose private chat it is, since owners share a scope.
ALTER TABLE chats ADD COLUMN account TEXT;
UPDATE chats SET account = spoken.speaker
FROM (SELECT lane, speaker FROM turns UNION SELECT lane, speaker FROM inbox) AS spoken
WHERE lane = 'agent:main:' || platform || ':dm:' || chat;
