-- One row for each model request that a host has counted. Input includes cached tokens.
CREATE TABLE usage (
    host          TEXT NOT NULL,
    session       TEXT NOT NULL,
    id            TEXT NOT NULL,
    agent         TEXT NOT NULL,
    at            REAL NOT NULL,
    turn_started  REAL, -- As in the turns table, for the root session's turn.
    input_tokens  INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    PRIMARY KEY (host, session, id)
) WITHOUT ROWID;
CREATE INDEX usage_by_time ON usage (at);
CREATE INDEX turns_by_time ON turns (ended);

-- Totals, which are null until a host gives a count; and what counts against token_limit.
ALTER TABLE agents ADD COLUMN input_tokens INTEGER;
ALTER TABLE agents ADD COLUMN output_tokens INTEGER;
ALTER TABLE agents ADD COLUMN mail_tokens INTEGER NOT NULL DEFAULT 0;
