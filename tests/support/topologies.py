"""Small declared fabrics, for `netplace import`."""


def racks(members, pods=None, uplink=100):
    """`members` gives each rack's hosts, and `pods` each rack's pod. NICs carry 100 Gbit/s."""
    pods = pods or {}
    switches = {pod: {"parent": "core", "mbit": uplink * 1000} for pod in pods.values()}
    switches |= {rack: {"parent": pods.get(rack, "core"), "mbit": uplink * 1000}
                 for rack in members}
    hosts = {host: {"parent": rack, "mbit": 100_000} for rack in members for host in members[rack]}
    return {"hosts": dict(sorted(hosts.items())), "switches": switches}


def numbered(rack_count, hosts_each, **more):
    """Even racks of hosts named r0h0, r0h1, ..."""
    return racks({f"rack{rack}": [f"r{rack}h{host}" for host in range(hosts_each)]
                  for rack in range(rack_count)}, **more)


def dealt(hosts, count):
    """Members for `racks`, dealt in turn, so that the order of names is a bad one."""
    return {f"rack{rack}": hosts[rack::count] for rack in range(count)}


def store(test, topology, **changes):
    """Imports it. Each keyword is a host, with fields to set, such as {"health": "slow"}."""
    test.netplace("import", test.write("topology.json", topology), "--cluster", "default")
    if changes:
        snapshot = test.netplace_json("export")
        for host in snapshot["hosts"]:
            host.update(changes.get(host["name"], {}))
        test.netplace("import", test.write("snapshot.json", snapshot), "--cluster", "default")
