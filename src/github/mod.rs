//! Everything that speaks to GitHub. Wire types stay in here.
