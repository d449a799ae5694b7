-- Both secrets are kept only as digests. A session counts only while its token does.
CREATE TABLE sessions (
    digest     TEXT PRIMARY KEY,
    token_id   TEXT NOT NULL,
    expires_at BIGINT NOT NULL
) WITHOUT ROWID;

-- A link with no token is one that a first start printed.
CREATE TABLE sign_in_links (
    digest     TEXT PRIMARY KEY,
    token_id   TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    used_at    BIGINT NOT NULL DEFAULT 0
) WITHOUT ROWID;
