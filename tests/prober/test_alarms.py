"""Alarms that must not be lost, on one switch on paper."""

import http.server
import json
import sys
import threading

from tests.support import topologies
from tests.support.postgres import query
from tests.support.program import ProgramTest

HOSTS = [f"n{number}" for number in range(6)]

# The file "state" has each host's Gbit/s and microseconds. A host of no rate answers nothing.
ONE_SWITCH = """
import collections, json, sys
hosts = json.loads(input())["hosts"]
state = json.load(open("state"))
gbit, us = zip(*(state[host] for host in hosts))
print('{"transport": "rdma"}', flush=True)
for asked in map(json.loads, sys.stdin):
    flows = [(row[0], row[2]) for row in asked["flows"]]
    out, into = (collections.Counter(flow[end] for flow in flows) for end in (0, 1))
    print(json.dumps({
        "gbit": [min(gbit[a] / out[a], gbit[b] / into[b]) or None for a, b in flows],
        "rtt_us": [[us[a] + us[b]] * n if gbit[a] and gbit[b] else None
                   for a, _, b, _, n in asked["pings"]]}), flush=True)
"""


class Alarms(ProgramTest):
    def setUp(self):
        super().setUp()
        self.flags = ["--hosts", ",".join(HOSTS), "--cluster=lab", "--engine=exec",
                      f"--engine-command={sys.executable} -S {self.write('one.py', ONE_SWITCH)}"]
        self.posted = posted = []

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response_only(204)
                self.end_headers()

        server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        self.env["NETPLACE_WEBHOOK"] = f"http://127.0.0.1:{server.server_port}/"
        self.change()

    def change(self, gbit=100, **hosts):
        self.write("state", dict.fromkeys(HOSTS, (gbit, 5)) | hosts)

    def probe(self):
        self.netplace("probe", *self.flags)

    def check(self, *flags, status):
        return self.netplace_json("check", *self.flags, *flags, status=status)

    def degraded(self):
        return self.check(status=4)["degraded"]

    def test_new_probes_do_not_make_a_fault_usual(self):
        self.probe()
        self.change(n2=(50, 5), n4=(0, 5))
        for _ in range(2):
            self.probe()
        first = self.netplace_json("history")["snapshots"]
        found = self.degraded()
        self.assertEqual(sorted(item["hosts"] for item in found), [["n2"], ["n4"]])
        self.assertEqual({item["since"] for item in found},
                         {entry["created"] for entry in first if entry["id"] == 2})
        self.netplace("history", "--pin", 3)
        self.check(status=0)

    def test_thinning_keeps_the_first_probe(self):
        self.probe()
        self.change(gbit=50)
        self.probe()
        query(self.env["NETPLACE_DB"], "UPDATE np_snapshots SET created = created - 86400")
        self.netplace("history", "--keep=all:1h")
        self.assertEqual(len(self.degraded()), 6)

    def test_links_that_all_fall_together_alarm_and_recover(self):
        self.probe()
        self.check(status=0)
        self.assertEqual(self.posted, [])
        self.change(gbit=50)
        self.assertIn("6 links have fallen together", self.check(status=4)["notes"][0])
        self.change()
        self.assertEqual(len(self.check(status=0)["improved"]), 6)
        self.assertEqual([body["state"] for body in self.posted], ["degraded", "recovered"])
        # With every partner as slow, a flow does not tell which end held it, so a direction may
        # have kept its rate.
        for host in HOSTS:
            self.assertRegex(self.posted[1]["text"], f"recovered: {host} (carries|sends|receives) "
                                                     "100 Gbit/s, against 50 Gbit/s before")

    def test_a_host_that_comes_back_is_reported(self):
        self.probe()
        self.change(n4=(0, 5))
        self.degraded()
        self.change()
        self.assertIn("n4 works again", [item["text"] for item in self.check(status=0)["improved"]])

    def test_latency_alarms_once_it_has_stayed_high(self):
        self.probe()
        self.change(n1=(100, 40))
        began = self.check(status=0)["created"]
        self.check(status=0)
        found = self.degraded()
        self.assertEqual({("n1" in item["hosts"], item["after_us"], item["since"])
                          for item in found}, {(True, 45, began)})
        self.assertEqual(len(self.check("--busy=n1", status=4)["degraded"]), len(found))
        self.change()
        self.assertEqual(len(self.check(status=0)["improved"]), len(found))

    def test_a_check_that_sees_little_or_cannot_run_says_so(self):
        self.probe()
        self.check("--busy=n[0-2]", "--least-coverage=60", status=1)
        self.netplace("check", *self.flags, "--db=/dev/null/store", status=1)
        self.assertEqual([body["state"] for body in self.posted], ["unchecked", "failed"])
        self.assertIn("saw only 3 of 6 links", self.posted[0]["text"])

    def kinds(self, order):
        layers = self.netplace_json("diagnose", "--order", order)["layers"]
        return {found["kind"] for layer in layers for found in layer["findings"]}

    def test_diagnose_calls_nothing_fine_that_is_dead_or_was_not_seen(self):
        fine = {"good-placement", "network-fine"}
        self.probe()
        self.assertLess(fine, self.kinds("n0,n1"))
        self.change(n4=(0, 5))
        self.check("--busy=n0,n1", status=4)
        self.assertEqual(self.kinds("n0,n1") & (fine | {"unchecked-links"}), {"unchecked-links"})
        self.assertEqual(self.kinds("n3,n4") & (fine | {"unusable-host"}), {"unusable-host"})

    def test_a_pinned_promise_is_held_against_the_measurements(self):
        self.netplace("import", self.write("promise.json", topologies.racks({"rack": HOSTS})),
                      "--cluster=lab")
        self.netplace("history", "--pin", 1)
        self.change(gbit=50)
        self.probe()
        self.assertEqual([item["before_gbit"] for item in self.degraded()], [100] * 6)
        self.assertIn("50 Gbit/s, against 100", self.netplace("diff", 1, 2).stdout)
