"""Real PyTorch over gloo, started by `netplace run` from its launchers' usual command lines."""

import subprocess

from tests.support import conda, topologies
from tests.support.program import ProgramTest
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
        programs = conda.install("pytorch", "accelerate", "pytorch-cpu", "accelerate")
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
