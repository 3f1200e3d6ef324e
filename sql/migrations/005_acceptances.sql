-- What netplace accept found. The snapshot may have been thinned out since.
CREATE TABLE np_acceptances (
    id @KEY@,
    cluster TEXT NOT NULL,
    snapshot BIGINT NOT NULL,
    created BIGINT NOT NULL,
    verdict TEXT NOT NULL, -- pass, fail or unknown
    summary TEXT NOT NULL,
    returned TEXT NOT NULL, -- JSON: the identity of each host to hand back, by its name
    result TEXT NOT NULL -- JSON
);
CREATE INDEX np_acceptances_cluster ON np_acceptances (cluster, id);
