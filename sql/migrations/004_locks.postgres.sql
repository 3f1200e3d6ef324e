-- Who holds each advisory lock. A row outlives the session, so its holder can take the lock back.
CREATE TABLE np_locks (
    cluster TEXT PRIMARY KEY,
    holder TEXT NOT NULL,
    token TEXT NOT NULL,
    server_started TIMESTAMPTZ NOT NULL
);
