-- `work_items` held an item and its one group. It becomes `items` and `groups`, so that an item can have several.

-- Every item that has been read.
CREATE TABLE items (
    item           INTEGER PRIMARY KEY,
    kind           TEXT NOT NULL,
    node           TEXT,
    url            TEXT,
    head           TEXT,
    read_at        INTEGER NOT NULL DEFAULT 0,
    -- The digest of a pull request's last batched check, and when it last had its turn in one.
    checked_digest TEXT,
    swept_at       INTEGER NOT NULL DEFAULT 0,
    -- For a pull request that `pr ensure` opened: its Issue and its branch.
    origin         INTEGER,
    branch         TEXT,
    -- The status comment, and the digest of what it should say.
    status_comment TEXT,
    notice         TEXT
) STRICT;
INSERT INTO items
SELECT item, kind, node, url, head, read_at, pulse, swept_at, origin, branch, status_comment, notice FROM work_items;
CREATE INDEX items_by_head ON items (head) WHERE head IS NOT NULL;
CREATE INDEX items_by_origin ON items (origin) WHERE origin IS NOT NULL;

-- SQLite cannot point a foreign key elsewhere, so the two tables that belong to items are made again.
ALTER TABLE ledgers RENAME TO old_ledgers;
CREATE TABLE ledgers (
    item      INTEGER PRIMARY KEY REFERENCES items,
    revision  INTEGER NOT NULL,
    admission TEXT,
    ledger    TEXT NOT NULL
) STRICT;
INSERT INTO ledgers SELECT * FROM old_ledgers;
DROP TABLE old_ledgers;

ALTER TABLE associations RENAME TO old_associations;
CREATE TABLE associations (
    issue INTEGER NOT NULL,
    pull  INTEGER NOT NULL REFERENCES items,
    -- Who made the link; null until the pull request is next read.
    maker TEXT,
    PRIMARY KEY (issue, pull)
) STRICT, WITHOUT ROWID;
INSERT INTO associations SELECT issue, pull, NULL FROM old_associations;
DROP TABLE old_associations;
CREATE INDEX associations_by_pull ON associations (pull);

-- A main group's id is its item's number, so the rows that refer to one keep their values.
DROP INDEX work_items_by_phase;
DROP INDEX work_items_granted;
DROP INDEX work_items_by_head;
DROP INDEX work_items_by_origin;
ALTER TABLE work_items RENAME TO groups;
ALTER TABLE groups RENAME COLUMN item TO group_id;
ALTER TABLE groups DROP COLUMN kind;
ALTER TABLE groups DROP COLUMN node;
ALTER TABLE groups DROP COLUMN url;
ALTER TABLE groups DROP COLUMN head;
ALTER TABLE groups DROP COLUMN read_at;
ALTER TABLE groups DROP COLUMN pulse;
ALTER TABLE groups DROP COLUMN swept_at;
ALTER TABLE groups DROP COLUMN origin;
ALTER TABLE groups DROP COLUMN branch;
ALTER TABLE groups DROP COLUMN status_comment;
ALTER TABLE groups DROP COLUMN notice;
ALTER TABLE groups ADD COLUMN item INTEGER REFERENCES items;
UPDATE groups SET item = group_id;
ALTER TABLE groups ADD COLUMN role TEXT NOT NULL DEFAULT 'main';
-- The profile that was chosen for it. Null means the one that the configuration's tags name.
ALTER TABLE groups ADD COLUMN profile TEXT;
CREATE UNIQUE INDEX groups_by_item ON groups (item, role);
CREATE INDEX groups_by_phase ON groups (phase);
CREATE INDEX groups_granted ON groups (group_id) WHERE granted;

ALTER TABLE worktrees RENAME COLUMN item TO group_id;
ALTER TABLE provider_sessions RENAME COLUMN item TO group_id;
ALTER TABLE turns RENAME COLUMN item TO group_id;
ALTER TABLE events RENAME COLUMN item TO group_id;

-- What the turn may write. Earlier turns never recorded it, and get the least.
ALTER TABLE turns ADD COLUMN authority TEXT NOT NULL DEFAULT 'fork';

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
