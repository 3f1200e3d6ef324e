"""Real Slurm daemons, on eight hosts of an emulated network."""

import json
import re
import shlex
import subprocess

from tests.support import topologies
from tests.support.program import BUILD, SANITIZED, SOURCE, ProgramTest
from tools.fabric import Fabric

CONFIGURATION = """ClusterName=test
SlurmctldHost=control
SlurmUser=nobody
SlurmdUser=nobody
AuthType=auth/none
CredType=cred/none
MailProg=/bin/true
StateSaveLocation={folder}
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmdSpoolDir={folder}/%n
SlurmdParameters=config_overrides
ProctrackType=proctrack/pgid
SelectType=select/cons_tres
TopologyPlugin=topology/tree
SchedulerParameters=batch_sched_delay=0
ReturnToService=2
NodeName=node[000-007] CPUs=4
PartitionName=all Nodes=ALL Default=YES
"""

# Slurm's root must be able to set groups, which a user namespace forbids; any other user need not.
AS_USER = "unshare --map-user=nobody --map-group=nogroup"
BOOT = """
{rsh} control {user} slurmctld -D -c >controller.log 2>&1 &
for host in $(cat {hosts}); do
    mkdir $host
    {rsh} $host {user} slurmd -D >$host.log 2>&1 &
done
until [ "$({user} sinfo -h -t idle -o %D)" = 8 ]; do kill -0 $!; sleep 0.2; done
"""


