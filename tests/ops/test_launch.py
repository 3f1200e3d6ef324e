"""Launch files and `netplace run`, with real launchers on an emulated network."""

import json
import os
import shutil
import signal
import subprocess

from tests.support import conda, topologies
from tests.support.program import NETPLACE, ProgramTest
from tests.support.server import wait_for
from tools.fabric import Fabric

# mpirun starts on node000, which it would give rank 0.
JOB = ["--nodes=4", "--gpus-per-node=2", "--pin=0=node003", "--require=node000"]
WIRING = """\tGPU0\tGPU1\tNIC0\tNIC1\tCPU Affinity\tNUMA Affinity
GPU0\t X \tNV4\tSYS\tPIX\t0\t0
GPU1\tNV4\t X \tPIX\tSYS\t0\t0
NIC0: mlx5_0
NIC1: mlx5_1
"""


class TestFiles(ProgramTest):
    def setUp(self):
        super().setUp()
        nics = [{"device": "bond0", "address": "192.0.2.7"}]
        topologies.store(self, topologies.racks({"rack": ["a", "b"]}),
                         b={"facts": {"gpu-topology": WIRING}, "nics": nics,
                            "aliases": {"hostname": "ip-192-0-2-7"}})

    def place(self, form, *flags):
        return self.netplace("place", "--nodes=2", "--gpus-per-node=2", "--pin=0=b", "--format",
                             form, *flags).stdout.splitlines()

    def test_each_launcher_gets_its_own_form(self):
        self.assertEqual(self.place("deepspeed"), ["b slots=2", "a slots=2"])
        self.assertEqual(self.place("slurm"), ["b", "b", "a", "a"])
        self.assertEqual(self.place("torchrun")[1],
                         "a torchrun --rdzv-backend=static --nnodes=2 --node-rank=1 "
                         "--nproc-per-node=2 --master-addr=192.0.2.7 --master-port=29500")

    def test_nccl_variables_come_only_on_request_and_for_a_whole_host(self):
        self.assertNotIn("NCCL", "".join(self.place("env")))
        ranks = [dict(word.split("=", 1) for word in line.split()[1:])
                 for line in self.place("env", "--nccl-interfaces")]
        self.assertEqual([rank.get("NCCL_IB_HCA") for rank in ranks],
                         ["=mlx5_0,mlx5_1"] * 2 + [None] * 2)
        self.assertEqual([rank.get("NETPLACE_NIC") for rank in ranks],
                         ["mlx5_1", "mlx5_0", None, None])
        self.assertEqual(ranks[0]["NCCL_SOCKET_IFNAME"], "=bond0")

    def test_a_job_file_names_files_beside_it_and_yields_to_flags(self):
        self.write("jobs/config.json", {"n_embd": 64, "n_layer": 2, "n_head": 4, "vocab_size": 64})
        path = self.write("jobs/job.json", {"nodes": 2, "gpus_per_node": 4, "tp": 2, "pp": 2,
                                            "model": "config.json", "global_batch": 8,
                                            "seq_length": 16})
        job = self.netplace_json("place", "--job", path, "--tp=4")["job"]
        self.assertEqual((job["tp"], job["pp"], job["dp"]), (4, 2, 1))
        self.assertEqual(job["phases"][1]["bytes"], 8 * 16 * 64 * 2)
        wrong = self.netplace("place", "--job", self.write("j.json", {"node": 2}), status=2)
        self.assertIn("j.json: there is no option --node; did you mean --nodes", wrong.stderr)
        wrong = self.netplace("place", "--job", self.write("j.json", {"exclude": "a"}), status=2)
        self.assertIn("--exclude does not go in a job file", wrong.stderr)

    def test_torchrun_is_started_once_on_each_host(self):
        plan = self.netplace("run", "--order=x,y", "--gpus-per-node=8", "--launcher=ssh",
                             "--dry-run", "--format=json", "--", "/opt/bin/torchrun", "train.py")
        self.assertEqual(json.loads(plan.stdout)["per"], "host")
        self.assertIn("PET_NPROC_PER_NODE=8", plan.stdout)

    def plan(self, *command, status=0):
        return self.netplace("run", "--order=x,y", "--gpus-per-node=8", "--launcher=srun",
                             "--dry-run", "--format=json", "--", *command, status=status)

    def test_a_launcher_is_found_behind_any_wrapper(self):
        self.env["TMPDIR"] = str(self.folder)
        for per, command in [("host", "env A=1 torchrun t.py"), ("host", "A=1 torchrun t.py"),
                             ("host", "uv run accelerate launch t.py"),
                             ("host", "python -m torch.distributed.launch t.py"),
                             ("host", "deepspeed --hostfile h t.py"),
                             ("rank", "python t.py --strategy deepspeed --fast"),
                             ("rank", "pip show deepspeed torch"),
                             ("rank", "conda run -n deepspeed python t.py")]:
            self.assertEqual(json.loads(self.plan(*command.split()).stdout)["per"], per, command)

    def test_deepspeed_gets_a_hostfile_and_its_node_rank(self):
        self.env["TMPDIR"] = str(self.folder)
        self.write("deepspeed", '#!/bin/sh\necho "$@"; cat "${4#*=}"\n')
        (self.folder / "deepspeed").chmod(0o755)
        plan = self.plan("./deepspeed", "--num_gpus", "8", "--num_nodes", "9", "t.py")
        said = subprocess.check_output(json.loads(plan.stdout)["commands"][0][-3:], text=True,
                                       cwd=self.folder, env=self.env | {"SLURM_PROCID": "1"})
        self.assertRegex(said, "^--num_gpus 8 --no_ssh --hostfile=.* --node_rank=1 --master_addr=x "
                         "--master_port=29500 t.py\\nnode1 slots=8\\nnode2 slots=8\\n$")

    def test_a_script_that_would_discard_the_order_is_refused(self):
        for cause, script in [
                ("--rdzv_backend c10d", "torchrun --nnodes 2 \\\n  --rdzv_backend c10d t.py"),
                ("NODE_RANK=0", "export NODE_RANK=0\ntorchrun --node_rank $NODE_RANK t.py"),
                ("--master_addr=gpu7", "torchrun --master_addr=gpu7 t.py"),
                ("Accelerate without --machine_rank", "accelerate launch t.py"),
                ("DeepSpeed without --no_ssh", "deepspeed --num_gpus 8 t.py")]:
            self.write("train", f"#!/usr/bin/env bash\n{script}\n")
            self.assertIn(cause, self.plan("bash", "train", status=2).stderr)

    def test_a_script_that_keeps_the_order_starts_as_its_launcher_needs(self):
        self.env["TMPDIR"] = str(self.folder)
        for per, script in [("host", "# --standalone\nMASTER_ADDR=${MASTER_ADDR:-a}\ntorchrun t"),
                            ("host", "accelerate launch --machine_rank $NODE_RANK t.py"),
                            ("rank", "python t.py --strategy deepspeed --fast")]:
            self.write("train.sh", f"{script}\n")
            self.assertEqual(json.loads(self.plan("sh", "train.sh").stdout)["per"], per, script)

    def test_a_launcher_after_sh_c_gets_its_flags_and_the_rest_stays_as_typed(self):
        self.env["TMPDIR"] = str(self.folder)
        self.write("torchrun", '#!/bin/sh\nprintf "[%s]" "$A" "$@" >&2\n')
        (self.folder / "torchrun").chmod(0o755)
        plan = self.plan("sh", "-ec", "echo torchrun 'a  b'; true install -U deepspeed x && A=1 "
                         "./torchrun --rdzv_backend c10d \\\n --rdzv_endpoint \"$(echo a b):1\" "
                         "--nproc_per_node $((2 * (1 + 3))) t.py 'c; d' 2>&1|cat")
        self.assertIn("--rdzv_backend c10d", plan.stderr)
        said = subprocess.check_output(json.loads(plan.stdout)["commands"][0][-3:], text=True,
                                       cwd=self.folder, env=self.env | {"SLURM_PROCID": "1"})
        self.assertEqual(said, "torchrun a  b\n[1][--nproc_per_node][8][--rdzv_backend=static]"
                         "[--nnodes=2][--node_rank=1][--master_addr=x][--master_port=29500]"
                         "[t.py][c; d]")

    def test_a_dry_run_over_ssh_shows_the_script_as_it_runs(self):
        printed = self.netplace("run", "--order=y,x", "--gpus-per-node=2", "--launcher=ssh",
                                "--dry-run", "--", "sh", "-c", "echo $RANK $NODE_RANK").stdout
        self.assertIn("# x runs tasks 2 to 3\n", printed)
        self.assertEqual(subprocess.check_output(["sh", "-c", printed], text=True,
                                                 env=self.env | {"NETPLACE_TASK": "3"}), "3 1\n")

    def test_a_dry_run_leaves_the_hostfile_that_it_names(self):
        self.env["TMPDIR"] = str(self.folder)
        printed = self.netplace("run", "--order=y,x", "--gpus-per-node=2", "--launcher=srun",
                                "--dry-run", "--", "true").stdout
        hostfile, = self.folder.glob("netplace-hosts-*")
        self.assertIn(f"SLURM_HOSTFILE={hostfile}", printed)
        self.assertEqual(hostfile.read_text().split(), ["y", "y", "x", "x"])


