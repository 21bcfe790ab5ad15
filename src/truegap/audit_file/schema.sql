-- Format 3 of an audit file. A change here needs a new format, and a migration in store.py.
CREATE TABLE audit (
    id TEXT NOT NULL,        -- tells this file from another
    pairs INTEGER NOT NULL,  -- whether an item is two answers, and its label a preference
    carried INTEGER NOT NULL,  -- the last label that was given before the latest draw
    created TEXT NOT NULL
);
-- One comparison each. Labels are on the scale of the first.
CREATE TABLE draws (
    draw INTEGER PRIMARY KEY,
    graders TEXT NOT NULL,   -- JSON: the metrics that were drawn for; answers has the last one's
    low REAL NOT NULL,
    high REAL NOT NULL,
    pass_fail INTEGER NOT NULL,
    lower_is_better INTEGER NOT NULL,
    versions TEXT NOT NULL,  -- JSON: old then new, or the only one
    shown TEXT NOT NULL,     -- JSON: the columns that a rater reads
    sources TEXT NOT NULL,   -- JSON: the name, format, rows, columns and sha256 of each
    reading TEXT NOT NULL,   -- JSON: the flags that they were read with
    sliced_by TEXT,
    budget INTEGER,
    seed INTEGER NOT NULL,
    created TEXT NOT NULL,
    signals TEXT NOT NULL DEFAULT '[]'  -- JSON: the columns of a panel's further graders
);
CREATE TABLE strata (
    draw INTEGER NOT NULL,
    stratum INTEGER NOT NULL,
    slice TEXT,
    name TEXT NOT NULL,
    verdicts TEXT NOT NULL,  -- JSON: the grader's or panel's mean for each version, from 0 to 1
    variance REAL,           -- with a panel, that of the labels, by which they are allocated
    PRIMARY KEY (draw, stratum)
) WITHOUT ROWID;
-- The cases that every version of a draw has a score for.
CREATE TABLE cases (
    draw INTEGER NOT NULL,
    case_id TEXT NOT NULL,
    stratum INTEGER,         -- null if the answers are identical
    place INTEGER NOT NULL,  -- in its stratum's random order, which rounds take from the top
    slice TEXT,
    cluster TEXT,
    PRIMARY KEY (draw, case_id)
) WITHOUT ROWID;
-- Every answer at the time of a draw. Of a case's repeats, one is picked.
CREATE TABLE answers (
    draw INTEGER NOT NULL,
    case_id TEXT NOT NULL,
    version TEXT NOT NULL,
    score REAL,
    fingerprint TEXT NOT NULL,
    length REAL,
    picked INTEGER NOT NULL
);
-- What a rater reads, whichever version gave it.
CREATE TABLE items (
    item TEXT PRIMARY KEY,
    content TEXT NOT NULL,   -- a hash of all that its label depends on
    texts TEXT NOT NULL      -- JSON: a text for each column that is shown
);
-- The item of each picked answer that is drawn, or next in line.
CREATE TABLE picks (
    draw INTEGER NOT NULL,
    case_id TEXT NOT NULL,
    version TEXT NOT NULL,
    item TEXT NOT NULL REFERENCES items,
    swapped INTEGER NOT NULL DEFAULT 0,  -- of a pair: whether the new answer is shown first
    round INTEGER,           -- null until drawn
    turn INTEGER,            -- the order in which raters see those of this draw
    PRIMARY KEY (draw, case_id, version)
) WITHOUT ROWID;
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
    created TEXT NOT NULL,
    request TEXT             -- the sender's name for this save, which is stored only once
);
-- Comments that no label has followed yet.
CREATE TABLE drafts (
    item TEXT NOT NULL REFERENCES items,
    rater TEXT NOT NULL,
    kind TEXT NOT NULL,
    comment TEXT NOT NULL,
    PRIMARY KEY (item, rater, kind)
) WITHOUT ROWID;
-- Each drawn item, and a summary of its labels under the rubric in force. This is a cache of
-- the other tables, so that saving a label need not read them.
CREATE TABLE tallies (
    item TEXT PRIMARY KEY REFERENCES items,
    draw INTEGER NOT NULL,   -- the last that drew it, and its turn there
    turn INTEGER NOT NULL,
    since INTEGER,           -- the earliest of its labels; null if it has none
    mean REAL,
    disputed INTEGER NOT NULL DEFAULT 0,
    settlement INTEGER       -- the latest
) WITHOUT ROWID;
-- Each rater's latest label for each item under each rubric.
CREATE VIEW standing AS SELECT * FROM labels AS this WHERE status != 'withdrawn' AND id = (
    SELECT max(id) FROM labels
    WHERE (item, rubric, kind, rater) = (this.item, this.rubric, this.kind, this.rater)
);
CREATE INDEX answers_by_draw ON answers (draw);
CREATE INDEX items_by_content ON items (content);
CREATE INDEX picks_by_item ON picks (item, round) WHERE round IS NOT NULL;
CREATE INDEX labels_by_item ON labels (item, rubric, kind, rater);
CREATE INDEX labels_by_rater ON labels (rater, kind, rubric);
CREATE UNIQUE INDEX labels_by_request ON labels (request) WHERE request IS NOT NULL;
CREATE INDEX tallies_by_age ON tallies (since);
CREATE INDEX tallies_in_dispute ON tallies (settlement) WHERE disputed;
CREATE TRIGGER labels_stay BEFORE DELETE ON labels
    BEGIN SELECT RAISE(ABORT, 'labels are only appended'); END;
CREATE TRIGGER labels_stand BEFORE UPDATE ON labels
    BEGIN SELECT RAISE(ABORT, 'labels are only appended'); END;
