-- The name of the runner that has the worktree, or NULL on Braid's own machine.
ALTER TABLE worktrees ADD COLUMN runner TEXT;
-- Whether it has ever been made. One that has, and is missing, was lost.
ALTER TABLE worktrees ADD COLUMN was_made INTEGER NOT NULL DEFAULT 0;
-- Where a session ran, if on another machine. Its history outlives the worktree's row.
ALTER TABLE provider_sessions ADD COLUMN remote TEXT;
