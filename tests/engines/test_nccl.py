"""The NCCL engine's control flow and failures, on a test double: no GPU or real NCCL moves data."""

import os
import shutil
import subprocess

from tests.support.agents import KINDS, Agents, StartFailure, best_gbit, install_gpu_double, script
from tests.support.program import BUILD, SANITIZED, ProgramTest, need
from tools.fabric import Fabric

NVIDIA_SMI = """#!/bin/sh
case $1 in
--query-gpu=*)
    echo "index, uuid, name, driver_version, memory.total [MiB], utilization.gpu [%]"
    for i in $(seq 0 $((GPUS - 1))); do
        echo "$i, GPU-$(hostname)-$i, Made-up GPU, 570.1, $MEMORY MiB, 4$i %"
    done ;;
--query-compute-apps=*) printf 'gpu_uuid, pid\\nGPU-%s-1, 77\\n' "$(hostname)" ;;
topo) printf '\\t\\033[4mGPU0\\tGPU1\\033[0m\\nGPU0\\t X \\tNV18\\nGPU1\\tNV18\\t X \\n' ;;
nvlink) printf 'GPU 0: A (UUID: GPU-%s-0)\\n\\t Link 0: Replay Errors: 2\\n' "$(hostname)"
    printf '\\t Link 1: CRC Errors: 5\\nGPU 1: A (UUID: x)\\n\\t Link 0: CRC Errors: 9\\n' ;;
esac
"""


class DoubleTest(ProgramTest):
    HOSTS = 4

    def setUp(self):
        super().setUp()
        install_gpu_double(self.folder, "libnccl.so.2")
        self.fabric = Fabric([self.HOSTS]).__enter__()
        self.addCleanup(self.fabric.__exit__)
        script(self, "bin/nvidia-smi", NVIDIA_SMI)
        self.rsh = script(self, "rsh", f'#!/bin/sh\n. {self.folder}/$1.env\n'
                          f'exec {self.fabric.rsh} "$@"\n')
        for host in self.fabric.hosts:
            self.equip(host)

    def equip(self, host, gpus=2, down=(), ports=2, **settings):
        for port in range(ports):
            folder = f"{host}/class/infiniband/mlx5_{port}/ports/1"
            self.write(f"{folder}/state", "1: DOWN\n" if port in down else "4: ACTIVE\n")
            self.write(f"{folder}/rate", "400 Gb/sec (4X NDR)\n")
            self.write(f"{folder}/counters/port_rcv_data", "1000\n")
        settings = {"GPUS": gpus, "PATH": f"{self.folder}/bin:$PATH", "DOUBLE_GBIT": "2,1",
                    "NETPLACE_SYSFS": self.folder / host, "DOUBLE_FOLDER": self.folder,
                    "LD_LIBRARY_PATH": self.folder, "DOUBLE_HOST": host, "MEMORY": 81559,
                    **settings}
        self.write(f"{host}.env", "".join(f'export {k}="{v}"\n' for k, v in settings.items()))

    def start(self, count=4, **options):
        return Agents(self.fabric.hosts[:count], self.fabric.control, self.env, rsh=self.rsh,
                      **options)


