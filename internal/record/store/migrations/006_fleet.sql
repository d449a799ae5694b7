-- Where the other servers reach each server. A row outlives its owner until another server notices.
CREATE TABLE peers (
    owner TEXT PRIMARY KEY,
    url   TEXT NOT NULL
) WITHOUT ROWID;

-- The public half of the one key that signs this store's heads.
CREATE TABLE audit_key (
    id     BIGINT PRIMARY KEY CHECK (id = 1),
    public TEXT NOT NULL
) WITHOUT ROWID;
