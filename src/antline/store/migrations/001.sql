-- One row for each local recipient of a message, or one for a message sent to another node.
CREATE TABLE messages (
    seq          INTEGER PRIMARY KEY,
    at           REAL NOT NULL,
    id           TEXT NOT NULL,
    sender       TEXT NOT NULL,
    recipient    TEXT NOT NULL,
    action       TEXT NOT NULL,
    reply        TEXT NOT NULL,
    state        TEXT NOT NULL,
    ref          TEXT,
    thread       TEXT,
    session      TEXT,
    from_session TEXT,
    origin       TEXT,
    route        TEXT,
    kind         TEXT,
    mode         TEXT,
    reason       TEXT,
    digest       INTEGER,
    timeless     INTEGER NOT NULL,
    answered     INTEGER NOT NULL,
    body         TEXT NOT NULL
);
CREATE INDEX messages_by_id ON messages (id);
CREATE INDEX messages_by_thread ON messages (thread) WHERE thread IS NOT NULL;
CREATE INDEX messages_open ON messages (seq) WHERE state IN ('pending', 'sending');

-- What an agent's guards and meters must remember across a restart.
CREATE TABLE agents (
    name          TEXT PRIMARY KEY,
    paused        INTEGER NOT NULL,
    turns         INTEGER NOT NULL,
    noted_at      REAL,
    wakes         INTEGER NOT NULL,
    context_bytes INTEGER NOT NULL,
    connected_at  REAL,
    sessions      TEXT NOT NULL -- The ids of its live root sessions, as a JSON list.
);

-- Peers learnt from the registry. The first key seen for a name is pinned here.
CREATE TABLE synced_peers (
    name        TEXT PRIMARY KEY,
    url         TEXT,
    public_key  BLOB NOT NULL,
    role        TEXT NOT NULL,
    description TEXT NOT NULL
);

-- Registry rows whose key differs from the one we know, kept until a person decides.
CREATE TABLE offered_peers (
    name        TEXT PRIMARY KEY,
    url         TEXT,
    public_key  BLOB NOT NULL,
    role        TEXT NOT NULL,
    description TEXT NOT NULL
);

-- Peers that a person removed, and that an agent's sync must not bring back.
CREATE TABLE removed_peers (name TEXT PRIMARY KEY);

-- Our own registry rows that expire, and so need renewing.
CREATE TABLE registrations (
    name TEXT PRIMARY KEY,
    ttl  INTEGER NOT NULL
);

-- The time and the replay window of the prune that has forgotten the most.
CREATE TABLE last_prune (one INTEGER PRIMARY KEY, at REAL NOT NULL, window_s REAL NOT NULL);

-- Tells this node's claims from those of others that share a workspace or a fleet.
CREATE TABLE node (id TEXT NOT NULL);
INSERT INTO node VALUES (lower(hex(randomblob(6))));

-- The claims that each session believes it holds, so that it hears of a loss even after a restart.
CREATE TABLE claims (
    holder TEXT NOT NULL,
    scope  TEXT NOT NULL,
    key    TEXT NOT NULL,
    at     REAL NOT NULL,
    PRIMARY KEY (holder, scope, key)
) WITHOUT ROWID;