class OnTheDouble(DoubleTest):
    def test_auto_measures_each_rail_with_nccl(self):
        with self.start(2) as agents:
            self.assertEqual([agents.about[key] for key in ("engine", "transport", "rails")],
                             ["nccl", "rdma", 2])
            self.assertEqual(agents.hosts[0]["facts"]["nccl-version"], "2.99.1")
            self.assertIn("GPU0\t X \tNV18", agents.hosts[0]["facts"]["gpu-topology"])
            first, second = (best_gbit(agents, [0, 1, 0, 0, rail, rail]) for rail in (0, 1))
            self.assertTrue(1.2 < first < 2.1 and 0.6 < second < 1.05, (first, second))
            done = agents.round(flows=[[0, 1, 0, 50_000_000], [1, 0, 0, 5]], pings=[[1, 0, 4]])
            self.assertGreaterEqual(done["flows"][0]["seconds"], 0.15)
            self.assertGreater(done["pings"][0]["p50"], 0)
            for kind in 0, 1, 2:
                timed = agents.round(collective=[kind, 4096, 1, 0])
                self.assertEqual((timed.get("ranks"), timed.get("wrong")), (4, 0), timed)
            # The double's sends carry nothing, which the check must notice.
            for kind in KINDS[3:]:
                self.assertEqual(agents.round(collective=[kind, 4096, 1, 0])["wrong"], 4096)

    def test_rails_are_named_after_their_nics(self):
        self.equip("node001", DOUBLE_FAULT="shared")
        with self.start(2) as agents:
            self.assertEqual([host["devices"] for host in agents.hosts],
                             [["mlx5_1", "mlx5_0"], ["mlx5_1+mlx5_0"] * 2])
            self.assertEqual(agents.hosts[0]["facts"]["gpudirect"], "on")

    def test_a_ring_stops_without_a_hang_or_a_restart(self):
        with self.start(3) as agents:
            for _ in range(3):
                done = agents.round(flows=[[0, 1], [1, 2], [2, 0]])
                self.assertTrue(all(flow["gbit"] for flow in done["flows"]), done)
            self.assertEqual(agents.notes(), "")

    def test_a_whole_probe_and_the_launch_files_that_follow(self):
        self.netplace("probe", "--hosts", "node000,node001", "--rsh", self.rsh,
                      prefix=self.fabric.control)
        launch = self.netplace("place", "--nodes", 2, "--format", "torchrun",
                               "--nccl-interfaces").stdout
        self.assertRegex(launch, "NCCL_SOCKET_IFNAME='?=eth0")

    def test_readings(self):
        with self.start(2, engine="tcp") as agents:
            self.assertEqual(agents.about["engine"], "tcp")
            readings = agents.round(inspect=True)["readings"]
        expected = {"1 gpu1 gpu-use-percent": 41, "0 gpu1 gpu-processes": 1,
                    "0 gpu0 gpu-processes": 0, "0 gpu0 nvlink-errors": 7, "1 eth0 mtu": None,
                    "0 mlx5_1 received-bytes": 4000, "0 mlx5_0 link-gbit": 400,
                    "0 mlx5_0 link-up": 1}
        self.assertEqual({name: readings.get(name) for name in expected}, expected)

    def reasons(self):
        with self.start() as agents:
            return [(host["health"], host.get("reason", "")) for host in agents.hosts]

    def test_a_fast_nic_that_carries_no_tcp_is_passed_over_and_one_beside_tcp_is_noted(self):
        def add_nics(mbit):
            for host in self.fabric.hosts[:2]:
                self.write(f"{host}/class/net/eth0/speed", "200000\n")
                self.write(f"{host}/class/net/rail0/speed", f"{mbit}\n")
                self.write(f"{host}/class/net/rail0/address", "02:00:00:00:00:01\n")
                self.write(f"{host}/class/net/rail0/addr_assign_type", "0\n")
                self.write(f"{host}/class/net/rail0/device/uevent", "DRIVER=gve\n")
        for number, host in enumerate(self.fabric.hosts[:2], 1):
            subprocess.run([*self.fabric.control, self.fabric.rsh, host, f"""set -e
                ip link add rail0 type veth peer name nowhere
                ip address add 192.0.2.{number}/24 dev rail0
                ip link set rail0 up; ip link set nowhere up"""], check=True)
        add_nics(400000)
        with self.start(2, engine="nccl") as agents:
            self.assertEqual([host["facts"]["socket-interface"] for host in agents.hosts],
                             ["eth0"] * 2)
        add_nics(200000)
        for host in self.fabric.hosts[:2]:
            shutil.rmtree(self.folder / host / "class" / "infiniband")
        done = self.netplace("probe", "--hosts", ",".join(self.fabric.hosts[:2]), "--rsh", self.rsh,
                             "--max-time=1ms", prefix=self.fabric.control)
        self.assertIn("--interface rail0 measures those", done.stdout + done.stderr)

    def test_a_missing_gpu_and_a_port_that_is_down(self):
        self.equip("node001", gpus=1)
        self.equip("node003", down=[1])
        hosts = self.reasons()
        self.assertEqual([health for health, _ in hosts], ["healthy", "unhealthy"] * 2)
        self.assertIn("1 GPUs where its peers show 2", hosts[1][1])
        self.assertIn("mlx5_1", hosts[3][1])

    def test_a_slow_or_wrong_all_reduce_of_its_own(self):
        self.equip("node001", DOUBLE_FAULT="slow")
        self.equip("node002", DOUBLE_FAULT="wrong")
        hosts = self.reasons()
        self.assertIn("all-reduce among its own GPUs takes", hosts[1][1])
        self.assertIn("wrong values", hosts[2][1])

    def test_sockets_are_refused_and_settings_reach_the_wrapped_engine(self):
        self.env["NCCL_NET"] = "Socket"
        wrap = script(self, "in a box", f'#!/bin/sh\ntouch {self.folder}/"$1"\nshift\nexec "$@"\n')
        self.rsh = script(self, "clean", f'#!/bin/sh\nunset NCCL_NET\nexec {self.rsh} "$@"\n')
        with self.assertRaisesRegex(StartFailure, "NCCL is needed.*sockets.*No device found"):
            self.start(2, engine_wrap=f"'{wrap}' 'a; b'")
        self.assertTrue((self.folder / "a; b").exists())

    def test_a_missing_library_or_gpu_is_an_error_with_its_cause(self):
        self.env["NETPLACE_NCCL_LIBRARY"] = "/no/libnccl.so.2"
        with self.assertRaisesRegex(StartFailure, "cannot load NCCL: /no/libnccl"):
            self.start(1)
        del self.env["NETPLACE_NCCL_LIBRARY"]
        self.equip("node000", DOUBLE_FAULT="init")
        with self.assertRaisesRegex(StartFailure, "the double has no GPU"):
            self.start(1)

    def test_a_hung_pair_costs_one_round(self):
        for host in self.fabric.hosts:
            self.equip(host, gpus=1, DOUBLE_FAULT="hang")
        with self.start(2) as agents:
            self.assertGreater(best_gbit(agents, [0, 1], 1), 0)
            self.write("hang", "")
            hung = agents.round(flows=[[0, 1]])
            self.assertEqual((hung["flows"][0]["gbit"], hung["lost"]), (None, ["", ""]))
            self.assertGreater(best_gbit(agents, [0, 1], 1), 0)
            self.assertIn("Starting the engine again", agents.notes())

    def test_a_port_that_falls_silent_costs_only_its_host(self):
        ring = [[host, (host + 1) % 4, 2] for host in range(4)]
        with self.start() as agents:
            self.assertTrue(all(ping["p50"] for ping in agents.round(pings=ring)["pings"]))
            self.write("silent-node002-0", "")
            done = agents.round(pings=ring)
        self.assertEqual([bool(ping["p50"]) for ping in done["pings"]], [True, False, False, True])
        self.assertEqual([bool(cause) for cause in done["lost"]], [False, False, True, False])
        self.assertRegex(done["lost"][2], "on rail 0, .*status=12")

    def test_a_storage_port_is_no_rail_and_may_be_down(self):
        for host in self.fabric.hosts:
            self.equip(host, gpus=4, ports=3, down=[2] if host == "node001" else [], MEMORY=64)
            self.write(f"{host}/class/infiniband/mlx5_2/ports/1/rate", "100 Gb/sec (4X EDR)\n")
        with self.start() as agents:
            self.assertEqual((agents.about["rails"], {host["health"] for host in agents.hosts}),
                             (2, {"healthy"}))

    def test_the_nccl_of_an_active_environment_is_taken(self):
        for variable, folder in (("CONDA_PREFIX", "lib"),
                                 ("VIRTUAL_ENV", "lib/python3.12/site-packages/nvidia/nccl/lib")):
            library = self.folder / variable / folder / "libnccl.so.2"
            library.parent.mkdir(parents=True)
            library.symlink_to(self.folder / "libnccl.so.2")
            self.env[variable] = str(self.folder / variable)
            self.equip("node000", MEMORY=64)
            with self.start(1) as agents:
                facts = agents.hosts[0]["facts"]
            self.assertEqual(facts["nccl-library"], str(library))
            self.assertIn("interface =", facts["nccl-settings"])

    def test_nccl_confirms_each_gpus_path_after_another_engine(self):
        for host in self.fabric.hosts:
            self.equip(host, MEMORY=64, DOUBLE_GBIT="0.5",
                       DOUBLE_FAULT="indirect" if host == "node001" else "")
        with self.start(engine="tcp") as agents:
            hosts = agents.round(confirm=True)["hosts"]
            self.assertGreater(best_gbit(agents, [0, 2], 1), 0)
        self.assertEqual([host["health"] == "healthy" for host in hosts], [True, False, True, True])
        self.assertRegex(hosts[1]["reason"], "from GPU 0 where .* is usual; GPUDirect is off")

    def test_gpus_that_cannot_be_tried_are_a_note_and_blame_nobody(self):
        self.env["NETPLACE_NCCL_LIBRARY"] = "/no/libnccl.so.2"
        with self.start(engine="tcp") as agents:
            found = agents.round(confirm=True)
        self.assertEqual({host["health"] for host in found["hosts"]}, {"healthy"})
        self.assertRegex(found["notes"][-1], "not confirmed: .*cannot load NCCL")


