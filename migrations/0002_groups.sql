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
