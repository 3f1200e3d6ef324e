-- What users query. docs/operations.md describes these views; their columns are only ever added to.

CREATE VIEW snapshots AS
SELECT cluster, id AS snapshot, parent, created, kind, host_count, run_count,
    id = newest AS newest, id = coalesce(baseline, 0) AS baseline, notes
FROM np_snapshots JOIN np_clusters ON name = cluster;

CREATE VIEW runs AS
SELECT cluster, id AS run, kind, engine, transport, started, facts FROM np_runs;

CREATE VIEW snapshot_runs AS SELECT snapshot, run FROM np_snapshot_runs;

CREATE VIEW hosts AS
SELECT s.cluster, s.id AS snapshot, r.name AS host, r.host AS ordinal, r.identity,
    coalesce(i.health, 'healthy') AS health, i.health_reason, coalesce(i.busy, 0) = 1 AS busy,
    (SELECT body FROM np_documents WHERE id = i.details) AS details,
    coalesce(substr(f.body, 1, length(f.body) - 1) || ',' || substr(l.body, 2), f.body, l.body)
        AS facts
FROM np_snapshots s
JOIN np_roster_hosts r ON r.roster = s.roster
LEFT JOIN np_inventory_hosts i ON i.inventory = s.inventory AND i.host = r.host
LEFT JOIN np_documents f ON f.id = i.facts
LEFT JOIN np_documents l ON l.id = i.long_facts;

CREATE VIEW links AS
SELECT s.cluster, s.id AS snapshot, r.name AS host,
    CASE WHEN r.name IS NOT NULL THEN l.link % f.rail_count END AS rail,
    l.switch, p.switch AS parent, l.up_gbit, l.down_gbit, l.latency_us, l.confidence, l.origin,
    l.measured_at
FROM np_snapshots s
JOIN np_fabric_shapes f ON f.fabric = s.fabric
JOIN np_fabric_links l ON l.fabric = s.fabric
LEFT JOIN np_fabric_links p ON p.fabric = s.fabric AND p.link = l.parent
LEFT JOIN np_roster_hosts r ON r.roster = s.roster AND r.host = l.link / f.rail_count;

CREATE VIEW samples AS
SELECT r.cluster, r.id AS run, r.started, r.engine, r.transport, f.name AS from_host,
    (SELECT name FROM np_roster_hosts WHERE roster = r.roster AND host = s.receiver) AS to_host,
    m.metric, s.value,
    CASE m.metric WHEN 'bandwidth' THEN 'Gbit/s' WHEN 'retransmits' THEN 'share' ELSE 'us' END
        AS unit,
    m.loaded = 1 AS loaded, s.spread, s.round, m.from_rail, m.to_rail, m.message_bytes, m.streams,
    m.gpus, (s.flags & 1) <> 0 AS unreachable, (s.flags & 2) <> 0 AS failed,
    (s.flags & 4) <> 0 AS cpu_bound, (s.flags & 8) <> 0 AS unsteady
FROM np_runs r
JOIN np_series m ON m.run = r.id
JOIN np_roster_hosts f ON f.roster = r.roster
JOIN np_samples s ON s.run = r.id AND s.series = m.series AND s.sender = f.host;

CREATE VIEW newest_samples AS
SELECT c.newest AS snapshot, s.*
FROM np_clusters c
JOIN np_snapshot_runs l ON l.snapshot = c.newest
JOIN samples s ON s.run = l.run;

CREATE VIEW group_samples AS
SELECT r.cluster, g.run, g.ordinal AS sample, m.rank, h.name AS host, g.collective, g.gpus,
    g.message_bytes, g.bus_gbit, g.failure
FROM np_runs r
JOIN np_group_samples g ON g.run = r.id
JOIN np_group_members m ON m.run = g.run AND m.ordinal = g.ordinal
JOIN np_roster_hosts h ON h.roster = r.roster AND h.host = m.host;

CREATE VIEW readings AS
SELECT r.cluster, g.run, h.name AS host, g.device, g.name, g.value, g.read_at
FROM np_runs r
JOIN np_readings g ON g.run = r.id
JOIN np_roster_hosts h ON h.roster = r.roster AND h.host = g.host;