class TestLaunchers(ProgramTest):
    def setUp(self):
        super().setUp()
        self.fabric = Fabric(racks=[3, 3]).__enter__()
        self.addCleanup(self.fabric.__exit__)
        self.here = [*self.fabric.on("node000"), "unshare", "--uts", "sh", "-c",
                     'hostname node000 && exec "$@"', "sh"]
        topologies.store(self, self.fabric.topology())
        self.hosts = self.netplace_json("place", *JOB)["hosts"]
        self.env.update(OMPI_ALLOW_RUN_AS_ROOT="1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM="1",
                        OMPI_MCA_plm_rsh_agent=self.fabric.rsh, TMPDIR=str(self.folder),
                        PRTE_MCA_plm_ssh_agent=self.fabric.rsh)

    def expected(self, rest=lambda rank: ""):
        return [f"{rank} {self.hosts[rank // 2]}{rest(rank)}" for rank in range(8)]

    def follow_advice(self, form, label, command, *flags):
        placed = self.netplace("place", *JOB, "--format", form, *flags)
        self.write("FILE", placed.stdout)
        advice, = [line.replace(label + ": ", "") for line in placed.stderr.splitlines()
                   if label in line]
        self.write("rank.sh", command)
        done = subprocess.run([*self.here, "sh", "-c", advice.replace("COMMAND", "sh rank.sh")],
                              env=self.env, cwd=self.folder, stdin=subprocess.DEVNULL, text=True,
                              capture_output=True, timeout=300)
        self.assertEqual(done.returncode, 0, advice + done.stderr)
        return sorted(done.stdout.splitlines())

    def run_ranks(self, *flags):
        script = 'echo "$RANK $(hostname) $NODE_RANK $LOCAL_RANK $MASTER_ADDR $0"'
        done = self.netplace("run", *JOB, f"--rsh={self.fabric.rsh}", *flags, "--", "sh", "-c",
                             script, "it's $a : word", prefix=self.here, stdin=subprocess.DEVNULL)
        self.assertEqual(sorted(done.stdout.splitlines()), self.expected(
            lambda rank: f" {rank // 2} {rank % 2} node003 it's $a : word"))
        self.assertEqual(list(self.folder.glob("netplace-hosts-*")), [])

    def check_open_mpi(self):
        version = subprocess.check_output(["mpirun", "--version"], env=self.env, text=True)
        label = "Open MPI " + version.split(") ")[1][0]
        say = "echo $OMPI_COMM_WORLD_RANK $(hostname)"
        self.assertEqual(self.follow_advice("openmpi", label, say), self.expected())
        cpus = subprocess.check_output("nproc", text=True).strip()
        self.assertEqual(self.follow_advice("rankfile", label, say + " $(nproc)"),
                         self.expected(lambda _: f" {cpus}"))
        self.assertEqual(self.follow_advice("rankfile", label, say + " $(nproc)", "--gpu-topology",
                                            self.write("wiring", WIRING)),
                         self.expected(lambda _: " 1"))
        self.run_ranks("--launcher=mpirun")

    def test_the_systems_open_mpi_keeps_the_order(self):
        self.check_open_mpi()

    def test_open_mpi_5_keeps_the_order(self):
        self.env["PATH"] = f"{conda.install('openmpi5', 'mpirun', 'openmpi>=5')}:{self.env['PATH']}"
        self.check_open_mpi()

    def test_ssh_keeps_the_order(self):
        self.run_ranks("--launcher=ssh")
        (self.folder / "bin").mkdir()
        shutil.copy(self.fabric.rsh, self.folder / "bin" / "ssh")
        self.env["PATH"] = f"{self.folder / 'bin'}:{self.env['PATH']}"
        self.assertEqual(self.follow_advice("env", "while read", "echo $RANK $(hostname)"),
                         self.expected())

    def test_ranks_get_their_seats(self):
        done = self.netplace("run", *JOB, "--launcher=ssh", f"--rsh={self.fabric.rsh}", "--bind",
                             "--gpu-topology", self.write("wiring", WIRING), "--", "sh", "-c",
                             "echo $RANK $(hostname) $NETPLACE_NIC $(nproc)", prefix=self.here)
        self.assertEqual(sorted(done.stdout.splitlines()),
                         self.expected(lambda rank: f" mlx5_{1 - rank % 2} 1"))

    def test_one_failing_rank_ends_the_job_with_its_status(self):
        done = self.netplace("run", *JOB, "--launcher=ssh", f"--rsh={self.fabric.rsh}", "--", "sh",
                             "-c", "[ $RANK = 5 ] && exit 7; sleep 600", prefix=self.here, status=7)
        self.assertIn(f"ended on {self.hosts[2]}", done.stderr)
        wait_for(lambda: not self.fabric.processes(), "the ranks to end")

    def test_a_failure_is_seen_even_if_sigchld_was_ignored(self):
        self.netplace("run", *JOB, "--launcher=ssh", f"--rsh={self.fabric.rsh}", "--", "sh", "-c",
                      "exit 7", prefix=[*self.here, "env", "--ignore-signal=CHLD"], status=7)

    def test_a_rank_that_ignores_the_request_to_end_is_killed(self):
        rank = "trap '' TERM; [ $RANK = 5 ] && sleep 1 && exit 7; exec sleep 600 >&- 2>&-"
        self.netplace("run", *JOB, "--launcher=ssh", f"--rsh={self.fabric.rsh}", "--", "sh", "-c",
                      rank, prefix=self.here, status=7)
        wait_for(lambda: not self.fabric.processes(), "the ranks to end")

    def test_no_rank_outlives_a_killed_netplace(self):
        script = "echo $$ >pid; exec \"$@\""
        job = subprocess.Popen([*self.fabric.control, "sh", "-c", script, "sh", NETPLACE, "run",
                                *JOB, "--launcher=ssh", f"--rsh={self.fabric.rsh}", "--quiet", "--",
                                "sh", "-c", "echo up; sleep 600"], env=self.env, cwd=self.folder,
                               stdout=subprocess.PIPE)
        with job:
            self.assertEqual([job.stdout.readline() for _ in range(8)], [b"up\n"] * 8)
            os.kill(int((self.folder / "pid").read_text()), signal.SIGKILL)
        wait_for(lambda: not self.fabric.processes(), "the ranks to end")