class TestSlurm(ProgramTest):
    def setUp(self):
        super().setUp()
        self.fabric = Fabric(racks=[3, 3, 2], slow=1, seed=4).__enter__()
        self.addCleanup(self.fabric.__exit__)
        topologies.store(self, self.fabric.topology(), node000={"health": "slow"})
        self.write("topology.conf", self.netplace("export", "--format", "slurm").stdout)
        self.write("cgroup.conf", "CgroupPlugin=cgroup/v1\n")  # or slurmd looks for a mount
        self.env["SLURM_CONF"] = self.write("slurm.conf", CONFIGURATION.format(folder=self.folder))
        self.env["PATH"] = f"{BUILD / 'bin'}:{self.env['PATH']}"

    def on_slurm(self, command):
        boot = BOOT.format(rsh=self.fabric.rsh, user=AS_USER, hosts=self.fabric.hostfile)
        script = f"{boot}{self.fabric.rsh} control {shlex.quote(f'{AS_USER} {command}')}"
        done = subprocess.run([*self.fabric.control, "sh", "-ec", script], env=self.env, text=True,
                              cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True,
                              timeout=300)
        logs = "".join(path.read_text() for path in self.folder.glob("*.log"))
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr + logs)
        return done.stdout

    def lines(self, name):
        return sorted(line.split() for line in (self.folder / name).read_text().splitlines())

    def test_the_tree_loads_in_slurmctld(self):
        self.write("show.sh", """scontrol show topology |
            sed -n 's/.*Level=\\(.\\).* Nodes=\\([^ ]*\\).*/\\1 \\2/p' |
            while read -r level nodes; do echo $level $(scontrol show hostnames $nodes); done""")
        shown = sorted(line.split() for line in self.on_slurm("sh show.sh").splitlines())
        self.assertEqual(shown, [*sorted(["0", *rack] for rack in self.fabric.racks()),
                                 ["1", *self.fabric.hosts]])

    def test_nodes_that_the_snapshot_lacks_stay_schedulable(self):
        self.write("part.conf", "SwitchName=rack Nodes=node[000-002].example.org\n")
        self.write("job.sh", """export NETPLACE_DB=$PWD/part.db
            netplace import part.conf >/dev/null
            netplace export --format slurm >new.conf
            mv new.conf topology.conf
            scontrol reconfigure
            until scontrol show topology | grep -q root-hosts; do sleep 0.2; done
            salloc --nodes=8 printenv SLURM_JOB_NODELIST""")
        self.assertEqual(self.on_slurm("sh -e job.sh").split(), ["node[000-007]"])

    def test_six_hosts_of_an_allocation_of_eight_run_in_order(self):
        job = "--nodes 6 --gpus-per-node 2 --pin 0=node005"
        placed = self.netplace("place", *job.split(), "--format", "slurm")
        self.write("FILE", placed.stdout)
        hosts = placed.stdout.split()[::2]
        self.assertNotIn("node000", hosts)
        advised = placed.stderr.splitlines()[-1].replace("COMMAND", "sh plain.sh")
        self.write("plain.sh", "printf '%02d %s\\n' $SLURM_PROCID $(hostname)")
        self.write("rank.sh", "printf '%02d %s\\n' $RANK \"$(hostname) $NODE_RANK $LOCAL_RANK "
                              "$WORLD_SIZE $MASTER_ADDR\"")
        self.write("stock.sh", "echo $SLURM_NODEID $(hostname) $SLURM_JOB_NUM_NODES "
                               "$(scontrol show hostnames \"$SLURM_JOB_NODELIST\" | head -n 1)")
        self.write("job.sh", f"""{advised} >advised
            netplace run {job} -- sh rank.sh >ranks
            netplace run {job} --per host -- sh stock.sh >stock
            netplace run {job} -- sh -c 'exit 7' || echo $? >status""")
        self.on_slurm("salloc --nodes=8 --exclusive --ntasks-per-node=1 sh -e job.sh")
        self.assertEqual(self.lines("advised"), [[f"{r:02}", hosts[r // 2]] for r in range(12)])
        self.assertEqual(self.lines("ranks"), [[f"{r:02}", hosts[r // 2], str(r // 2), str(r % 2),
                                                "12", "node005"] for r in range(12)])
        self.assertEqual(self.lines("stock"),
                         [[str(i), hosts[i], "6", "node005"] for i in range(6)])
        self.assertNotEqual(self.lines("status"), [])

    def test_srun_starts_agents_on_the_allocation_for_each_engine(self):
        self.env.update(OMPI_MCA_btl="tcp,self", OMPI_MCA_pml="ob1", TMPDIR=str(self.folder))
        if SANITIZED:
            self.env["ASAN_OPTIONS"] = "detect_leaks=0"  # Open MPI's own
        self.write("job.sh", """export NETPLACE_DB=$PWD/allocation.db
            for way in "--engine tcp" "--engine mpi" "--launcher mpirun"; do
                netplace probe $way --max-time 20s --format json | tr -d '\n\t '; echo
            done >probes
            srun --overlap netplace probe 2>refusals >/dev/null || true
            until [ -z "$(squeue -hs | grep netplace)" ]; do sleep 0.2; done""")
        self.on_slurm("salloc --nodelist=node[001-003] --nodes=3 --exclusive sh -e job.sh")
        probes = [json.loads(line) for line, in self.lines("probes")]
        self.assertEqual([(probe["engine"], probe["hosts"]) for probe in probes],
                         [("tcp", 3), ("mpi", 3), ("tcp", 3)])
        self.assertEqual([fault for probe in probes for fault in probe["faults"]
                          if fault["health"] != "slow"], [])
        self.assertEqual((self.folder / "refusals").read_text().count("Run netplace once"), 2)

    def test_the_sbatch_example_probes_and_avoids_the_slow_host(self):
        self.write("rank.sh", "echo rank $RANK $(hostname) $MASTER_ADDR")
        self.write("train.sbatch", (SOURCE / "deploy" / "slurm" / "train.sbatch").read_text())
        self.write("submit.sh", """sbatch --output=job.log train.sbatch sh rank.sh
            while [ -n "$(squeue -h)" ]; do sleep 0.2; done""")
        self.on_slurm("sh -e submit.sh")
        output = (self.folder / "job.log").read_text()
        ranks = sorted(re.findall(r"^rank (\d) (\S+) (\S+)$", output, re.MULTILINE))
        hosts = [host for _, host, _ in ranks]
        self.assertEqual(len(set(hosts) - set(self.fabric.slow)), 6, output)
        self.assertEqual({master for _, _, master in ranks}, {hosts[0]})
