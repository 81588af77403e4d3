-- What the turn may write. Earlier turns never recorded it, and get the least.
ALTER TABLE turns ADD COLUMN authority TEXT NOT NULL DEFAULT 'fork';

-- Who made the link; null until the pull request is next read.
ALTER TABLE associations ADD COLUMN maker TEXT;

-- The items that agents have created, each with the item whose agent it was.
CREATE TABLE creators (
    item    INTEGER NOT NULL,
    creator INTEGER NOT NULL,
    PRIMARY KEY (creator, item)
) STRICT, WITHOUT ROWID;

-- The branches that Braid has made.
CREATE TABLE own_branches (
    name TEXT PRIMARY KEY
) STRICT, WITHOUT ROWID;

-- Whether a hinted read may spend the whole rate budget. `urgent` says that it may also hold a new request.
ALTER TABLE hints ADD COLUMN pressing INTEGER NOT NULL DEFAULT 0;

-- Items to read only as the spare share of the rate budget allows, because an outsider may have caused the hint.
CREATE TABLE spare_reads (
    item      INTEGER PRIMARY KEY,
    arrivals  INTEGER NOT NULL,
    due_at    INTEGER NOT NULL,
    -- If set, the item is read again then, in case GitHub's reads were lagging.
    repeat_at INTEGER
) STRICT;

-- Accounts that GitHub has lately given a trusted role. Their hints are urgent; this grants them nothing else.
CREATE TABLE insiders (
    login TEXT PRIMARY KEY COLLATE NOCASE
) STRICT, WITHOUT ROWID;

-- Hints that wait for a look-up of their sender. An outsider's mention stays, dismissed, until the item is read.
CREATE TABLE strangers_hints (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    item      INTEGER NOT NULL,
    sender    TEXT NOT NULL,
    -- The text that holds the handle.
    mention   TEXT,
    summons   INTEGER NOT NULL,
    hint      TEXT NOT NULL,
    dismissed INTEGER NOT NULL DEFAULT 0,
    at        INTEGER NOT NULL,
    UNIQUE (item, mention, sender)
) STRICT;
CREATE INDEX strangers_hints_waiting ON strangers_hints (summons DESC, id) WHERE NOT dismissed;
