"""`netplace probe` and `place --probe`, with real agents and TCP on an emulated network."""

import json
import signal
import subprocess

from tests.support.agents import script
from tests.support.program import NETPLACE, ProgramTest
from tools.fabric import PAYLOAD_SHARE, Fabric


class ProbeTest(ProgramTest):
    def raise_fabric(self, racks, **shape):
        fabric = Fabric(racks, nic=20, uplink=20, **shape).__enter__()
        self.addCleanup(fabric.__exit__)
        return fabric

    def on(self, fabric, *arguments, **more):
        return self.netplace_json(*arguments, *fabric.flags, prefix=fabric.control, **more)

    def found_racks(self):
        racks = {}
        topology = self.netplace("export", "--format", "topology").stdout
        for name, host in json.loads(topology)["hosts"].items():
            racks.setdefault(host["parent"], []).append(name)
        return sorted(map(sorted, racks.values()))

    def test_places_a_ring_rack_by_rack_and_without_the_slow_host(self):
        fabric = self.raise_fabric([4, 4, 4], slow=1)
        hosts = self.on(fabric, "place", "--probe", "--nodes", 11)["hosts"]
        self.assertEqual(self.found_racks(), sorted(map(sorted, fabric.racks())))
        self.assertEqual({fabric.links[host].mbit for host in hosts}, {20})
        racks = [fabric.links[host].parent for host in hosts]
        self.assertEqual(sum(a != b for a, b in zip(racks, racks[1:] + racks[:1])), 3)

    def test_measures_uplinks_and_names_a_dead_host(self):
        fabric = self.raise_fabric([4, 4, 4])
        dead = fabric.racks()[0][0]
        fabric.cut(dead)
        found = self.on(fabric, "probe")
        self.assertEqual([(f["host"], f["health"]) for f in found["faults"]],
                         [(dead, "unreachable")])
        self.assertEqual(sorted(link["ports"] for link in found["links"]), [3, 4, 4])
        for link in found["links"]:
            self.assertAlmostEqual(link["up_gbit"] / (0.02 * PAYLOAD_SHARE), 1, delta=0.15)

    def test_checks_the_racks_that_a_host_file_declares(self):
        fabric = self.raise_fabric([4, 4, 4])
        rack_of = {host: f"r{i}" for i, rack in enumerate(fabric.racks()) for host in rack}
        moved = fabric.racks()[0][0]
        rack_of[moved] = "r1"
        hosts = self.write("hosts", "".join(f"{h} rack={r}\n" for h, r in rack_of.items()))
        found = self.netplace_json("probe", *fabric.flags, "--hosts", hosts, prefix=fabric.control)
        self.assertIn("r2", [link["name"] for link in found["links"]])
        self.assertIn(f"{moved} measured outside it", " ".join(found["notes"]))

    def test_running_out_of_time_says_so_and_resumes(self):
        fabric = self.raise_fabric([3])
        early = self.on(fabric, "probe", "--max-time", "1ms")
        self.assertIn("3 NICs and 0 shared links are not measured", " ".join(early["notes"]))
        done = self.netplace("probe", "--resume", *fabric.flags, prefix=fabric.control)
        self.assertNotIn("afresh", done.stderr)
        self.assertIn("No shared link", done.stdout)
        again = self.netplace("probe", "--resume", *fabric.flags, prefix=fabric.control)
        self.assertIn("afresh", again.stderr)

    def test_an_interrupted_probe_stores_no_snapshot_and_keeps_its_samples(self):
        fabric = self.raise_fabric([2])
        command = [*fabric.control, NETPLACE, "probe", *fabric.flags, "--sustain", "10m"]
        with subprocess.Popen(command, env=self.env, stderr=subprocess.PIPE, text=True) as probe:
            for line in probe.stderr:
                if "sustaining" in line:
                    break
            probe.send_signal(signal.SIGINT)
            self.assertIn("--resume", probe.stderr.read())
        self.assertNotEqual(probe.returncode, 0)
        self.netplace("show", status=2)
        done = self.netplace("probe", "--resume", *fabric.flags, prefix=fabric.control)
        self.assertNotIn("afresh", done.stderr)

    def test_keeps_off_reserved_hosts_unless_told(self):
        fabric = self.raise_fabric([4])
        self.on(fabric, "probe")
        held = self.netplace_json("place", "--nodes", 2, "--reserve")["hosts"]
        for command in ["probe"], ["place", "--probe", "--nodes", 2]:
            refusal = self.netplace(*command, *fabric.flags, "--hosts", ",".join(held),
                                    prefix=fabric.control, status=1)
            self.assertIn("reservations hold these hosts", refusal.stderr)
        self.assertEqual(self.on(fabric, "probe", "--despite-reservations")["hosts"], 4)
        free = ",".join(host for host in fabric.hosts if host not in held)
        found = self.netplace_json("probe", *fabric.flags, "--hosts", free, prefix=fabric.control)
        self.assertEqual(found["hosts"], 2)

    def test_warns_of_burst_credits(self):
        fabric = self.raise_fabric([2])
        lines = "".join(f"{host} instance-type=c6i.xlarge\n" for host in fabric.racks()[0])
        found = self.netplace_json("probe", *fabric.flags, "--hosts", self.write("hosts", lines),
                                   prefix=fabric.control)
        self.assertIn("c6i.xlarge run on network burst credits", " ".join(found["notes"]))
        self.assertTrue(found["evidence"]["burst_credits"])

    def test_says_when_all_hosts_are_one_machine(self):
        shell = script(self, "shell", '#!/bin/sh\nshift\nexec sh -c "$*"')
        self.netplace("probe", "--hosts", "n[1-2]", "--rsh", shell, "--interface", "lo",
                      "--engine", "tcp", "--max-time", "1s")
        shown = self.netplace_json("show")
        self.assertIn("All hosts are one machine", " ".join(shown["notes"]))
        self.assertTrue(shown["evidence"]["one_machine"])

    def test_refuses_what_it_cannot_use(self):
        self.assertIn("--hosts", self.netplace("probe", status=2).stderr)
        refusal = self.netplace("place", "--nodes", 2, "--exhaustive", status=2)
        self.assertIn("--exhaustive needs --probe", refusal.stderr)
