-- A stranger's first message asks whose chat it is.
CREATE INDEX pairings_by_chat ON pairings (platform, chat, role);
