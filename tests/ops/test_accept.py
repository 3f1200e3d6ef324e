"""netplace accept: its verdicts on racks on paper, and what real agents read off their hosts."""

import csv
import sys

from tests.support.agents import install_gpu_double, script
from tests.support.program import ProgramTest
from tools.fabric import Fabric

# Four racks of four hosts with two rails, where links are shared max-min fairly. Host i is in rack
# i % 4. The file "rates" has the capacities by name, such as "n3 1 in" or "rack2"; a list is used
# up one round at a time, for a passing disturbance.
RACKS = """
import json, sys
hosts = json.loads(input())["hosts"]
rates = json.load(open("rates"))
print(json.dumps({"transport": "rdma", "rails": 2, "streams": 4}), flush=True)
def path(a, a_rail, b, b_rail, _):
    ports = [f"{hosts[a]} {a_rail} out", f"{hosts[b]} {b_rail} in"]
    return ports + [f"rack{a % 4} out", f"rack{b % 4} in"] * (a % 4 != b % 4)
def capacity(link):
    name = link.split()[0]
    rate = rates.get(link, rates.get(name, rates["uplink" if "rack" in name else "nic"]))
    return (rate.pop(0) if rate else rates["nic"]) if isinstance(rate, list) else rate
for line in sys.stdin:
    asked = json.loads(line)
    rising = dict(enumerate(path(*row) for row in asked["flows"]))
    left = {link: capacity(link) for link in set(sum(rising.values(), []))}
    gbit = [0] * len(rising)
    while rising:
        used = sum(rising.values(), [])
        step = min(left[link] / used.count(link) for link in used)
        for flow, links in rising.items():
            gbit[flow] += step
            for link in links:
                left[link] -= step
        rising = {flow: links for flow, links in rising.items()
                  if min(left[link] for link in links) > 1e-6}
    trips = [[len(path(*row)) * 3] * row[4] for row in asked["pings"]]
    print(json.dumps({"gbit": [rate or None for rate in gbit], "rtt_us": trips}), flush=True)
"""

NVIDIA_SMI = """#!/bin/sh
case $1 in --query-gpu=*)
    echo "index, uuid, name, driver_version, memory.total [MiB], clocks_throttle_reasons.active," \\
        "ecc.errors.uncorrected.volatile.total, pcie.link.width.current, clocks.current.sm [MHz]"
    cat "$HERE/gpus"
esac
"""


def checks(answer):
    return {check["name"]: check for check in answer["checks"]}


def faults(answer, name):
    return [fault["text"] for fault in checks(answer)[name]["faults"]]


