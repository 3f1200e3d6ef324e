"""The MPI engine and the mpirun launcher, with the real mpirun across namespaces."""

import json
import subprocess

from tests.support.agents import AGENT, KINDS, Agents, StartFailure, best_gbit, script
from tests.support.program import SANITIZED, ProgramTest
from tests.support.server import wait_for
from tools.fabric import Fabric


class OpenMpi(ProgramTest):
    def setUp(self):
        super().setUp()
        self.fabric = Fabric([4], nic=20).__enter__()
        self.addCleanup(self.fabric.__exit__)
        self.env.update(TMPDIR=str(self.folder), OMPI_MCA_btl="tcp,self", OMPI_MCA_pml="ob1")
        if SANITIZED:
            self.env["ASAN_OPTIONS"] = "detect_leaks=0"  # Open MPI's own

    def start(self, **options):
        return Agents(self.fabric.hosts, self.fabric.control, self.env, rsh=self.fabric.rsh,
                      **options)

    def test_flows_pings_collectives_and_a_cut_host(self):
        rate = self.fabric.lone_pair_gbit(*self.fabric.hosts[:2])
        with self.start(engine="mpi") as agents:
            self.assertIn("Open MPI", agents.hosts[0]["facts"]["mpi-version"])
            self.assertAlmostEqual(best_gbit(agents, [0, 1], 3) / rate, 1, delta=0.1)
            done = agents.round(flows=[[0, 1, 0, 500_000], [2, 3, 0, 1]], pings=[[3, 0, 5]])
            self.assertGreater(done["flows"][0]["seconds"], 0.15)
            self.assertGreater(done["pings"][0]["p99"], 0)
            for kind in KINDS:
                timed = agents.round(collective=[kind, 12000, 3, 0, 2])
                self.assertEqual((timed.get("ranks"), timed.get("wrong")), (3, 0), timed)
            self.fabric.cut("node002")
            lost = agents.round(flows=[[0, 2]])["lost"]
            self.assertEqual([bool(cause) for cause in lost], [False, False, True, False], lost)
            self.assertGreater(best_gbit(agents, [3, 1], 1), 0, agents.notes())
        wait_for(lambda: not self.leftovers(), "the agents to end", 30)

    def leftovers(self):
        """Open MPI 5's own daemon waits on a host that is cut off, since no goodbye reaches it."""
        listed = subprocess.run(["ps", "-wwo", "args=", "-p", ",".join(
            map(str, self.fabric.processes()))], capture_output=True, text=True).stdout
        return [line for line in listed.splitlines() if "prted" not in line]

    def probe_errors(self, fabric):
        """Whether a whole probe found the racks, and its worst capacity's error."""
        self.netplace("probe", "--engine", "mpi", *fabric.flags, prefix=fabric.control)
        found = json.loads(self.netplace("export", "--format", "topology").stdout)
        true = fabric.topology()
        racks = {host: found["hosts"][host]["parent"] for host in fabric.hosts}
        if len(set(racks.values())) != len(fabric.racks()) or any(
                len({racks[host] for host in rack}) != 1 for rack in fabric.racks()):
            return False, 1
        rates = [(found["hosts"][host], true["hosts"][host]) for host in fabric.hosts]
        rates += [(found["switches"][racks[host]], true["switches"][true["hosts"][host]["parent"]])
                  for host in fabric.hosts if racks[host] in found["switches"]]
        return True, max(abs(ours["mbit"] / theirs["mbit"] - 1) for ours, theirs in rates)

    def test_a_whole_probe_finds_racks_and_capacities(self):
        with Fabric([3, 3, 3], nic=30, uplink=45, slow=1, seed=2) as fabric:
            # MPI's pings are timed in user space, so a busy machine can spoil a try.
            for _ in range(4):
                right_racks, worst_error = self.probe_errors(fabric)
                if right_racks and worst_error <= 0.1:
                    break
        self.assertTrue(right_racks)
        self.assertLessEqual(worst_error, 0.1)

    def test_tcp_beside_rdma_ports_is_noted(self):
        self.write("class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE")
        rsh = script(self, "rsh", f'#!/bin/sh\nexport NETPLACE_SYSFS={self.folder}\n'
                     f'exec {self.fabric.rsh} "$@"\n')
        done = self.netplace("probe", "--engine", "mpi", "--hosts", "node000,node001", "--rsh", rsh,
                             prefix=self.fabric.control)
        self.assertIn("sends over TCP, though", done.stdout + done.stderr)

    def test_a_launcher_that_fails_is_quoted(self):
        with self.assertRaisesRegex(StartFailure, "did not start one Open MPI job.*no licence"):
            self.start(engine="mpi", mpirun="sh -c 'echo no licence >&2'")

    def test_mpirun_gives_the_hosts_of_its_allocation(self):
        given = self.write("given", "node003\nnode001 slots=4\n")
        self.env.update(OMPI_MCA_orte_default_hostfile=given, PRTE_MCA_prte_default_hostfile=given)
        for engine in "tcp", "mpi":
            self.netplace("probe", "--launcher", "mpirun", "--rsh", self.fabric.rsh, "--engine",
                          engine, prefix=self.fabric.control)
            rows = self.netplace("export", "--format", "csv").stdout.split()
            self.assertEqual(rows[0], "host,node001,node003")
            self.assertGreater(float(rows[1].split(",")[2]), 0)
        self.env["OMPI_COMM_WORLD_RANK"] = "1"
        self.assertIn("Run netplace once",
                      self.netplace("probe", "--launcher", "mpirun", status=2).stderr)

    def test_mpirun_starts_the_agents(self):
        with self.start(launcher="mpirun", agent=AGENT) as agents:
            self.assertEqual({host["health"] for host in agents.hosts}, {"healthy"})
            self.assertGreater(best_gbit(agents, [0, 3], 1), 0)
        wait_for(lambda: not self.fabric.processes(), "the agents to end", 30)
