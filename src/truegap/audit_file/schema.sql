-- Format 1 of an audit file. A change here needs a new format, and a way to open the old one.
CREATE TABLE audit (
    metric TEXT NOT NULL,
    low REAL NOT NULL,
    high REAL NOT NULL,
    pass_fail INTEGER NOT NULL,
    lower_is_better INTEGER NOT NULL,
    versions TEXT NOT NULL,  -- JSON: old then new, or the only one
    shown TEXT NOT NULL,     -- JSON: the columns that a rater reads
    sources TEXT NOT NULL,   -- JSON: the name, format, rows, columns and sha256 of each
    sliced_by TEXT,
    budget INTEGER,
    seed INTEGER NOT NULL,
    created TEXT NOT NULL
);
CREATE TABLE strata (
    stratum INTEGER PRIMARY KEY,
    slice TEXT,
    name TEXT NOT NULL,
    verdicts TEXT NOT NULL   -- JSON: the grader's mean for each version, from 0 to 1
);
-- The cases that every audited version has a score for.
CREATE TABLE cases (
    case_id TEXT PRIMARY KEY,
    stratum INTEGER,         -- null if the answers are identical
    place INTEGER NOT NULL,  -- in its stratum's shuffled order, which rounds take from the top
    slice TEXT,
    cluster TEXT
) WITHOUT ROWID;
-- Every answer at the time of the draw. Of a case's repeats, one is picked.
CREATE TABLE answers (
    case_id TEXT NOT NULL,
    version TEXT NOT NULL,
    score REAL,
    fingerprint TEXT NOT NULL,
    length REAL,
    picked INTEGER NOT NULL
);
-- The picked answers that are drawn, or next in line.
CREATE TABLE items (
    item TEXT PRIMARY KEY,
    case_id TEXT NOT NULL,
    version TEXT NOT NULL,
    texts TEXT NOT NULL,     -- JSON: a text for each of audit.shown
    round INTEGER,           -- null until drawn
    turn INTEGER             -- the order in which raters see them
);
-- The last row is in force. Going back to an earlier text brings back its version.
CREATE TABLE rubrics (
    id INTEGER PRIMARY KEY,
    version INTEGER NOT NULL,
    text TEXT NOT NULL,
    created TEXT NOT NULL
);
CREATE TABLE labels (
    id INTEGER PRIMARY KEY,
    item TEXT NOT NULL REFERENCES items,
    rater TEXT NOT NULL,
    kind TEXT NOT NULL CHECK (kind IN ('label', 'settle')),
    status TEXT NOT NULL CHECK (status IN ('given', 'ambiguous', 'withdrawn')),
    value REAL CHECK ((value IS NOT NULL) = (status = 'given')),
    comment TEXT NOT NULL,
    rubric INTEGER NOT NULL,
    source TEXT NOT NULL,    -- "page", or the name of a sheet
    created TEXT NOT NULL
);
CREATE INDEX drawn ON items (turn) WHERE round IS NOT NULL;
CREATE TRIGGER labels_stay BEFORE DELETE ON labels
    BEGIN SELECT RAISE(ABORT, 'labels are only appended'); END;
CREATE TRIGGER labels_stand BEFORE UPDATE ON labels
    BEGIN SELECT RAISE(ABORT, 'labels are only appended'); END;
