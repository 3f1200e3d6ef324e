"""`export --format recording` and `replay`."""

import json
import re
import subprocess

from tests.support.program import BUILD, SOURCE, ProgramTest
from tools.fabric import Fabric


def texts(value):
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return {text for item in value for text in texts(item)}
    return {value} if isinstance(value, str) else set()


class Recordings(ProgramTest):
    def record(self, cluster, *flags):
        return self.netplace("export", "--cluster", cluster, "--format", "recording", *flags).stdout

    def findings(self, cluster):
        snapshot = self.netplace_json("export", "--cluster", cluster)
        return snapshot["fabric"], snapshot["evidence"], [h["health"] for h in snapshot["hosts"]]

    def assert_replays(self, cluster):
        for flags in [], ["--hide-names"]:
            recording = self.record(cluster, *flags)
            self.assertNotIn("fabric", json.loads(recording))
            printed = self.netplace("replay", "-", "--cluster", "again", input=recording).stdout
            self.assertRegex(printed, r"^Replayed \d+ hosts .*(?s:.*)Evidence: predicted \d+")
            self.assertEqual(self.findings("again"), self.findings(cluster))

    def test_simulated_clusters_come_out_the_same(self):
        for kind, hosts in ("roce", 48), ("cloud", 128), ("rates-only", 64), ("flat", 16):
            with self.subTest(kind):
                subprocess.run([BUILD / "bench" / "simulated_probe", kind, str(hosts), "1",
                                self.env["NETPLACE_DB"]], check=True, capture_output=True)
                self.assert_replays("found")

    def test_a_real_probe_comes_out_the_same_and_hides_its_names(self):
        with Fabric([3, 3, 3], nic=20, uplink=20, slow=1) as fabric:
            fabric.cut(next(host for host in fabric.hosts if host not in fabric.slow))
            hosts = self.write("hosts", "".join(f"{host} owner=acme\n" for host in fabric.hosts))
            probed = self.netplace_json("probe", "--hosts", hosts, "--rsh", fabric.rsh, "--seed", 7,
                                        "--cluster", "lab", prefix=fabric.control)
        self.assertEqual(probed["seed"], "7")
        self.assert_replays("lab")
        self.assertLessEqual({"acme", "eth0", "node004", fabric.address["node004"]},
                             texts(json.loads(self.record("lab"))))
        harmless = (r"h\d|[\d.]{0,5}|\d{4}-\d\d-\d\dT.*|probe|tcp|bandwidth|latency.*|retransmits"
                    r"|healthy|unreachable|the recorded probe found it so")
        hidden = json.loads(self.record("lab", "--hide-names"))
        for a_letter_a_round in "rounds", "depths":
            self.assertRegex(hidden["runs"][0]["facts"].pop(a_letter_a_round), r"^\w+$")
        self.assertEqual({text for text in texts(hidden) if not re.fullmatch(harmless, text)},
                         set())

    def test_what_is_no_recording_is_refused(self):
        imported = SOURCE / "tests" / "sql" / "version4.json"
        self.netplace("import", imported)
        for command in ["replay", imported], ["export", "--format", "recording"]:
            self.assertIn("holds no probe", self.netplace(*command, status=2).stderr)
        old = self.write("old.json", imported.read_text().replace('"import"', '"probe"'))
        self.assertIn("kept no recording", self.netplace("replay", old, status=2).stderr)
        self.assertIn("only --format recording",
                      self.netplace("export", "--hide-names", status=2).stderr)

    def test_a_damaged_recording_is_replayed_or_refused(self):
        subprocess.run([BUILD / "bench" / "simulated_probe", "rates-only", "24", "1",
                        self.env["NETPLACE_DB"]], check=True, capture_output=True)
        sound = self.record("found")
        for key, change in (("rounds", lambda _: 0), ("rounds", lambda n: 4_000_000_000 - n),
                            ("values", lambda _: None), ("values", lambda _: 0),
                            ("values", lambda _: 3e38), ("to_rail", 63), ("loaded", True),
                            ("spans", lambda span: [span[1], span[1], span[2]])):
            recording = json.loads(sound)
            for series in recording["runs"][0]["series"]:
                series[key] = list(map(change, series.get(key, []))) if callable(change) else change
            done = subprocess.run([BUILD / "bin" / "netplace", "replay", "-"], env=self.env,
                                  input=json.dumps(recording), capture_output=True, text=True,
                                  timeout=120)
            self.assertIn(done.returncode, (0, 2), (key, done.stderr))
