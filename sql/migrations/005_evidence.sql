-- How a snapshot was got, as a JSON object, and the parallel links that an uplink is hashed over.
-- Both are NULL where nobody knows, as in every earlier row.
ALTER TABLE np_snapshots ADD COLUMN evidence TEXT;
ALTER TABLE np_fabric_links ADD COLUMN members BIGINT;
