"""When faults begin and end, as the web page is told."""

from tests.support.program import ProgramTest
from tests.support.server import Server
from tests.support.topologies import numbered


class Faults(ProgramTest):
    def setUp(self):
        super().setUp()
        self.netplace("import", self.write("tree.json", numbered(3, 4)), "--db", "draft.db")
        self.snapshot = self.netplace_json("export", "--db", "draft.db")
        self.server = Server(self)
        self.count = 0

    def measure(self, *uplinks, origin="measured", run=None):
        """Stores the next minute's snapshot, with these rates for the three uplinks."""
        self.count += 1
        date = f"2026-12-01T{self.count // 60:02}:{self.count % 60:02}:00Z"
        for switch, gbit in zip(self.snapshot["fabric"]["switches"][1:], uplinks):
            switch.update(up_gbit=gbit, down_gbit=gbit, origin=origin, measured_at=date)
        runs = [{"kind": run, "engine": "tcp", "transport": "tcp", "started": date, "hosts": [],
                 "series": []}] if run else []
        self.server.call("POST", "/v1/clusters/lab/snapshots",
                         self.snapshot | {"created": date, "runs": runs}, status=201)

    def health(self, query=""):
        return self.server.call("GET", f"/ui/clusters/lab/health?{query}")

    def spans(self, query=""):
        return [(fault.get("group", fault["hosts"][0]),
                 *(fault.get(key, {}).get("snapshot") for key in ("absent", "began", "ended")))
                for fault in self.health(query)["faults"]]

    def test_a_fault_that_comes_back_is_another(self):
        for gbit in 100, 40, 45, 100, 30:
            self.measure(100, gbit, 100)
        self.assertEqual(self.spans(), [("rack1", 4, 5, None), ("rack1", 1, 2, 4)])
        self.assertEqual(self.spans("snapshot=3"), [("rack1", 1, 2, None)])
        self.assertEqual(self.spans("host=R1H3"), self.spans())
        self.assertEqual(self.spans("host=r0h0"), [])

    def test_a_fall_of_all_lasts_until_a_pin_accepts_it(self):
        self.measure(100, 100, 100, run="probe")
        for _ in range(12):
            self.measure(50, 50, 50, run="check")
        self.assertEqual(self.spans(), [(f"rack{rack}", 1, 2, None) for rack in range(3)])
        self.measure(50, 50, 50, run="probe")
        self.assertEqual(self.health()["summary"], "3 uplinks at fault")
        self.netplace("history", "--pin", 13)
        self.assertEqual(self.health()["summary"], "no host or link at fault")

    def test_a_link_that_was_not_filled_has_not_fallen(self):
        self.measure(100, 100, 100)
        self.measure(50, 20, 50, origin="at-least")
        self.assertEqual(self.spans(), [])

    def test_a_fault_keeps_its_date_when_groups_get_new_names(self):
        self.measure(100, 40, 100)
        self.snapshot["fabric"]["switches"][2]["name"] = "other"
        self.measure(100, 40, 100)
        self.assertEqual(self.spans(), [("other", None, 1, None)])

    def test_a_pair_that_passes_nothing_is_one_fault_and_a_dead_host_another(self):
        self.snapshot["hosts"][2]["health"] = "unreachable"
        self.snapshot["runs"] = [{
            "kind": "probe", "engine": "tcp", "transport": "tcp", "started": "2026-12-01T00:00:00Z",
            "hosts": [{"name": f"r0h{host}"} for host in range(3)],
            "series": [{"metric": "bandwidth", "spans": [[0, 1, 2], [1, 0, 1]],
                        "values": [None] * 3, "flags": [1] * 3}]}]
        self.server.call("POST", "/v1/clusters/lab/snapshots", self.snapshot, status=201)
        health = self.health()
        self.assertEqual(health["summary"], "1 host, 1 pair at fault")
        self.assertEqual(health["faults"][1]["text"], "r0h0 to r0h1 gets nothing through")

    def test_a_long_history_is_thinned_and_still_brackets_an_old_fault(self):
        for minute in range(1, 301):
            self.measure(100, 100 if minute < 20 else 40, 100 if minute < 298 else 40.5)
        health = self.health()
        self.assertGreaterEqual(health["skipped"], 99)
        self.assertEqual(len(health["moments"]) + health["skipped"], 300)
        recent, (_, absent, began, ended) = self.spans()
        self.assertEqual(recent, ("rack2", 297, 298, None))
        self.assertTrue(10 < absent < 20 <= began < 30 and ended is None, (absent, began))

    def test_a_window_past_the_heat_map_is_moved_back(self):
        self.measure(100, 40, 100)
        window = self.server.call("GET", "/ui/clusters/lab/heat-map?row=4000000&column=4&span=4")
        self.assertEqual((window["row"], window["column"], window["values"]), (8, 4, [40] * 16))
