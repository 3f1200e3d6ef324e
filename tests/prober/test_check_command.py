"""netplace check on real agents and shaped links. What a rate must be is left to test_check.c."""

import contextlib
import json
import subprocess
import sys
import threading
import time

from tests.support.agents import install_gpu_double, script
from tests.support.program import NETPLACE, ProgramTest
from tools.fabric import Fabric

# Answers one POST on the control host's loopback, and prints its body.
WEBHOOK = """
import http.server
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        print(self.rfile.read(int(self.headers["Content-Length"])).decode())
        self.send_response(204)
        self.end_headers()
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
server.timeout = 200
print(server.server_port, flush=True)
server.handle_request()
"""

# A host whose file HOST.job exists runs a job on a hot GPU. One with HOST.own shows NCCL's process.
NVIDIA_SMI = """#!/bin/sh
uuid=GPU-$(hostname) use=0 reasons=0x1
[ ! -e "$HERE.job" ] || use=99 reasons=0x40
case $1 in
--query-gpu=*)
    echo "index, uuid, name, driver_version, utilization.gpu [%], clocks_throttle_reasons.active"
    echo "0, $uuid, Made-up GPU, 570.1, $use %, $reasons" ;;
--query-compute-apps=*)
    echo "gpu_uuid, pid"
    [ ! -e "$HERE.job" ] || echo "$uuid, 77"
    [ ! -e "$HERE.own" ] || echo "$uuid, 78" ;;
esac
"""

# Sends to its neighbour without end, and says so once its connection has carried a job's worth. It
# ends with its input.
RING = """
import os, socket, sys, threading, time
listener = socket.create_server(("", 9000))
def receive():
    line = listener.accept()[0]
    total = 0
    while data := line.recv(1 << 16):
        if total < 1.2e6 <= total + len(data):
            print(flush=True)
        total += len(data)
def send():
    while (line := socket.socket()).connect_ex((sys.argv[1], 9000)):
        time.sleep(0.05)
    while True:
        line.sendall(bytes(1 << 16))
for work in receive, send:
    threading.Thread(target=work, daemon=True).start()
sys.stdin.read()
os._exit(0)
"""

# Marks each start of an engine.
WRAP = '#!/bin/sh\ntouch "$HERE.own"\nexec "$@"\n'


