"""A snapshot's evidence and its links' members, through files, the store and `show`."""

import json

from tests.support.program import ProgramTest

PROBED = {"loaded": True, "cut_short": False, "unexplained": False, "cpu_bound": False,
          "one_machine": False, "burst_credits": True, "held_out_flows": 96,
          "held_out_error": 0.021}


def wiring(**uplinks):
    return {"hosts": {leaf + n: {"parent": leaf, "mbit": 1e5} for leaf in uplinks for n in "12"},
            "switches": {leaf: {"parent": "top", "mbit": 2e5, **more}
                         for leaf, more in uplinks.items()}}


class Evidence(ProgramTest):
    def load(self, content, *flags, **more):
        return self.netplace("import", self.write("file.json", content), *flags, **more)

    def load_probed(self, topology):
        self.load(topology)
        self.load(self.netplace_json("export") | {"evidence": PROBED})

    def evidence(self):
        return self.netplace_json("show")["evidence"]

    def test_members_come_back_and_are_shown(self):
        self.load(wiring(a={"members": 8, "at_least": True}, b={"sprayed": True, "members": 4},
                         c={}))
        self.load(self.netplace("export").stdout)
        written = json.loads(self.netplace("export", "--format", "topology").stdout)
        self.assertEqual(written["switches"], wiring(a={"members": 8, "at_least": True},
                                                     b={"members": 1}, c={})["switches"])
        shown = self.netplace("show").stdout
        self.assertIn("a: 2 hosts, uplink at least 200 Gbit/s, hashed over about 8: a[1-2]", shown)
        self.assertEqual(shown.count("hashed"), 1)
        self.assertNotIn("not known", shown)

    def test_bad_members_and_evidence_are_refused(self):
        for members in 0, 2.5, "many", 1e12:
            self.assertIn('"members" must be', self.load(wiring(a={"members": members}),
                                                         status=2).stderr)
        self.load(wiring(a={}))
        for bad in {"loaded": 1}, {"held_out_flows": -1}, {"held_out_error": -1}:
            snapshot = self.netplace_json("export") | {"evidence": PROBED | bad}
            self.assertIn(next(iter(bad)), self.load(snapshot, status=2).stderr)

    def test_evidence_comes_back_and_is_shown(self):
        self.load_probed(wiring(a={}, b={}))
        self.assertEqual(self.netplace_json("export")["evidence"], PROBED)
        self.assertIn("Evidence   predicted 96 unseen flows with a median error of 2.1%; burst",
                      self.netplace("show").stdout)

    def test_only_evidence_makes_a_fabric_flat(self):
        flat = {"hosts": {name: {"parent": "top", "mbit": 1e5} for name in "abc"}}
        self.load(flat)
        self.assertNotIn("flat", self.netplace("show").stdout)
        self.load_probed(flat)
        self.assertIn("the fabric is flat", self.netplace("show").stdout)

    def test_evidence_stays_only_with_the_wiring_that_it_is_about(self):
        self.load_probed(wiring(a={}, b={}))
        latencies = "--merge", "--metric", "latency", "--unit", "us"
        self.load("from,to,us\na1,b1,7\n", *latencies)
        self.assertEqual(self.evidence(), PROBED)
        self.load("from,to,us\na1,new,7\n", *latencies)
        self.assertEqual(self.evidence(), PROBED | {"cut_short": True})
        self.load(wiring(a={}, b={}), "--merge")
        self.assertEqual({key for key, value in self.evidence().items() if value},
                         {"burst_credits"})
