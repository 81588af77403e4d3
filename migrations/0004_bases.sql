-- A pull request's base branch, so that an Issue can have one pull request for each. Null until it is next read.
ALTER TABLE items ADD COLUMN base TEXT;