class Check(ProgramTest):
    def setUp(self):
        super().setUp()
        self.fabric = Fabric(racks=[5], nic=20).__enter__()
        self.addCleanup(self.fabric.__exit__)
        self.hosts = self.fabric.hosts
        self.load(self.fabric.topology())

    def load(self, topology):
        self.netplace("import", self.write("tree.json", topology), "--cluster", "lab")

    def check(self, *flags, status=0):
        done = self.netplace("check", *self.fabric.flags, "--tolerance", 70, "--format", "json",
                             *flags, prefix=self.fabric.control, status=status)
        return json.loads(done.stdout) if done.stdout else done.stderr

    def check_with_webhook(self, *flags, status):
        with subprocess.Popen([*self.fabric.control, sys.executable, "-c", WEBHOOK], text=True,
                              stdout=subprocess.PIPE) as hook:
            url = f"http://127.0.0.1:{int(hook.stdout.readline())}/alarm"
            return self.check("--webhook", url, *flags, status=status), json.load(hook.stdout)

    def equip(self):
        """Gives each host a GPU and an RDMA port, and returns the flag that uses them."""
        script(self, "bin/nvidia-smi", NVIDIA_SMI)
        for host in self.hosts:
            port = f"{host}/class/infiniband/mlx5_0/ports/1"
            self.write(f"{port}/state", "4: ACTIVE\n")
            self.write(f"{port}/rate", "400 Gb/sec (4X NDR)\n")
            self.write(f"{port}/counters/port_rcv_errors", "0\n")
            self.write(f"{port}/counters/port_rcv_data", "0\n")
        return "--rsh", script(self, "rsh", f"""#!/bin/sh
            export HERE={self.folder}/$1 NETPLACE_SYSFS={self.folder}/$1 DOUBLE_GBIT=2
            export PATH={self.folder}/bin:$PATH
            export DOUBLE_FOLDER={self.folder} DOUBLE_HOST=$1 LD_LIBRARY_PATH={self.folder}
            exec {self.fabric.rsh} "$@"
            """)

    def keep_counting(self, counter):
        def count():
            while not done.wait(0.01):
                counter.with_suffix(".new").write_text(f"{time.monotonic_ns()}\n")
                counter.with_suffix(".new").replace(counter)
        done = threading.Event()
        thread = threading.Thread(target=count)
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(done.set)

    def busy(self, *flags, **more):
        return {item["host"]: item["reason"] for item in self.check(*flags, **more)["busy"]}

    def findings(self):
        layers = json.loads(self.netplace("diagnose", "--format", "json").stdout)["layers"]
        return {found["kind"]: " ".join(found["evidence"])
                for layer in layers for found in layer["findings"]}

    def test_jobs_are_found_and_their_readings_reach_diagnose(self):
        flags = (*self.equip(), "--engine", "tcp")
        self.write(f"{self.hosts[0]}.job", "")
        self.netplace("place", "--nodes", 1, "--hosts", self.hosts[1], "--reserve")
        port = self.folder / self.hosts[2] / "class/infiniband/mlx5_0/ports/1/counters"
        self.keep_counting(port / "port_rcv_data")
        busy = self.busy(*flags)
        self.assertEqual([busy[host] for host in self.hosts[:2]],
                         ["its GPUs are in use", "it is reserved"])
        self.assertIn("its NICs move", busy[self.hosts[2]])
        (port / "port_rcv_errors").write_text("12\n")
        self.check(*flags)
        findings = self.findings()
        self.assertIn(f"{self.hosts[0]} gpu0 was slowed by heat", findings["gpu-throttled"])
        self.assertIn(f"{self.hosts[2]} mlx5_0 counted 12 errors", findings["link-errors"])
        self.assertNotIn("gpu-waiting", findings)

    def test_nccl_never_starts_beside_a_job(self):
        install_gpu_double(self.folder, "libnccl.so.2")
        flags = (*self.equip(), "--engine-wrap", script(self, "wrap", WRAP))
        self.write(f"{self.hosts[0]}.job", "")
        self.assertEqual(self.busy(*flags), {self.hosts[0]: "its GPUs are in use"})
        self.assertEqual(sorted(path.stem for path in self.folder.glob("*.own")),
                         sorted(self.hosts[1:]))
        self.assertEqual(len(self.busy(*flags, status=1)), 5)
        self.assertIn(self.hosts[0], self.findings()["gpu-throttled"])

    def test_the_first_check_probes_unless_a_host_is_busy(self):
        self.assertIn("which links it shares is not known",
                      self.check("--cluster", "new", "--busy", self.hosts[0], status=1))
        report = self.check("--cluster", "new")
        self.assertEqual((report["baseline"], report["coverage"]["share"] > 0), ("none", True))

    def test_a_slow_nic_raises_every_alarm(self):
        self.assertEqual(self.check()["coverage"]["without_baseline"], 5)
        self.fabric.set_rate(self.hosts[2], 2)
        report, posted = self.check_with_webhook("--prometheus", "check.prom", status=4)
        self.assertEqual(posted["degraded"], report["degraded"])
        self.assertEqual([(found["kind"], found["hosts"]) for found in report["degraded"]],
                         [("host", [self.hosts[2]])])
        self.assertIn(f'host_degraded{{cluster="lab",host="{self.hosts[2]}",kind="host"}} 1\n',
                      (self.folder / "check.prom").read_text())
        self.assertNotIn(self.hosts[2], self.netplace("place", "--nodes", 4).stdout)
        self.netplace("history", "--pin", report["snapshot"])
        self.assertEqual(self.check()["baseline"], "pinned")

    def test_a_nic_that_slows_under_a_job_is_named_replaced_and_confirmed(self):
        self.check()
        job, slow, ranks = self.hosts[:4], self.hosts[1], []
        self.fabric.set_rate(slow, 4)
        with contextlib.ExitStack() as running:
            for host, peer in zip(job, job[1:] + job[:1]):
                rank = running.enter_context(subprocess.Popen(
                    [*self.fabric.on(host), sys.executable, "-c", RING, peer],
                    stdin=subprocess.PIPE, stdout=subprocess.PIPE))
                ranks.append(rank)
            for rank in ranks:
                rank.stdout.readline()
            report = self.check("--tolerance", 50, status=4)
        [found] = report["degraded"]
        self.assertEqual((found["hosts"], found["certainty"], report["rounds"]),
                         ([slow], "likely", 0))
        self.assertIn(slow, self.findings()["host"])
        mended = self.netplace_json("repair", "--order", ",".join(job))
        self.assertEqual([move["from"] for move in mended["replacements"]], [slow])
        [confirmed] = self.check(status=4)["degraded"]
        self.assertEqual((confirmed["since"], confirmed.get("certainty")), (found["since"], None))

    def test_checking_nothing_is_no_success(self):
        report = self.check("--busy", ",".join(self.hosts[1:]), status=1)
        self.assertEqual((report["rounds"], len(report["busy"])), (0, 4))
        self.assertEqual(self.check("--max-bytes", "1", status=1)["ran_out_of"], "bytes")

    def test_busy_hosts_are_known_under_a_schedulers_names(self):
        names = f"{self.hosts[0]},{self.hosts[1].upper()},{self.hosts[2]}.cluster.example"
        report = self.check("--busy", f"{names},{self.hosts[3]}", status=1)
        self.assertEqual(sorted(host["host"] for host in report["busy"]), sorted(self.hosts[:4]))

    def test_a_stored_host_is_known_under_another_spelling(self):
        topology = self.fabric.topology()
        topology["hosts"][self.hosts[0].upper()] = topology["hosts"].pop(self.hosts[0])
        self.load(topology)
        self.assertEqual(self.check()["busy"], [])
        self.assertEqual(len(self.netplace_json("export")["hosts"]), len(self.hosts))

    def test_hosts_come_and_go(self):
        topology = self.fabric.topology()
        topology["hosts"]["gone"] = topology["hosts"].pop(self.hosts[0])
        self.load(topology)
        report = self.check()
        self.assertEqual([host["host"] for host in report["busy"]], ["gone"])
        self.assertIn(self.hosts[0], report["notes"][0])
        self.fabric.cut(self.hosts[1])
        report = self.check("--forget-after", "0", status=4)
        self.assertIn(f"{self.hosts[1]} is unreachable", report["degraded"][0]["text"])
        self.assertEqual(self.netplace_json("diff")["removed"], ["gone"])

    def test_a_new_host_is_placed_once_no_job_runs(self):
        topology = self.fabric.topology()
        del topology["hosts"][self.hosts[0]]
        self.load(topology)
        self.assertIn(self.hosts[0], self.check("--busy", self.hosts[1])["notes"][0])
        self.assertIn("place the new ones", self.check()["notes"][-1])
        groups = self.netplace_json("show")["groups"]
        grouped = [host for group in groups for host in group["hosts"]]
        self.assertEqual(sorted(grouped), sorted(self.hosts))

    def test_unlike_snapshots_are_not_compared(self):
        self.check("--streams", 2)
        self.assertIn("cannot be compared", self.check("--streams", 3, status=2))

    def test_two_checks_never_overlap(self):
        # The first holds the lock for as long as its remote shell waits to be let through.
        gate = self.write("gate.sh", f'echo > started\nread -r _ < go\nexec {self.fabric.rsh} "$@"')
        subprocess.run(["mkfifo", "started", "go"], cwd=self.folder, check=True)
        command = [*self.fabric.control, NETPLACE, "check", "--hosts", self.hosts[0], "--rsh",
                   f"sh {gate}"]
        with subprocess.Popen(command, env=self.env, cwd=self.folder, stdout=subprocess.DEVNULL,
                              stderr=subprocess.DEVNULL):
            (self.folder / "started").read_text()
            try:
                self.assertIn("check", self.check(status=1))
            finally:
                (self.folder / "go").write_text("\n")
