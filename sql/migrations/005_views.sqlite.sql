-- The views gain the new columns.

DROP VIEW snapshots;
CREATE VIEW snapshots AS
SELECT cluster, id AS snapshot, parent, created, kind, host_count, run_count,
    id = newest AS newest, id = coalesce(baseline, 0) AS baseline, notes, evidence
FROM np_snapshots JOIN np_clusters ON name = cluster;

DROP VIEW links;
CREATE VIEW links AS
SELECT s.cluster, s.id AS snapshot, r.name AS host,
    CASE WHEN r.name IS NOT NULL THEN l.link % f.rail_count END AS rail,
    l.switch, p.switch AS parent, l.up_gbit, l.down_gbit, l.latency_us, l.confidence, l.origin,
    l.measured_at, l.members
FROM np_snapshots s
JOIN np_fabric_shapes f ON f.fabric = s.fabric
JOIN np_fabric_links l ON l.fabric = s.fabric
LEFT JOIN np_fabric_links p ON p.fabric = s.fabric AND p.link = l.parent
LEFT JOIN np_roster_hosts r ON r.roster = s.roster AND r.host = l.link / f.rail_count;
