-- The part of `input_tokens` that came from the provider's cache.
ALTER TABLE turns ADD COLUMN cached_tokens INTEGER NOT NULL DEFAULT 0;
ALTER TABLE turns ADD COLUMN model TEXT;
ALTER TABLE turns ADD COLUMN dollars REAL;
ALTER TABLE turns ADD COLUMN commands INTEGER NOT NULL DEFAULT 0;
-- Its log may have held text that was taken back, and is gone.
ALTER TABLE turns ADD COLUMN log_dropped INTEGER NOT NULL DEFAULT 0;

-- For a program that reports a running total: the last one.
ALTER TABLE provider_sessions ADD COLUMN reported_dollars REAL NOT NULL DEFAULT 0;

-- The tokens that count towards `limits.tokens_per_item`. They outlast the turns that spent them.
ALTER TABLE items ADD COLUMN tokens INTEGER NOT NULL DEFAULT 0;
UPDATE items SET tokens = (
    SELECT coalesce(sum(input_tokens + output_tokens), 0) FROM turns JOIN groups USING (group_id)
    WHERE groups.item = items.item
);

-- What an item's status comment says of its progress, in Braid's own words.
CREATE TABLE progress (
    item  INTEGER PRIMARY KEY,
    topic TEXT NOT NULL,
    text  TEXT NOT NULL,
    at    INTEGER NOT NULL
) STRICT;
CREATE INDEX progress_passing ON progress (item) WHERE topic != 'rest';

-- The past hour's changes to `progress` that nobody asked for.
CREATE TABLE progress_edits (at INTEGER NOT NULL) STRICT;

CREATE INDEX events_idle_mentions ON events (at) WHERE reason NOTNULL AND reference GLOB 'mention in *';