class OnPaper(ProgramTest):
    def accept(self, rates, *flags, status, promise=("--nic-rate=100Gbit/s",
                                                     "--oversubscription=2")):
        self.write("rates", {"nic": 97, "uplink": 388} | rates)
        return self.netplace_json(
            "accept", "--hosts", "n[0-15]", "--seed", 1, "--engine", "exec", "--engine-command",
            f"{sys.executable} {self.write('racks.py', RACKS)}", *promise, *flags, status=status)

    def test_a_sound_cluster_passes(self):
        answer = self.accept({}, "--soak", "1s", status=0)
        self.assertEqual((answer["verdict"], answer["return"]), ("pass", []))
        self.assertAlmostEqual(answer["bisection_gbit"], 2 * 388, delta=8)
        self.assertEqual(len(answer["ports"]), 32)
        self.assertEqual([checks(answer)[name]["verdict"] for name in ("soak", "counters")],
                         ["pass", "unknown"])

    def test_half_the_rate_everywhere_fails_and_returns_nobody(self):
        answer = self.accept({"nic": 48, "uplink": 194}, status=4)
        self.assertEqual((answer["verdict"], answer["return"]), ("fail", []))
        self.assertIn("other hosts would be no better", faults(answer, "nics")[0])

    def test_more_oversubscription_than_promised_fails(self):
        answer = self.accept({"uplink": 259}, status=4)
        self.assertEqual([checks(answer)[name]["verdict"] for name in ("nics", "bisection")],
                         ["pass", "fail"])
        self.assertAlmostEqual(answer["oversubscription"], 3, delta=0.1)
        self.assertEqual(answer["return"], [])

    def test_one_narrow_uplink_is_named(self):
        answer = self.accept({"rack2": 194}, status=4)
        self.assertEqual(len(faults(answer, "uplinks")), 1)
        self.assertRegex(faults(answer, "uplinks")[0], r"carries 194 Gbit/s .* n\[2,6,10,14]$")

    def test_a_rail_that_is_slow_one_way_returns_only_its_host(self):
        answer = self.accept({"n5 1 in": 78}, "--output", "evidence.csv", status=4)
        self.assertEqual(answer["return"], ["n5"])
        with open(self.folder / "evidence.csv") as file:
            rows = list(csv.DictReader(file))
        [row] = [row for row in rows if row["verdict"] != "pass"]
        self.assertEqual((len(rows), row["host"], row["rail"], row["receive_gbit"]),
                         (32, "n5", "1", "78"))
        self.assertIn("ssh -n n5 'ib_write_bw", row["reproduce"])
        self.assertNotIn("n5", self.netplace("place", "--nodes", 15).stdout.split())

    def test_a_passing_disturbance_blames_nobody(self):
        self.assertEqual(self.accept({"n5 1 in": [40] * 3}, status=0)["return"], [])

    def test_a_host_that_carries_nothing_is_returned(self):
        self.assertEqual(self.accept({"n7": 0}, status=4)["return"], ["n7"])

    def test_without_a_promised_rate_nothing_passes(self):
        self.assertEqual(self.accept({}, promise=(), status=1)["verdict"], "unknown")
        self.assertEqual(self.accept({"n1": 60}, promise=(), status=4)["return"], ["n1"])

    def test_results_are_kept_and_name_repeat_offenders(self):
        self.assertEqual(self.accept({"n5": 78}, status=4)["repeat_offenders"], [])
        answer = self.accept({"n5": 78, "n6": 78}, status=4)
        self.assertEqual([host["host"] for host in answer["repeat_offenders"]], ["n5"])
        self.assertEqual(self.netplace_json("acceptance", "show", 2), answer)
        self.assertEqual(self.netplace("acceptance", "list").stdout.count("Return n"), 2)
        shown = self.netplace("acceptance", "show", 1, "--output", "page.html").stdout
        self.assertTrue(shown.startswith("FAIL. Return n5."), shown)
        self.assertIn("80% of the promise", (self.folder / "page.html").read_text())

    def test_bad_input_is_refused_before_any_test(self):
        for flag, cause in [("--oversubscription=0.5", "at least 1"), ("--shortfall=90", "1 to 45"),
                            ("--output=a.pdf", ".html or .csv"), ("--output=no/a.csv", "folder")]:
            self.assertIn(cause, self.netplace("accept", "--hosts=n1", "--rsh=false", flag,
                                               status=2).stderr)


class OnHosts(ProgramTest):
    def test_a_nic_at_a_third_is_returned(self):
        with Fabric(racks=[4], nic=20) as fabric:
            fabric.set_rate(fabric.hosts[2], 7)
            answer = self.netplace_json("accept", *fabric.flags, "--nic-rate=20Mbit/s",
                                        "--shortfall=40", prefix=fabric.control, status=4)
        self.assertEqual(answer["return"], [fabric.hosts[2]])
        self.assertIn("iperf3 -c", checks(answer)["nics"]["faults"][0]["reproduce"])


