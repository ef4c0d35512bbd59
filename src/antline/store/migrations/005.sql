-- What the person was alerted to. Repeats share a row.
CREATE TABLE events (
    at    REAL NOT NULL, -- Of the first, and `last` of the latest, whose text it has.
    event TEXT NOT NULL,
    agent TEXT NOT NULL,
    text  TEXT NOT NULL,
    count INTEGER NOT NULL,
    last  REAL NOT NULL,
    PRIMARY KEY (at, event, agent)
) WITHOUT ROWID;
CREATE INDEX events_by_time ON events (last);
CREATE INDEX messages_set_aside ON messages (recipient) WHERE state = 'set-aside';
CREATE INDEX messages_given_up ON messages (recipient)
WHERE question = 'stalled' AND cause = 'error' AND stage = 'free' AND state = 'seen';

-- Which messages hold each run of three characters, for the messages up to `searched.seq`.
CREATE VIRTUAL TABLE search USING fts5(
    text, content = '', detail = none, columnsize = 0, tokenize = 'trigram case_sensitive 1'
);
CREATE TABLE searched (seq INTEGER NOT NULL);
INSERT INTO searched VALUES (0);
