-- Times are milliseconds since the Unix epoch. No column holds people's prose: an agent's own text is in
-- write_intents.payload until the write settles.

-- Small facts of the instance: its repository, first start, poll cursor, pause and usage limits.
CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE owner_leases (
    scope      TEXT PRIMARY KEY,
    generation INTEGER NOT NULL,
    owner      TEXT NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;

CREATE TABLE deliveries (
    id          TEXT PRIMARY KEY,
    event       TEXT NOT NULL,
    action      TEXT,
    received_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Items that must be read. `arrivals` counts the hints that no committed read began after.
CREATE TABLE hints (
    item       INTEGER PRIMARY KEY,
    arrivals   INTEGER NOT NULL,
    urgent     INTEGER NOT NULL,
    sender     TEXT,
    expected   TEXT NOT NULL DEFAULT '[]',
    trace      TEXT,
    arrived_at INTEGER NOT NULL,
    due_at     INTEGER NOT NULL,
    attempts   INTEGER NOT NULL DEFAULT 0,
    error      TEXT
) STRICT;

-- Every item that has been read, with its Agent Group.
CREATE TABLE work_items (
    item            INTEGER PRIMARY KEY,
    kind            TEXT NOT NULL,
    item_state      TEXT NOT NULL,
    generation      INTEGER NOT NULL,
    phase           TEXT NOT NULL,
    granted         INTEGER NOT NULL,
    stopped         INTEGER NOT NULL DEFAULT 0,
    paused          INTEGER NOT NULL DEFAULT 0,
    block           TEXT,
    brake           TEXT,
    failures        INTEGER NOT NULL,
    automatic_turns INTEGER NOT NULL,
    quiet_from      INTEGER NOT NULL,
    unassign_at     INTEGER,
    reset_at        INTEGER,
    note            TEXT,
    warnings        TEXT NOT NULL,
    changed_at      INTEGER NOT NULL,
    node            TEXT,
    url             TEXT,
    head            TEXT,
    read_at         INTEGER NOT NULL DEFAULT 0,
    -- The digest of the item's last batched check, and when it last had its turn in the background.
    pulse           TEXT,
    swept_at        INTEGER NOT NULL DEFAULT 0,
    -- For a pull request that `pr ensure` opened: its Issue and its branch.
    origin          INTEGER,
    branch          TEXT,
    -- The status comment, and the digest of what it should say.
    status_comment  TEXT,
    notice          TEXT
) STRICT;
CREATE INDEX work_items_by_phase ON work_items (phase, swept_at);
CREATE INDEX work_items_granted ON work_items (item) WHERE granted;
CREATE INDEX work_items_by_head ON work_items (head) WHERE head IS NOT NULL;
CREATE INDEX work_items_by_origin ON work_items (origin) WHERE origin IS NOT NULL;

-- Digests, standings and tombstones of an item's parts. `revision` rises with each change.
CREATE TABLE ledgers (
    item       INTEGER PRIMARY KEY REFERENCES work_items,
    revision   INTEGER NOT NULL,
    admission  TEXT,
    ledger     TEXT NOT NULL
) STRICT;

CREATE TABLE associations (
    issue INTEGER NOT NULL,
    pull  INTEGER NOT NULL REFERENCES work_items,
    PRIMARY KEY (issue, pull)
) STRICT, WITHOUT ROWID;
CREATE INDEX associations_by_pull ON associations (pull);

CREATE TABLE worktrees (
    item       INTEGER NOT NULL REFERENCES work_items,
    generation INTEGER NOT NULL,
    source     TEXT NOT NULL,
    path       TEXT NOT NULL,
    -- Why clean-up left it.
    kept       TEXT,
    PRIMARY KEY (item, generation)
) STRICT;

CREATE TABLE provider_sessions (
    id           INTEGER PRIMARY KEY AUTOINCREMENT,
    item         INTEGER NOT NULL REFERENCES work_items,
    generation   INTEGER NOT NULL,
    profile      TEXT NOT NULL,
    -- The digest of its profile and instructions.
    revision     TEXT NOT NULL,
    provider_id  TEXT,
    reusable     INTEGER NOT NULL,
    held         TEXT NOT NULL
) STRICT;
CREATE INDEX provider_sessions_by_item ON provider_sessions (item);
CREATE UNIQUE INDEX one_reusable_session ON provider_sessions (item) WHERE reusable;

CREATE TABLE turns (
    id               INTEGER PRIMARY KEY AUTOINCREMENT,
    item             INTEGER NOT NULL REFERENCES work_items,
    session          INTEGER NOT NULL REFERENCES provider_sessions,
    context_revision TEXT NOT NULL,
    first_event      INTEGER NOT NULL,
    last_event       INTEGER NOT NULL,
    -- The mention that started it, which carries its reactions.
    subject          TEXT,
    state            TEXT NOT NULL,
    fence            TEXT,
    input_tokens     INTEGER NOT NULL DEFAULT 0,
    output_tokens    INTEGER NOT NULL DEFAULT 0,
    started_at       INTEGER NOT NULL,
    ended_at         INTEGER
) STRICT;
CREATE UNIQUE INDEX one_live_turn ON turns (item) WHERE state = 'running';
CREATE INDEX turns_by_item ON turns (item, started_at);
CREATE INDEX turns_by_start ON turns (started_at);
CREATE INDEX turns_by_session ON turns (session);

-- `state` is pending, steered (sent into a turn), claimed (read by a turn), served or done (needed no turn).
CREATE TABLE events (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    item      INTEGER NOT NULL REFERENCES work_items,
    kind      TEXT NOT NULL,
    reference TEXT NOT NULL,
    part      TEXT,
    subject   TEXT,
    demand    TEXT,
    state     TEXT NOT NULL,
    reason    TEXT,
    turn      INTEGER,
    trace     TEXT,
    at        INTEGER NOT NULL
) STRICT;
CREATE INDEX events_by_item ON events (item, state);
CREATE INDEX events_pending ON events (item) WHERE state = 'pending';

CREATE TABLE write_intents (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    item        INTEGER NOT NULL,
    class       TEXT NOT NULL,
    verb        TEXT NOT NULL,
    -- The name in its marker.
    operation   TEXT,
    payload     TEXT,
    effects     TEXT NOT NULL,
    guards      TEXT NOT NULL,
    -- What makes two writes one.
    request_id  TEXT,
    fingerprint TEXT NOT NULL,
    -- The group and turn that asked; null for the operator's writes and Braid's own.
    author      INTEGER,
    turn        INTEGER REFERENCES turns,
    state       TEXT NOT NULL,
    receipt     TEXT NOT NULL,
    error       TEXT,
    trace       TEXT,
    attempts    INTEGER NOT NULL DEFAULT 0,
    unanswered  INTEGER NOT NULL DEFAULT 0,
    verified_at INTEGER,
    not_before  INTEGER NOT NULL DEFAULT 0,
    sent_at     INTEGER,
    -- When it last entered a state.
    changed_at  INTEGER NOT NULL
) STRICT;
CREATE INDEX write_intents_by_item ON write_intents (item, class);
CREATE INDEX write_intents_open ON write_intents (item, class) WHERE payload IS NOT NULL;
CREATE INDEX write_intents_by_turn ON write_intents (turn) WHERE turn IS NOT NULL;
CREATE INDEX write_intents_by_sending ON write_intents (sent_at) WHERE sent_at IS NOT NULL;
