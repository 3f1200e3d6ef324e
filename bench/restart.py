"""Real PyTorch under `netplace run --restarts 1 -- torchrun`, on 4 of 6 emulated hosts. One host's
packets are dropped from some step on, and its processes are killed or left to wait. The times are
from then until `run` starts the job again, and until rank 0 has done a step of the new start."""

import contextlib
import importlib
import os
import signal
import subprocess
import time
from pathlib import Path

from bench.common import NETPLACE, print_table, scratch, store_tree
from tools.fabric import Fabric

TRAIN = """
import os, time, torch
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
while True:
    model(torch.ones(64)).sum().backward()
    if os.environ["RANK"] == "0":
        print("step", os.environ["MASTER_PORT"], flush=True)
    time.sleep(0.2)
"""


def recover(folder: Path, position: int, killed: bool) -> list[object]:
    torchrun = importlib.import_module("tests.support.conda").pytorch() / "torchrun"
    (folder / "train.py").write_text(TRAIN)
    with Fabric(racks=[3, 3]) as fabric:
        store_tree(folder / "db", folder, fabric.topology())
        order = fabric.hosts[:4]
        command = [*fabric.control, NETPLACE, "run", "--db=db", "--order", ",".join(order),
                   "--restarts=1", "--rsh", fabric.rsh, "--", "GLOO_SOCKET_IFNAME=eth0", torchrun,
                   "train.py"]
        with subprocess.Popen(command, cwd=folder, text=True, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT) as job:
            def seen(words: str) -> float:
                if not any(words in line for line in job.stdout or ()):
                    raise RuntimeError(f"the job ended before it printed {words}")
                return time.monotonic()

            failed = seen("step 29500")
            fabric.cut(order[position])
            for pid in fabric.processes([order[position]]) if killed else ():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            times = [seen("Starting") - failed, seen("step 29501") - failed]
            job.terminate()
            job.communicate()
    return [position, "killed" if killed else "left", *times]


def main() -> None:
    with scratch() as folder:
        print_table(["Node rank", "Its processes", "Seconds to the restart", "To the next step"],
                    (recover(folder, *case) for case in [(2, True), (0, True), (2, False)]))
