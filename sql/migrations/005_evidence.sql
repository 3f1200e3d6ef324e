-- How a snapshot was got, as a JSON object, and the parallel links that an uplink is hashed over.
-- Both are NULL where nobody knows, as in every earlier row.
ALTER TABLE np_snapshots ADD COLUMN evidence TEXT;
ALTER TABLE np_fabric_links ADD COLUMN members BIGINT;

-- The queue holds checks and verifications too, and says how one failed.
ALTER TABLE np_probes ADD COLUMN operation TEXT NOT NULL DEFAULT 'probe';
ALTER TABLE np_probes ADD COLUMN code TEXT;
