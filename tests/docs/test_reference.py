"""The commands of the README and of each reference page run. A page that needs nothing of its own
runs on 64 emulated hosts whose wiring is stored, so a new one is covered with no test written."""

import shutil

from tests.cloud.harness import NO_CLOUD, Aws, CloudTest
from tests.docs.pages import PAGES, commands_of, run_page, shown
from tests.support.agents import script
from tests.support.program import SOURCE, ProgramTest
from tools.fabric import Fabric

SEEDS = SOURCE / "tests" / "fuzz" / "seeds"
HOSTS = [f"gpu{number:02}" for number in range(1, 65)]
ELSEWHERE = {"first-job.md", "api.md", "check.md"}  # test_manual.py
MODEL = {"hidden_size": 4096, "num_hidden_layers": 32, "num_attention_heads": 32,
         "intermediate_size": 14336, "vocab_size": 32000, "num_local_experts": 8,
         "num_experts_per_tok": 2}


class OnEmulatedHosts(ProgramTest):
    @classmethod
    def setUpClass(cls):
        cls.fabric = Fabric(racks=[16] * 4, nic=20, uplink=20, names=HOSTS).__enter__()
        cls.addClassCleanup(cls.fabric.__exit__)

    def setUp(self):
        super().setUp()
        self.env |= NO_CLOUD
        self.configure()
        for name in "hosts", "hosts.txt":
            self.write(name, "\n".join(HOSTS[:4]))
        self.write("hostfile", "\n".join(HOSTS[:16]))
        for name in "torchrun", "python":
            script(self, f"bin/{name}", "#!/bin/sh\necho node $NODE_RANK")
        self.netplace("import", self.write("wiring.json", self.fabric.topology()), "--cluster=lab")

    def configure(self, more=""):
        self.write(".config/netplace/config", f"[all]\nrsh = {self.fabric.rsh}\n{more}\n"
                   "[run]\nlauncher = ssh\n[verify]\nstep-limit = 0.2s\nrepeats = 1\n"
                   "max-bytes = 1KiB\n")

    def follow(self, name, **more):
        return run_page(self, name, self.fabric.control, **more)

    def test_the_other_pages(self):
        own = {name[5:].replace("_", "-") + ".md" for name in dir(self) + dir(OnMockClouds)}
        for name in sorted(PAGES.keys() - own - ELSEWHERE):
            if commands_of(name):
                with self.subTest(name):
                    self.setUp()
                    self.follow(name)

    def test_README(self):
        self.assertEqual(len(set(self.follow("README.md").splitlines())), 16)

    def test_accept(self):
        with Fabric(racks=[2], nic=20, names=HOSTS[:2]) as fabric:
            self.write("hosts.txt", "\n".join(HOSTS[:2]))
            run_page(self, "accept.md", fabric.control,
                     stand_ins={"400Gbit/s": f"1Mbit/s --rsh {fabric.rsh}"})
        self.assertIn("gpu02,,eth0,pass", (self.folder / "evidence.csv").read_text())

    def test_engines(self):
        agent = "netplace-agent --token-file token"
        self.follow("engines.md", stand_ins={agent: (
            f"for host in $(cat hosts); do {self.fabric.rsh} $host exec {agent} >$host.log & "
            "until [ -s $host.log ]; do kill -0 $!; sleep .1; done; done")})

    def test_import(self):
        (self.folder / "nccl-logs").mkdir()
        shutil.copy(SEEDS / "import" / "nccl.log", self.folder / "nccl-logs")
        self.write("pairs.csv", "src,dst,received\na,b,9e9\nb,c,8e9\n")
        self.write("topology.conf", "SwitchName=top Nodes=a,b,c\n")
        self.assertIn("9 Gbit/s", self.follow("import.md"))

    def test_jobs(self):
        self.configure("gpus-per-node = 8")
        self.write("config.json", MODEL)
        self.follow("jobs.md")
        self.netplace("place", "--job", self.write("job.json", shown("jobs.md", '{"nodes"')))

    def test_placement(self):
        (self.folder / "examples").symlink_to(SOURCE / "examples")
        printed = self.follow("placement.md", stand_ins={
            "4GB > hostfile": "4GB 2>&1", "-- COMMAND": "--dry-run -- true", " ID": " 1"})
        self.assertIn(shown("placement.md", "Placed 8 ranks"), printed)

    def test_probing(self):
        self.assertIn("Replayed 20 hosts", self.follow("probing.md"))

    def test_simulator(self):
        self.configure("jobs = 100")
        self.write("jobs.csv", "timestamp,duration,nodes\n0,600,8\n60,600,16\n")
        self.follow("simulator.md")

    def test_schedulers(self):
        """deploy/test_kubernetes.py runs the rest against a real API server."""
        self.env["SLURM_JOB_NODELIST"] = "gpu[01-08]"
        self.assertIn("node 5", self.follow("schedulers.md", until="## Setting up on Kubernetes"))
        self.assertIn("SwitchName=", (self.folder / "topology.conf").read_text())


class OnMockClouds(CloudTest):
    def test_cloud(self):
        """cloud/test_moto.py and test_schemas.py run each vendor's example."""
        user = self.customer(Aws, 24)
        self.folder = user.folder
        self.env = user.env | {"AWS_REGION": "us-east-1"}
        user.cloud.add_bystander({"team": "llm"})
        flags = zip(user.reach[::2], user.reach[1::2])
        user.write(".config/netplace/config", "[cloud acquire]\nyes = true\nno-watchdog = true\n"
                   + "".join(f"{flag[2:]} = {value}\n" for flag, value in flags))
        lease = "$(netplace cloud list | grep -om1 '^np-[0-9a-f]*')"
        run_page(self, "cloud.md", until="## AWS",
                 stand_ins={"gpu-nodes": "gpu", "np-1b785e4fa01a": lease})
        self.assertEqual((user.cloud.mistakes, len(user.cloud.alive())), ([], 0))
