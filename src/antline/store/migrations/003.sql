-- A reply:yes message is a question: open, stalled (with a cause), answered or cancelled.
ALTER TABLE messages ADD COLUMN question TEXT;
ALTER TABLE messages ADD COLUMN cause TEXT;
-- Its recipient's side: how far it has got, and in which session it was seen and when.
ALTER TABLE messages ADD COLUMN stage TEXT;
ALTER TABLE messages ADD COLUMN shown_in TEXT;
ALTER TABLE messages ADD COLUMN shown_at REAL;
-- Its asker's side: the causes that it was given, with spaces between.
ALTER TABLE messages ADD COLUMN told TEXT;
-- How often a script has failed on a message.
ALTER TABLE messages ADD COLUMN tries INTEGER NOT NULL DEFAULT 0;

-- Questions that were seen or sent long ago are not followed up: that would wake their askers.
UPDATE messages SET question = CASE WHEN answered THEN 'answered' ELSE 'open' END
WHERE reply = 'yes' AND (answered OR state = 'pending') AND state != 'pruned'
    AND coalesce(kind, '') NOT IN ('broadcast', 'failure-notice');
UPDATE messages SET state = 'unconfirmed'
WHERE state = 'unknown' OR (state = 'failed' AND reason IN ('timeout', 'unconfirmed'));
CREATE INDEX messages_unanswered ON messages (seq) WHERE question IN ('open', 'stalled');
CREATE INDEX messages_unsent ON messages (seq) WHERE state IN ('queued', 'unconfirmed');

-- A person's interrupt, and turns that failed at the provider.
ALTER TABLE agents ADD COLUMN stopped INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN error TEXT;
ALTER TABLE agents ADD COLUMN failures INTEGER NOT NULL DEFAULT 0;
ALTER TABLE agents ADD COLUMN since REAL;
