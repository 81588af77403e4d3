-- The profile that serves in place of the group's own, because of a usage limit.
ALTER TABLE groups ADD COLUMN fallback TEXT;

-- The Issue that an `issue create` made, and for the writes that add its labels and blockers, that `issue create`.
ALTER TABLE write_intents ADD COLUMN created INTEGER;
ALTER TABLE write_intents ADD COLUMN follows INTEGER;
CREATE INDEX write_intents_by_created ON write_intents (created) WHERE created IS NOT NULL;
CREATE INDEX write_intents_by_follows ON write_intents (follows) WHERE follows IS NOT NULL;

-- The head that a pull request's reviewer last reviewed, and the state of its review loop.
ALTER TABLE items ADD COLUMN reviewed_head TEXT;
ALTER TABLE items ADD COLUMN rounds TEXT;

-- The Issues whose descriptions an item's Context has as its parents'.
CREATE TABLE parents (
    parent INTEGER NOT NULL,
    item   INTEGER NOT NULL,
    PRIMARY KEY (parent, item)
) STRICT, WITHOUT ROWID;
CREATE INDEX parents_by_item ON parents (item);

CREATE TABLE plans (
    parent INTEGER PRIMARY KEY,
    held   INTEGER NOT NULL
) STRICT;

CREATE TABLE plan_steps (
    item   INTEGER PRIMARY KEY,
    parent INTEGER NOT NULL REFERENCES plans ON DELETE CASCADE,
    step   TEXT NOT NULL
) STRICT;
CREATE INDEX plan_steps_by_parent ON plan_steps (parent);

-- What the steps wait for, so that news of a blocker finds them.
CREATE TABLE plan_blockers (
    blocker INTEGER NOT NULL,
    item    INTEGER NOT NULL REFERENCES plan_steps ON DELETE CASCADE,
    PRIMARY KEY (blocker, item)
) STRICT, WITHOUT ROWID;
CREATE INDEX plan_blockers_by_item ON plan_blockers (item);

-- The groups that are stopped only because their plan is held.
CREATE TABLE plan_stops (
    parent   INTEGER NOT NULL REFERENCES plans ON DELETE CASCADE,
    group_id INTEGER NOT NULL,
    PRIMARY KEY (parent, group_id)
) STRICT, WITHOUT ROWID;
