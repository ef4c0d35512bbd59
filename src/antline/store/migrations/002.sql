-- "in" came from another node, "local" from one of our agents to another, and "out" was sent to
-- another node or refused here. Format 1 told them apart by origin and digest.
ALTER TABLE messages ADD COLUMN direction TEXT NOT NULL DEFAULT 'in';
UPDATE messages
SET direction = CASE WHEN digest IS NULL THEN 'out' ELSE 'local' END, origin = nullif(origin, '')
WHERE origin IS NOT NULL;

-- One row for each turn of an agent or of its subagents, written when the turn ends.
CREATE TABLE turns (
    agent    TEXT NOT NULL,
    host     TEXT NOT NULL,
    session  TEXT NOT NULL,
    root     TEXT NOT NULL,
    cause    TEXT NOT NULL, -- mail, person, host or unknown
    started  REAL NOT NULL,
    ended    REAL NOT NULL,
    steps    INTEGER NOT NULL,
    messages INTEGER NOT NULL,
    counted  INTEGER NOT NULL -- against the breaker
);
