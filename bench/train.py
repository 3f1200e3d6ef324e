"""Real PyTorch over gloo, started by `netplace run` on 8 of 12 emulated hosts, in racks of 4 whose
uplinks have a NIC's 100 Mbit/s. The model has 1M parameters, and sleeps where a GPU would compute.
The hosts are probed. Each job is described by its mesh and its config.json, and calibrated with its
step on the first 8 hosts. A gain is that step over the step in netplace's order. "Traced" says
whether the profiler's traces give the same order as the description, both with no calibration."""

import importlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bench.common import NETPLACE, SOURCE, netplace, print_table, run, scratch
from tools.fabric import Fabric

COMPUTE_SECONDS = 1.5
STEPS = 3
MODEL = {"hidden_size": 128, "num_hidden_layers": 4, "num_attention_heads": 4,
         "intermediate_size": 512, "vocab_size": 1, "tie_word_embeddings": False}
JOBS = {"dp_replicate=8": 8, "dp_shard=8": 8, "dp_replicate=2,dp_shard=4": 8,
        "pp=2,dp_replicate=4": 16}  # with the global batch


def train(fabric: Fabric, order: list[str], *words: str) -> dict[str, float]:
    python = importlib.import_module("tests.support.conda").pytorch() / "python"
    printed = run(*fabric.control, NETPLACE, "run", "--db=db", "--order", ",".join(order),
                  "--launcher=ssh", "--rsh", fabric.rsh, "--", "GLOO_SOCKET_IFNAME=eth0", python,
                  SOURCE / "tests/support/train.py", COMPUTE_SECONDS, STEPS, *words)
    return {line.split()[0]: float(line.split()[1]) for line in printed.splitlines()}


def place(*flags: str) -> Any:
    return json.loads(netplace("db", "place", "--format=json", *flags))


def rows(fabric: Fabric) -> Iterator[list[object]]:
    given = train(fabric, fabric.hosts[:8], "--trace", *JOBS)
    described = {mesh: ["--mesh", mesh, "--model=config.json", "--fp32", "--seq-length=256",
                        f"--global-batch={batch}"] for mesh, batch in JOBS.items()}
    placed = {mesh: place(*described[mesh], f"--measured-step={given[mesh]}s") for mesh in JOBS}
    steps: dict[str, float] = {}
    for mesh in JOBS:
        order = placed[mesh]["hosts"]
        if mesh not in steps:  # PyTorch is slow to start, so jobs of one order share a start
            steps |= train(fabric, order, *(job for job in JOBS if placed[job]["hosts"] == order))
        same = place("--trace", f"{mesh}.profile")["hosts"] == place(*described[mesh])["hosts"]
        step, predicted = steps[mesh], placed[mesh]["training_step_seconds"]
        yield [mesh, given[mesh], step, given[mesh] / step, given[mesh] / predicted,
               100 * (step / predicted - 1), "same" if same else "other"]


def main() -> None:
    with scratch() as folder, Fabric(racks=[4, 4, 4], nic=100, uplink=100) as fabric:
        os.chdir(folder)
        Path("config.json").write_text(json.dumps(MODEL))
        run(*fabric.control, NETPLACE, "probe", "--db=db", *fabric.flags)
        print_table(["Mesh", "Step as given", "As placed", "Gain", "Predicted", "Error %",
                     "Traced"], rows(fabric))
        os.chdir(SOURCE)
