-- Blobs are sets of fingerprints, 8 bytes each. Their key is in `secrets/`, so this file alone says nothing of the text.

-- The latest version of each title, description, comment and review that Context has shown.
CREATE TABLE text_versions (
    item          INTEGER NOT NULL,
    part          TEXT NOT NULL,
    source        TEXT NOT NULL,
    created_at    INTEGER NOT NULL,
    writer        TEXT NOT NULL,
    -- The group and turn that last wrote it, if an agent ever has.
    author        INTEGER,
    turn          INTEGER,
    persons_lines BLOB NOT NULL,
    agents_lines  BLOB NOT NULL,
    tokens        BLOB NOT NULL,
    runs          BLOB NOT NULL,
    words         BLOB NOT NULL,
    seen_at       INTEGER NOT NULL,
    PRIMARY KEY (item, part)
) STRICT;

-- What a version lost when it was taken back.
CREATE TABLE retractions (
    id         INTEGER PRIMARY KEY AUTOINCREMENT,
    item       INTEGER NOT NULL,
    part       TEXT NOT NULL,
    source     TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    taken_by   TEXT NOT NULL,
    weight     TEXT NOT NULL,
    tokens     BLOB NOT NULL,
    runs       BLOB NOT NULL,
    words      BLOB NOT NULL,
    holders    TEXT NOT NULL,
    seen_at    INTEGER NOT NULL
) STRICT;
CREATE INDEX retractions_by_item ON retractions (item);

-- The items on which a retraction's text can have been repeated.
CREATE TABLE retraction_reach (
    item       INTEGER NOT NULL,
    retraction INTEGER NOT NULL REFERENCES retractions ON DELETE CASCADE,
    PRIMARY KEY (item, retraction)
) STRICT, WITHOUT ROWID;
CREATE INDEX retraction_reach_by_retraction ON retraction_reach (retraction);

-- Every text that any session of a group has been given or has written, on any item, and the turn in which it first was.
CREATE TABLE holdings (
    item       INTEGER NOT NULL,
    group_id   INTEGER NOT NULL,
    part       TEXT NOT NULL,
    first_turn INTEGER NOT NULL,
    PRIMARY KEY (item, group_id, part)
) STRICT, WITHOUT ROWID;
CREATE INDEX holdings_by_part ON holdings (item, part);

-- A group that has been started may have been given anything in its item's ledger.
INSERT OR IGNORE INTO holdings
SELECT entry.value ->> '$[0][0]', group_id, entry.value ->> '$[0][1]', 0
FROM groups JOIN ledgers USING (item), json_each(iif(json_valid(ledger), ledger, '{}'), '$.entries') AS entry
WHERE generation > 0 AND entry.type = 'array';

-- The agents' comments that `forget` leaves out of an item. `comments` is null until a read has listed them.
CREATE TABLE fresh_starts (
    item     INTEGER PRIMARY KEY,
    comments TEXT,
    sent     TEXT NOT NULL,
    at       INTEGER NOT NULL
) STRICT;

-- What a group must do on disk before its next turn. `serial` rises each time that more is asked.
CREATE TABLE cleanings (
    group_id INTEGER PRIMARY KEY,
    scope    TEXT NOT NULL,
    serial   INTEGER NOT NULL,
    retry_at INTEGER
) STRICT;

-- Where text that was taken back from `origin` can still be read. `group_id` is set for what is in a group's worktree.
CREATE TABLE remnants (
    origin   INTEGER NOT NULL,
    item     INTEGER NOT NULL,
    group_id INTEGER,
    kind     TEXT NOT NULL,
    url      TEXT NOT NULL
) STRICT;
CREATE INDEX remnants_by_origin ON remnants (origin);
CREATE INDEX remnants_by_item ON remnants (item);
