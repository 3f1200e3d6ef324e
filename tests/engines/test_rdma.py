"""The RDMA engine on real verbs: Soft-RoCE, in guests on the emulated fabric."""

import re
import subprocess
import unittest

from tests.support import conda
from tests.support.agents import Agents, StartFailure, script
from tests.support.program import BUILD, SANITIZED, SOURCE, ProgramTest, need
from tools import guests
from tools.fabric import Fabric

NIC_MBIT = 16
PAYLOAD_GBIT = NIC_MBIT * guests.PAYLOAD_SHARE / 1000
PATIENCE = "2min"  # logging in to an emulated processor


@unittest.skipIf(SANITIZED, "guests take too long to run in both builds")
class OnSoftRoce(ProgramTest):
    @classmethod
    def setUpClass(cls):
        need(not guests.missing(), guests.missing())
        cls.guests = guests.Guests([2, 1], rails=2, nic=NIC_MBIT, uplink=NIC_MBIT).__enter__()
        cls.addClassCleanup(cls.guests.__exit__)

    def start(self, count=3, **options):
        return Agents(self.guests.hosts[:count], self.guests.control, self.env,
                      connect_timeout=PATIENCE, **options)

    def wrap(self, host, command):
        """Runs a shell command before that host's engine."""
        return script(self, "wrap", f'#!/bin/sh\n[ "$(hostname)" = {host} ] && {command}\n'
                      'exec "$@"\n')

    def test_flows_and_pings_on_each_rail_and_a_port_that_falls_silent(self):
        self.env["NCCL_IB_TC"] = "104"
        with self.start() as agents:
            self.assertEqual([agents.about[key] for key in ("engine", "transport", "rails")],
                             ["rdma", "rdma", 2])
            self.assertEqual(agents.hosts[0]["devices"], ["rxe0", "rxe1"])
            self.assertRegex(agents.hosts[0]["facts"]["rdma-settings"].splitlines()[1],
                             rf"rxe1: RoCE v2, GID \d \(::ffff:{self.guests.address('guest0', 1)}\)"
                             ", MTU 4096, partition key 0xffff, traffic class 104")
            # The best of several, as a busy machine slows a guest.
            rates = (agents.round(flows=[[0, 1, 0, 0, 1, 1]], seconds=0.5)["flows"][0]["gbit"]
                     for _ in range(10))
            self.assertTrue(any(abs(gbit / PAYLOAD_GBIT - 1) < 0.1 for gbit in rates))
            done = agents.round(flows=[[2, 0, 3, 500_001]], pings=[[0, 2, 4], [1, 0, 4, 0, 1, 0]])
            self.assertTrue(0 < done["flows"][0]["gbit"] < 1.1 * PAYLOAD_GBIT, done)
            self.assertTrue(all(ping["min"] > 0 for ping in done["pings"]), done)
            self.assertIn("cannot time collectives",
                          agents.round(collective=[0, 4096, 0, 1])["failure"])

            self.guests.silence("guest1", 0)
            self.addCleanup(self.guests.silence, "guest1", 0, False)
            done = agents.round(flows=[[0, 1], [0, 2]], pings=[[2, 1, 3], [2, 0, 3]])
            self.assertEqual([bool(flow["gbit"]) for flow in done["flows"]], [False, True])
            self.assertEqual([bool(ping["p50"]) for ping in done["pings"]], [False, True])
            self.assertEqual(done["lost"], ["", "", ""])

    def test_a_probe_blames_only_the_host_whose_port_is_active_and_silent(self):
        self.guests.silence("guest0", 1)
        self.addCleanup(self.guests.silence, "guest0", 1, False)
        found = self.netplace_json("probe", "--hosts", self.guests.hostfile, "--connect-timeout",
                                   PATIENCE, prefix=self.guests.control)
        self.assertEqual(found["engine"], "rdma")
        # Whether an emulated host is slow depends on the machine's load.
        faults = [fault for fault in found["faults"] if fault["health"] != "slow"]
        self.assertEqual([fault["host"] for fault in faults], ["guest0"])
        self.assertRegex(faults[0]["reason"], "rxe1 is active and passes no RDMA.*check its addr")

    def test_too_little_locked_memory_is_named_with_its_remedy(self):
        wrap = self.wrap("guest1", "ulimit -l 64 && exec setpriv --bounding-set=-ipc_lock \"$@\"")
        with self.start(engine_wrap=wrap) as agents:
            self.assertEqual([host["health"] for host in agents.hosts],
                             ["healthy", "unhealthy", "healthy"])
            self.assertRegex(agents.hosts[1]["reason"], "limited to 64 KiB; set ulimit -l")

    def test_it_runs_on_glibc_2_28_and_rdma_core_28(self):
        old = conda.create("old-verbs", "lib/libibverbs.so.1", "--no-deps", "rdma-core=28.9",
                           "libnl", "sysroot_linux-64=2.28")
        glibc = next(old.glob("*/sysroot/lib64"))
        # Once the loader is the old one, only static programs such as busybox run beside it.
        wrap = script(self, "old", f"""#!/bin/sh
            exec unshare -m busybox sh -c 'mount --bind {glibc}/ld-2.28.so /lib64/ld-linux*
                LD_LIBRARY_PATH={glibc}:{old}/lib exec busybox "$@"' sh "$@"
            """)
        with self.start(2, engine="rdma", engine_wrap=wrap) as agents:
            done = agents.round(flows=[[0, 1, 0, 100_000]], pings=[[1, 0, 3]])
            self.assertTrue(done["flows"][0]["gbit"] and done["pings"][0]["p50"], done)
            maps = subprocess.check_output(self.guests.on("guest0", "cat /proc/[0-9]*/maps || :"),
                                           text=True)
        for library in "libc-2.28.so", "libibverbs.so.1.8.28", "librxe-rdmav25.so":
            self.assertIn(library, maps)

    def test_with_a_wrong_gid_everywhere_auto_says_so_and_takes_tcp(self):
        self.env["NCCL_IB_GID_INDEX"] = "9"
        with self.start(2) as agents:
            self.assertEqual((agents.about["engine"], agents.about["rails"]), ("tcp", 1))
            self.assertRegex(agents.about["notes"][0], "cannot run.*rxe0 has no GID at index 9")


