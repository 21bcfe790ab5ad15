-- An audit file of format 1, on made-up results. Never edit it: every release must open it whole.
PRAGMA application_id = 1413955920;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE answers (
    case_id TEXT NOT NULL,
    version TEXT NOT NULL,
    score REAL,
    fingerprint TEXT NOT NULL,
    length REAL,
    picked INTEGER NOT NULL
);
INSERT INTO "answers" VALUES('a','v1',1.0,'f5f24e35a467548e',1.0,1);
INSERT INTO "answers" VALUES('a','v2',0.0,'1c6f8a7f5db4b179',3.0,1);
INSERT INTO "answers" VALUES('b','v1',0.0,'9e2971d6e40e12d8',1.0,1);
INSERT INTO "answers" VALUES('b','v2',1.0,'fb0366e5df0f8126',1.0,1);
INSERT INTO "answers" VALUES('c','v1',1.0,'df9ad0d64256c72b',1.0,1);
INSERT INTO "answers" VALUES('c','v2',1.0,'df9ad0d64256c72b',1.0,1);
INSERT INTO "answers" VALUES('d','v1',1.0,'da8b4208a940982b',1.0,1);
INSERT INTO "answers" VALUES('d','v2',1.0,'cc00ab4742129306',2.0,1);
INSERT INTO "answers" VALUES('e','v1',1.0,'9a4f8fbda6580e5d',2.0,1);
INSERT INTO "answers" VALUES('e','v2',1.0,'a092037139763859',4.0,1);
INSERT INTO "answers" VALUES('f','v1',1.0,'95136b766ded7a32',2.0,1);
INSERT INTO "answers" VALUES('f','v2',1.0,'8a41f23b2efffbe7',3.0,1);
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
INSERT INTO "audit" VALUES('score',0.0,1.0,1,0,'["v1", "v2"]','["question", "answer", "sql"]','[{"name": "results.csv", "format": "CSV", "rows": 12, "columns": {"case": "case", "version": "version", "score": "score"}, "sha256": "ea1b53fea7aeaaae828b7c20b5723670051b6812a0e4d9f0a9a0005bcc625f15"}]','task',10,0,'2026-12-31T11:02:21Z');
CREATE TABLE cases (
    case_id TEXT PRIMARY KEY,
    stratum INTEGER,         -- null if the answers are identical
    place INTEGER NOT NULL,  -- in its stratum's shuffled order, which rounds take from the top
    slice TEXT,
    cluster TEXT
) WITHOUT ROWID;
INSERT INTO "cases" VALUES('a',1,0,'sums',NULL);
INSERT INTO "cases" VALUES('b',2,0,'sums',NULL);
INSERT INTO "cases" VALUES('c',NULL,0,'sums',NULL);
INSERT INTO "cases" VALUES('d',0,0,'sums',NULL);
INSERT INTO "cases" VALUES('e',0,2,'sums',NULL);
INSERT INTO "cases" VALUES('f',0,1,'sums',NULL);
CREATE TABLE items (
    item TEXT PRIMARY KEY,
    case_id TEXT NOT NULL,
    version TEXT NOT NULL,
    texts TEXT NOT NULL,     -- JSON: a text for each of audit.shown
    round INTEGER,           -- null until drawn
    turn INTEGER             -- the order in which raters see them
);
INSERT INTO "items" VALUES('tthrcrsqtddf','a','v1','["What is 1+1?", "2", "SELECT 1+1"]',1,0);
INSERT INTO "items" VALUES('kdknhrtnsvqm','a','v2','["What is 1+1?", "two", "SELECT 1+1"]',1,3);
INSERT INTO "items" VALUES('qhtgpjndvcfb','b','v1','["What is 2+2?", "5", "SELECT 2+2"]',1,5);
INSERT INTO "items" VALUES('rjgbcnmrgmqj','b','v2','["What is 2+2?", "4", "SELECT 2+2"]',1,4);
INSERT INTO "items" VALUES('frgkdgdkvqvt','d','v1','["What is 4+4?", "8", "SELECT 4+4"]',1,2);
INSERT INTO "items" VALUES('jjmbtptkhpfr','d','v2','["What is 4+4?", "88", "SELECT 4+4"]',1,1);
INSERT INTO "items" VALUES('vdhbhvjnmpqj','e','v1','["What is 5+5?", "10", "SELECT 5+5"]',NULL,NULL);
INSERT INTO "items" VALUES('vvqkhnfsjqhk','e','v2','["What is 5+5?", "10.0", "SELECT 5+5"]',NULL,NULL);
INSERT INTO "items" VALUES('tjcjrtdmgsjv','f','v1','["What is 6+6?", "12", "SELECT 6+6"]',2,6);
INSERT INTO "items" VALUES('hmfkpjnqddqn','f','v2','["What is 6+6?", "12!", "SELECT 6+6"]',2,7);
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
INSERT INTO "labels" VALUES(1,'tthrcrsqtddf','rater1','label','given',0.0,'',1,'page','2026-12-31T11:02:21Z');
INSERT INTO "labels" VALUES(2,'tthrcrsqtddf','rater1','label','given',1.0,'',2,'page','2026-12-31T11:02:22Z');
INSERT INTO "labels" VALUES(3,'jjmbtptkhpfr','rater1','label','given',0.0,'',2,'page','2026-12-31T11:02:22Z');
INSERT INTO "labels" VALUES(4,'frgkdgdkvqvt','rater1','label','given',1.0,'',2,'page','2026-12-31T11:02:22Z');
INSERT INTO "labels" VALUES(5,'kdknhrtnsvqm','rater1','label','given',1.0,'',2,'page','2026-12-31T11:02:22Z');
INSERT INTO "labels" VALUES(6,'rjgbcnmrgmqj','rater1','label','given',1.0,'',2,'page','2026-12-31T11:02:22Z');
INSERT INTO "labels" VALUES(7,'qhtgpjndvcfb','rater1','label','given',0.0,'',2,'page','2026-12-31T11:02:22Z');
INSERT INTO "labels" VALUES(8,'kdknhrtnsvqm','rater2','label','given',0.0,'Not a numéral',2,'sheet.csv (0a1b2c3d)','2026-12-31T11:02:22Z');
INSERT INTO "labels" VALUES(9,'kdknhrtnsvqm','rater2','settle','given',1.0,'',2,'page','2026-12-31T11:02:22Z');
INSERT INTO "labels" VALUES(10,'rjgbcnmrgmqj','rater2','label','ambiguous',NULL,'',2,'page','2026-12-31T11:02:22Z');
INSERT INTO "labels" VALUES(11,'rjgbcnmrgmqj','rater2','label','withdrawn',NULL,'',2,'page','2026-12-31T11:02:22Z');
CREATE TABLE rubrics (
    id INTEGER PRIMARY KEY,
    version INTEGER NOT NULL,
    text TEXT NOT NULL,
    created TEXT NOT NULL
);
INSERT INTO "rubrics" VALUES(1,1,'Is it right?','2026-12-31T11:02:21Z');
INSERT INTO "rubrics" VALUES(2,2,'Is it right? Words count.','2026-12-31T11:02:21Z');
CREATE TABLE strata (
    stratum INTEGER PRIMARY KEY,
    slice TEXT,
    name TEXT NOT NULL,
    verdicts TEXT NOT NULL   -- JSON: the grader's mean for each version, from 0 to 1
);
INSERT INTO "strata" VALUES(0,'sums','passed both','[1.0, 1.0]');
INSERT INTO "strata" VALUES(1,'sums','passed only v1','[1.0, 0.0]');
INSERT INTO "strata" VALUES(2,'sums','passed only v2','[0.0, 1.0]');
CREATE INDEX drawn ON items (turn) WHERE round IS NOT NULL;
CREATE TRIGGER labels_stay BEFORE DELETE ON labels
    BEGIN SELECT RAISE(ABORT, 'labels are only appended'); END;
CREATE TRIGGER labels_stand BEFORE UPDATE ON labels
    BEGIN SELECT RAISE(ABORT, 'labels are only appended'); END;
COMMIT;
