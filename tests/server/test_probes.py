"""Probes as background work, with real agents that all run here and talk over loopback."""

import os

from tests.support.postgres import query
from tests.support.program import ProgramTest
from tests.support.server import Server, wait_for
from tests.support.topologies import racks

LAB = "/v1/clusters/lab"
PROBES = f"{LAB}/probes"

# Stands in for ssh. It notes each host, and waits for as long as the file "hold" is there.
SHELL = """#!/bin/sh
echo "$1" >> reached
while [ -e hold ]; do sleep 0.05; done
exec sh -c "$2"
"""


class Probes(ProgramTest):
    def setUp(self):
        super().setUp()
        os.chmod(self.write("shell", SHELL), 0o755)
        self.reached = self.folder / "reached"

    def serve(self, hosts="n[1-3]"):
        return Server(self, "--inventory", f"lab={hosts}", "--rsh", "./shell", "--interface", "lo",
                      "--engine", "tcp", "--connect-timeout", "100s")

    def start_held(self, server):
        self.write("hold", "")
        probe = server.call("POST", PROBES, {"hosts": "n[1-2]", "max_time": "1s"}, status=202)
        wait_for(self.reached.exists, "the probe to start")
        return f"{PROBES}/{probe['id']}"

    def finish(self, server, path):
        (self.folder / "hold").unlink()
        wait_for(lambda: server.call("GET", path)["state"] not in ("queued", "running"), "its end")
        probe = server.call("GET", path)
        self.assertEqual(probe["state"], "done", probe)
        self.assertEqual(server.call("GET", "/v1/clusters/lab")["snapshot"],
                         probe["result"]["snapshot"])
        return probe

    def test_a_request_chooses_neither_hosts_nor_commands(self):
        server = self.serve()
        server.call("POST", "/v1/clusters/other/probes", status=403)
        server.call("POST", "/v1/clusters/lab/snapshots?unit=us&metric=latency",
                    "host,n1,n9\nn1,,7\nn9,8,\n", status=201)
        for hosts in ("n9", ["n1", "n4"], "shell"):
            server.call("POST", PROBES, {"hosts": hosts}, status=403)
        for body in ({"rsh": "true"}, {"launcher": "srun"}, {"HOSTS": "n9"}, {"agent": "shell"},
                     {"engine": "exec", "engine_command": "true"}):
            server.call("POST", PROBES, body, status=400)
        self.assertEqual(server.call("GET", PROBES)["items"], [])
        self.assertFalse(self.reached.exists())

    def test_an_acceptance_is_kept(self):
        server = self.serve("n1")
        self.write("hold", "")
        queued = server.call("POST", f"{LAB}/acceptances", {"nic_rate": "1Gbit/s"}, status=202)
        result = self.finish(server, f"{PROBES}/{queued['id']}")["result"]
        self.assertEqual(server.call("GET", f"{LAB}/acceptances/{result['id']}"), result)
        [listed] = server.call("GET", f"{LAB}/acceptances")["items"]
        self.assertEqual((listed["verdict"], listed["summary"]), ("unknown", result["summary"]))

    def test_a_cancelled_probe_stores_nothing_and_makes_way(self):
        server = self.serve()
        path = self.start_held(server)
        server.call("POST", PROBES, status=409)
        self.assertEqual(server.call("DELETE", path)["state"], "cancelled")
        second = server.call("POST", PROBES, {"max_time": "1s"}, status=202)
        wait_for(lambda: "n3" in self.reached.read_text(), "the second probe")
        result = self.finish(server, f"{PROBES}/{second['id']}")["result"]
        self.assertEqual((result["hosts"], result["snapshot"]), (3, 1))

    def test_another_server_takes_over_from_one_that_stops_or_dies(self):
        first = self.serve()
        path = self.start_held(first)
        first.stop()
        second = self.serve()
        wait_for(lambda: second.call("GET", path)["attempt"] == 2, "the second attempt")
        second.kill()
        query(self.env["NETPLACE_DB"], "UPDATE np_probes SET heartbeat = heartbeat - 60")
        probe = self.finish(self.serve(), path)
        self.assertEqual((probe["attempt"], probe["result"]["hosts"]), (3, 2))

    def serve_two_racks(self, inventory="n[1-4]"):
        server = self.serve(inventory)
        hosts = {f"n{n}": {"parent": f"rack{n // 3}", "mbit": 10} for n in range(1, 6)}
        switches = {f"rack{n}": {"parent": "core", "mbit": 5} for n in range(2)}
        server.call("POST", f"{LAB}/snapshots", {"hosts": hosts, "switches": switches}, status=201)
        return server

    def ports(self):
        """Each host's switch, and whether its rate is still the uploaded one."""
        return {host: (parent, origin == "declared") for host, parent, origin in query(
            self.env["NETPLACE_DB"], "SELECT host, links.parent, origin FROM links JOIN snapshots "
            "USING (snapshot) WHERE newest AND host IS NOT NULL")}

    def reserve(self, server, hosts):
        server.call("POST", f"{LAB}/placements", {"nodes": 1, "hosts": hosts, "reserve": True})

    def test_a_probe_keeps_off_a_jobs_links_and_keeps_the_other_hosts(self):
        server = self.serve_two_racks()
        self.reserve(server, "n5")
        self.write("hold", "")
        probe = server.call("POST", PROBES, {"max_time": "2s"}, status=202)
        result = self.finish(server, f"{PROBES}/{probe['id']}")["result"]
        self.assertEqual(sorted(self.reached.read_text().split()), ["n1", "n2"])
        self.assertIn("Not probed, and kept as they were: n[3-5].", result["notes"])
        self.assertEqual(self.ports(), {"n1": ("rack0", False), "n2": ("rack0", False),
                                        **dict.fromkeys(("n3", "n4", "n5"), ("rack1", True))})

    def test_a_host_outside_the_inventory_stays_beside_its_neighbours(self):
        server = self.serve_two_racks()
        for _ in range(2):
            self.write("hold", "")
            probe = server.call("POST", PROBES, {"max_time": "2s"}, status=202)
            self.finish(server, f"{PROBES}/{probe['id']}")
        ports = self.ports()
        self.assertEqual(ports["n5"], (ports["n4"][0], True))
        self.assertTrue(ports["n4"][0])
        newest, older, _ = server.call("GET", f"{LAB}/snapshots")["items"]
        self.assertEqual(newest["run_count"], older["run_count"])

    def test_a_probe_gives_way_to_a_new_reservation(self):
        server = self.serve_two_racks()
        path = self.start_held(server)
        self.reserve(server, "n2")
        wait_for(lambda: server.call("GET", path)["state"] == "failed", "its end")
        (self.folder / "hold").unlink()
        self.assertIn("reservations hold", server.call("GET", path)["error"])
        self.assertEqual(server.call("GET", LAB)["snapshot"], 1)

    def test_the_command_line_follows_a_servers_probe(self):
        probe = ("probe", "--server", self.serve().url, "--cluster", "lab", "--max-time", "1s")
        self.assertEqual(self.netplace_json(*probe)["hosts"], 3)
        self.assertIn("--rsh", self.netplace(*probe, "--rsh", "true", status=2).stderr)

    def test_a_probe_of_some_hosts_keeps_the_others_through_every_interface(self):
        server = self.serve()
        here = "--rsh=./shell", "--interface=lo", "--engine=tcp"
        some = "--cluster=lab", "--max-time=1ms", "--hosts=n1,N2"
        self.netplace("import", self.write("wiring.json", racks({"rack": ["n1", "n2", "n3"]})),
                      "--cluster=lab")
        for command in (("probe", *here), ("probe", "--server", server.url),
                        ("place", "--probe", "--nodes=2", *here)):
            self.netplace(*command, *some)
            self.assertEqual(server.call("GET", "/v1/clusters/lab")["host_count"], 3, command)
        self.netplace("probe", *here, *some, "--replace")
        self.assertEqual(server.call("GET", "/v1/clusters/lab")["host_count"], 2)

    def test_a_placement_that_probes_first_holds_its_hosts_and_skips_a_drained_one(self):
        job = ("place", "--probe", "--rsh=./shell", "--interface=lo", "--engine=tcp", "--nodes=2",
               "--max-time=1ms", "--hosts=n[1-3]")
        self.netplace(*job)
        self.netplace("host", "drain", "n1")
        held = self.netplace_json(*job, "--reserve", "--idempotency-key=k")
        self.assertEqual((held["state"], sorted(held["hosts"])), ("held", ["n2", "n3"]))
        self.assertEqual(self.netplace_json(*job, "--reserve", "--idempotency-key=k"), held)