class WithGpus(ProgramTest):
    SOUND = "NVIDIA H100 80GB HBM3, 570.1, 81559 MiB, 0x4, 0, 16, 1755 MHz"

    def equip(self, host, gpus=2, described=SOUND, settings=""):
        self.write(f"{host}/gpus", "".join(f"{gpu}, GPU-{host}-{gpu}, {described}\n"
                                           for gpu in range(gpus)))
        self.write(f"{host}/sys/empty", "")
        self.write(f"{host}/settings", f"export LD_LIBRARY_PATH={self.folder} {settings}")

    def accept(self, *flags):
        script(self, "bin/nvidia-smi", NVIDIA_SMI)
        shell = script(self, "shell", f"""#!/bin/sh
            export HERE={self.folder}/$1 NETPLACE_SYSFS={self.folder}/$1/sys
            . $HERE/settings
            PATH={self.folder}/bin:$PATH exec sh -c "$2"
            """)
        return self.netplace_json("accept", "--hosts=n[1-5]", "--rsh", shell, "--interface=lo",
                                  "--engine=tcp", *flags, status=4)

    def test_gpus_are_held_against_the_promise_and_each_other(self):
        self.equip("n1")
        self.equip("n2", described=self.SOUND.replace("H100", "A100"))
        self.equip("n3", described=self.SOUND.replace(", 16", ", 8"))
        self.equip("n4", described=self.SOUND.replace("570.1", "550.2"))
        self.equip("n5", gpus=1)
        self.write("n1/dev/kmsg", "4,9,1,-;NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off\n"
                                  "4,9,2,-;NVRM: Xid (PCI:0000:3b:00): 13, Graphics Exception\n")
        answer = self.accept("--gpu=h100", "--engine-wrap=false")
        self.assertEqual(answer["return"], ["n2", "n3", "n5"])
        self.assertIn("n5 shows 1 of 2 GPUs", faults(answer, "gpus"))
        self.assertEqual(faults(answer, "xids"),
                         ["n1 logged Xids of hardware faults before the test: 1"])
        self.assertIn("n4 has driver-version 550.2", faults(answer, "software")[0])
        self.assertEqual([checks(answer)[name]["verdict"] for name in ("nics", "compute")],
                         ["unknown", "unknown"])

    def test_gpus_that_are_slow_hot_or_wrong_under_load_are_returned(self):
        install_gpu_double(self.folder, "libcublas.so.13")
        self.equip("n1", 1)
        self.equip("n2", 1, settings="DOUBLE_TERAFLOPS=1")
        self.equip("n3", 1, settings="DOUBLE_FAULT=miscalculates")
        self.equip("n4", 1, self.SOUND.replace("0x4", "0x20").replace("1755", "990"))
        self.equip("n5", 1, settings="DOUBLE_FAULT=init")
        answer = self.accept("--shortfall=40")
        self.assertEqual(answer["return"], ["n2", "n3", "n4"])
        slow, wrong, hot, unloaded = sorted(faults(answer, "compute"))
        self.assertRegex(slow, r"GPU 0, which does [\d.]+ TFLOPS at 1755 MHz, where")
        self.assertIn("computed 1 values wrong", wrong)
        self.assertIn("runs at 990 MHz, slowed by heat", hot)
        self.assertIn("did not compute: CUDA error 100", unloaded)

    def test_a_hot_gpu_that_is_wrong_and_a_host_that_dies_under_load_are_returned(self):
        install_gpu_double(self.folder, "libcublas.so.13")
        for host in "n1", "n2", "n5":
            self.equip(host, 1)
        self.equip("n3", 1, self.SOUND.replace("0x4", "0x20"), "DOUBLE_FAULT=miscalculates")
        self.equip("n4", 1, settings="DOUBLE_FAULT=crashes")
        answer = self.accept("--shortfall=40")
        self.assertEqual(answer["return"], ["n3", "n4"])
        wrong, lost = sorted(faults(answer, "compute"))
        self.assertIn("computed 1 values wrong", wrong)
        self.assertIn("was lost with its host", lost)
        checked = self.netplace("check", "--hosts=n[1-5]", "--rsh", self.folder / "shell",
                                "--interface=lo", "--engine=tcp", "--max-time=2s", status=None)
        self.assertIn("snapshot 2", checked.stdout)
        self.assertNotIn("n3 works again", checked.stdout)
        self.assertRegex(self.netplace("host", "show", "n3").stdout, "n3 .* unhealthy ")
