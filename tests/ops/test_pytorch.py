"""Real PyTorch over gloo, started by `netplace run` from its launchers' usual command lines."""

import subprocess

from tests.support import conda, topologies
from tests.support.program import SOURCE, ProgramTest
from tools.fabric import Fabric

ORDER = ["node001", "node000"]  # the reverse of what c10d would sort them into
TRAIN = """
import socket, sys, torch
import torch.distributed as dist
dist.init_process_group("gloo")
total = torch.ones(1)
dist.all_reduce(total)
print(f"rank {dist.get_rank()} of {total.item():.0f} on {socket.gethostname()} {sys.argv[1]}")
dist.destroy_process_group()
"""


class TestPyTorch(ProgramTest):
    def setUp(self):
        super().setUp()
        programs = conda.pytorch()
        self.env["PATH"] = f"{programs}:{self.env['PATH']}"
        self.fabric = Fabric(racks=[2]).__enter__()
        self.addCleanup(self.fabric.__exit__)
        topologies.store(self, self.fabric.topology())
        self.write("train.py", TRAIN)

    def check_order(self, *launcher):
        done = self.netplace("run", "--order", ",".join(ORDER), "--launcher=ssh",
                             f"--rsh={self.fabric.rsh}", "--", "GLOO_SOCKET_IFNAME=eth0",
                             f"PATH={self.env['PATH']}", *launcher, "train.py", "--standalone",
                             prefix=self.fabric.control, stdin=subprocess.DEVNULL)
        for rank, host in enumerate(ORDER):
            self.assertIn(f"rank {rank} of 2 on {host} --standalone", done.stdout)
        return done.stderr

    def test_torchrun_keeps_the_order_despite_c10d(self):
        said = self.check_order("torchrun", "--nnodes", "2", "--rdzv_id", "101", "--rdzv_backend",
                                "c10d", "--rdzv_endpoint", "node000:29500")
        self.assertIn("--rdzv_backend c10d", said)

    def test_accelerate_keeps_the_order(self):
        self.check_order("accelerate", "launch", "--multi_gpu", "--num_machines", "1",
                         "--machine_rank", "0")


class TestTraces(ProgramTest):
    MODEL = {"hidden_size": 64, "num_hidden_layers": 4, "num_attention_heads": 4,
             "intermediate_size": 256, "vocab_size": 1, "tie_word_embeddings": False}
    BATCHES = {"dp_replicate=2,dp_shard=2": 4, "dp_replicate=4": 4, "dp_shard=4": 4,
               "pp=2,dp_replicate=2": 8}

    def test_a_real_run_sends_what_its_description_says_and_is_placed_alike(self):
        self.write("config.json", self.MODEL)
        with Fabric(racks=[2, 2, 2], nic=1000, uplink=1000) as fabric:
            topologies.store(self, fabric.topology())
            self.netplace("run", "--nodes=4", "--launcher=ssh", f"--rsh={fabric.rsh}", "--",
                          "GLOO_SOCKET_IFNAME=eth0", "TORCH_FR_BUFFER_SIZE=2000",
                          conda.pytorch() / "python", SOURCE / "tests/support/train.py", 0, 1,
                          "--trace", *self.BATCHES, prefix=fabric.control)
        placed = {}
        for mesh, batch in self.BATCHES.items():
            placed[mesh] = described = self.netplace_json(
                "place", "--mesh", mesh, "--model=config.json", "--fp32", "--backend=gloo",
                "--seq-length=256", "--global-batch", batch)
            traced = self.netplace_json("place", "--trace", f"{mesh}.profile")
            self.assertEqual(traced["hosts"], described["hosts"], mesh)
            for seen, told in zip(traced["job"]["phases"], described["job"]["phases"], strict=True):
                self.assertEqual((seen["pattern"], seen["group_size"]),
                                 (told["pattern"], told["group_size"]), mesh)
                self.assertAlmostEqual(seen["bytes"] / told["bytes"], 1, delta=0.01, msg=mesh)

        mesh = next(iter(self.BATCHES))
        recorded = self.netplace_json("place", "--trace", f"{mesh}.recorder", "--trace-steps=2")
        self.assertEqual(recorded["hosts"], placed[mesh]["hosts"])
        self.assertAlmostEqual(recorded["step_seconds"] / placed[mesh]["step_seconds"], 1,
                               delta=0.01)
