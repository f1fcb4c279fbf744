-- Which answers a chat wants spoken, where someone has chosen with /voice.
CREATE TABLE voice_modes (
    platform TEXT NOT NULL,
    chat     TEXT NOT NULL,
    mode     TEXT NOT NULL,
    PRIMARY KEY (platform, chat)
) STRICT, WITHOUT ROWID;
