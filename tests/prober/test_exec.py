"""--engine exec, with small programs that follow its protocol or break it."""

import json
import signal
import subprocess
import sys

from tests.support.program import NETPLACE, ProgramTest
from tests.support.server import wait_for

# One switch with ports of 100 Gbit/s, of which those of the host named "dead" pass nothing.
ONE_SWITCH = """
import collections, json, sys
hosts = json.loads(input())["hosts"]
log = open("asked", "w")
print(json.dumps({"transport": "rdma", "rails": 2, "streams": 4}), flush=True)
for line in sys.stdin:
    log.write(line)
    asked = json.loads(line)
    works = lambda row: "dead" not in (hosts[row[0]], hosts[row[2]])
    flows = [row for row in asked["flows"] if works(row)]
    out = collections.Counter((row[0], row[1]) for row in flows)
    into = collections.Counter((row[2], row[3]) for row in flows)
    rate = lambda row: 100 / max(out[row[0], row[1]], into[row[2], row[3]])
    trips = lambda count: [None, 9.5] + [7] * count
    print(json.dumps({
        "note": {"gbit": ["of the program's own"]},
        "rtt_us": [trips(row[4]) if works(row) else None for row in asked["pings"]],
        "gbit": [rate(row) if works(row) else None for row in asked["flows"]]}), flush=True)
"""
GREET = 'input(); print(\'{"transport": "rdma"}\', flush=True)\n'


class Exec(ProgramTest):
    def engine(self, program):
        return ["--engine", "exec", "--engine-command",
                f"{sys.executable} {self.write('engine.py', program)}"]

    def asked(self, key):
        lines = (self.folder / "asked").read_text().splitlines()
        return [row for line in lines for row in json.loads(line)[key]]

    def test_a_probe_stores_what_the_program_measured(self):
        probed = self.netplace_json("probe", "--hosts", "n[1-6],dead", *self.engine(ONE_SWITCH))
        self.assertEqual((probed["engine"], probed["transport"], probed["rails"]),
                         ("exec", "rdma", 2))
        self.assertEqual([fault["host"] for fault in probed["faults"]], ["dead"])
        self.assertEqual(probed["links"], [])
        topology = json.loads(self.netplace("export", "--format", "topology").stdout)
        for rail in topology["hosts"]["n3"]["rails"]:
            self.assertAlmostEqual(rail["mbit"], 100e3, delta=1e3)
        run = self.netplace_json("export")["runs"][-1]
        least = [series for series in run["series"] if series["metric"] == "latency-min"]
        self.assertEqual({value for series in least for value in series["values"]} - {None}, {7})
        self.assertEqual({row[1] for row in self.asked("flows")}, {0, 1})

    def test_a_seed_repeats_the_rounds(self):
        def flows(seed, db):
            self.netplace("probe", "--hosts", "n[1-9]", "--seed", seed, "--db", db,
                          *self.engine(ONE_SWITCH))
            return self.asked("flows")

        self.assertEqual(flows(5, "a.db"), flows(5, "b.db"))
        self.assertNotEqual(flows(5, "c.db"), flows(6, "d.db"))

    def test_streams_are_passed_on(self):
        self.netplace("probe", "--hosts", "n[1-4]", "--streams", 3, *self.engine(ONE_SWITCH))
        streams = {row[4] for row in self.asked("flows")}
        self.assertIn(3, streams)
        self.assertNotIn(0, streams)

    def test_other_commands_work_or_refuse(self):
        engine = self.engine(ONE_SWITCH)
        placed = self.netplace_json("place", "--probe", "--hosts", "dead,n[1-4]", "--nodes", 4,
                                    *engine)
        self.assertEqual(sorted(placed["hosts"]), ["n1", "n2", "n3", "n4"])
        self.assertIn("cannot see jobs", self.netplace("check", "--busy", "n1", *engine).stderr)
        self.assertNotIn(1, [row[end] for row in self.asked("flows") for end in (0, 2)])
        refused = self.netplace("verify", "--nodes", 4, *engine, status=2)
        self.assertIn("cannot time", refused.stderr)
        self.assertIn("starts no agent", self.netplace("doctor", "--hosts", "n1", *engine).stdout)

    def test_a_broken_program_is_named_with_its_fault(self):
        def answering(line):
            return GREET + f"while True: input(); print({line!r}, flush=True)"

        for program, cause in [
                ("import sys; sys.exit('no licence')", "ended without answering.*no licence"),
                ("input(); print('Welcome')", 'not valid JSON near "Welcome'),
                ("input(); print('{}')", 'must give a "transport"'),
                ("""input(); print('{"transport": "ib", "rails": 1.5}')""", '"rails" must be'),
                (GREET + "input(); raise OSError('no port')", "ended without answering.*no port"),
                (GREET + "input(); print('x' * 3000000, end='', flush=True); input()", "not end"),
                (answering("done"), 'expected a JSON object at byte 1, and found "done'),
                (answering("{}"), r"has 0 entries for \d+ (flows|pings)"),
                (answering('{"gbit": [%s]}' % ",".join("1" * 999)), "has more than"),
                (answering('{"rtt_us": [[-1]], "gbit": [-1]}'), "or null at byte|more than 0"),
                (answering('{"rtt_us": [[NaN]], "gbit": [NaN]}'), "or null at byte|more than 0"),
                (answering('{"rtt_us": [[1e99]], "gbit": [1e99]}'), "or null at byte|more than 0"),
                (answering("{} {}"), "expected the end of the line")]:
            with self.subTest(program):
                done = self.netplace("probe", "--hosts", "n[1-4]", *self.engine(program), status=1)
                self.assertRegex(done.stderr, f"--engine-command .*python.*: .*({cause})")

    def test_a_missing_program_is_refused(self):
        probe = "probe", "--hosts", "n[1-4]", "--engine", "exec"
        self.assertIn("needs --engine-command", self.netplace(*probe, status=2).stderr)
        self.assertIn("cannot run ./absent",
                      self.netplace(*probe, "--engine-command", "./absent", status=1).stderr)

    def test_a_silent_program_is_given_up(self):
        done = self.netplace("probe", "--hosts", "n[1-4]", "--engine-timeout", "0.2s",
                             *self.engine("input(); input()"), status=1)
        self.assertIn("no answer within", done.stderr)

    def test_an_interrupt_ends_the_wait_and_the_program(self):
        program = GREET + "import os, time; input(); os.symlink('/proc/%d' % os.getpid(), 'me')\n"
        with subprocess.Popen([NETPLACE, "probe", "--hosts", "n[1-4]",
                               *self.engine(program + "time.sleep(100)")],
                              env=self.env, cwd=self.folder, stderr=subprocess.PIPE) as probe:
            wait_for((self.folder / "me").exists, "a round")
            probe.send_signal(signal.SIGINT)
            self.assertIn(b"interrupted", probe.communicate(timeout=60)[1])
        self.assertFalse((self.folder / "me").exists())
