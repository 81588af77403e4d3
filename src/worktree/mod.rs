//! The source clone and the worktrees that agents work in.
