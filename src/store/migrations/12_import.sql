-- What an import has brought, so that the next can tell what is new from what was changed or deleted here.
CREATE TABLE import_marks (
    item BLOB PRIMARY KEY,                 -- a digest of its name, since it outlives an erased person
    mark TEXT NOT NULL                     -- a digest of what came
) STRICT, WITHOUT ROWID;