class ManyRanks(DoubleTest):
    """NETPLACE_DOUBLE_HOSTS=128 makes it 1,024 ranks."""

    HOSTS = int(os.environ.get("NETPLACE_DOUBLE_HOSTS", 4))

    def test_a_probe_blames_only_the_host_with_a_silent_port(self):
        for host in self.fabric.hosts:
            self.equip(host, gpus=8, ports=8, MEMORY=64, DOUBLE_REDUCE=0.2 + self.HOSTS / 64,
                       DOUBLE_GBIT=0.004, DOUBLE_NAP=self.HOSTS / 2000)
        self.write("silent-node003-5", "")
        found = self.netplace_json("probe", "--hosts", self.fabric.hostfile, "--rsh", self.rsh,
                                   "--connect-timeout", "2min", prefix=self.fabric.control,
                                   timeout=60 * self.HOSTS)
        print({key: found[key] for key in ("hosts", "rails", "rounds", "faults")})
        # Whether a rank is slow depends on the machine's load.
        faults = [fault for fault in found["faults"] if fault["health"] != "slow"]
        self.assertEqual([fault["host"] for fault in faults], ["node003"])
        self.assertIn("on rail 5", faults[0]["reason"])


class TheRealLibrary(ProgramTest):
    def test_every_call_links(self):
        program = BUILD / "tests" / "link_real_nccl"
        need(program.exists(), "NCCL and CUDA")
        self.env["LD_LIBRARY_PATH"] = str(BUILD)
        if SANITIZED:
            self.env["ASAN_OPTIONS"] = "detect_leaks=0"  # NCCL's own, at loading
        done = subprocess.run([program], env=self.env, capture_output=True, text=True, check=True)
        self.assertGreater(int(done.stdout), 20000)