class WithoutVerbs(ProgramTest):
    def test_asking_for_it_is_an_error_with_the_cause(self):
        rsh = script(self, "rsh", f'#!/bin/sh\nNETPLACE_SYSFS={self.folder} exec sh -c "$2"\n')
        with self.assertRaisesRegex(StartFailure, "no active InfiniBand or RoCE port"):
            Agents(["a"], env=self.env, rsh=rsh, engine="rdma")
        for name, text in (("ports/1/state", "4: ACTIVE"), ("ports/1/link_layer", "InfiniBand"),
                           ("node_type", "1: CA")):
            self.write(f"class/infiniband/absent0/{name}", text)
        with self.assertRaisesRegex(StartFailure, "does not list absent0.*/dev/infiniband"):
            Agents(["a"], env=self.env, rsh=rsh, engine="rdma")

    def test_tcp_is_no_stand_in_for_the_efa_of_gpus_that_the_agents_cannot_use(self):
        self.write("class/infiniband/rdmap0/ports/1/state", "4: ACTIVE")
        rsh = script(self, "rsh", f'#!/bin/sh\nexport NETPLACE_SYSFS={self.folder}\n'
                     'exec $FABRIC_RSH "$@"\n')
        with Fabric([2]) as fabric:
            env = {**self.env, "FABRIC_RSH": fabric.rsh}
            with Agents(fabric.hosts, fabric.control, env, rsh=rsh) as agents:
                self.assertRegex(agents.about["notes"][0], "TCP measured.*as with EFA")
            self.write("bus/pci/drivers/nvidia/0000:53:00.0", "")
            with self.assertRaisesRegex(StartFailure, "another network.*no GPU.*as with EFA"):
                Agents(fabric.hosts, fabric.control, env, rsh=rsh)

    @unittest.skipIf(SANITIZED, "a sanitizer's build is not shipped")
    def test_shipped_engines_need_no_newer_glibc_than_rhel_8_has(self):
        for program in "netplace-rdma", "netplace-nccl":
            need((BUILD / "bin" / program).exists(), program)
            symbols = subprocess.check_output(["objdump", "-T", BUILD / "bin" / program], text=True)
            self.assertLessEqual(max(map(int, re.findall(r"GLIBC_2\.(\d+)", symbols))), 28)

    def test_the_image_holds_the_libraries(self):
        last_stage = (SOURCE / "deploy/container/Dockerfile").read_text().split("\nFROM ")[-1]
        self.assertLessEqual({"libibverbs1", "ibverbs-providers"}, set(last_stage.split()))
