"""A small model in real PyTorch over gloo, whose layers sleep where a GPU would compute.

    train.py SECONDS_OF_COMPUTE STEPS [--trace] MESH...

Rank 0 prints each mesh and its median step. `--trace` leaves the profiler's traces in MESH.profile,
and the flight recorder's dumps of the first mesh in MESH.recorder."""

import json
import statistics
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import PipelineStage, Schedule1F1B

CONFIG = json.loads(Path("config.json").read_text())
HIDDEN, LAYERS = CONFIG["hidden_size"], CONFIG["num_hidden_layers"]
TOKENS, MICROBATCHES = 256, 4


class Compute(torch.autograd.Function):
    @staticmethod
    def forward(context, x, seconds):
        context.seconds = seconds
        time.sleep(seconds / 3)
        return x.clone()

    @staticmethod
    def backward(context, gradient):
        time.sleep(context.seconds * 2 / 3)
        return gradient, None


class Layer(nn.Module):
    """Has the weights of a Llama layer, and uses them on one token."""

    def __init__(self, seconds):
        super().__init__()
        self.seconds = seconds
        self.blocks = nn.ModuleList(nn.Linear(HIDDEN, width, bias=False) for width in
                                    (4 * HIDDEN, 3 * CONFIG["intermediate_size"]))

    def forward(self, x):
        return Compute.apply(x + sum(block(x[:, :1]).mean() for block in self.blocks), self.seconds)


def make_step(mesh, seconds):
    sizes = dict(zip(mesh.mesh_dim_names, mesh.shape))
    stages = sizes.get("pp", 1)
    batches = MICROBATCHES if stages > 1 else 1
    model = nn.Sequential(*(Layer(seconds * stages / LAYERS / batches)
                            for _ in range(LAYERS // stages)))
    if "dp_shard" in sizes:
        for part in (*model, model):
            fully_shard(part, mesh=mesh)
    else:
        model = nn.parallel.DistributedDataParallel(model, process_group=mesh.get_group(-1))
    batch = torch.ones(batches, TOKENS, HIDDEN)
    if stages == 1:
        return lambda: model(batch).mean().backward()
    stage = PipelineStage(model, mesh.get_local_rank("pp"), stages, torch.device("cpu"),
                          group=mesh.get_group("pp"))
    schedule = Schedule1F1B(stage, batches, loss_fn=nn.functional.mse_loss)
    return lambda: schedule.step(*[batch][:stage.is_first], target=batch if stage.is_last else None)


def timed(step):
    dist.barrier()
    start = time.monotonic()
    step()
    dist.barrier()
    return time.monotonic() - start


def rank_file(folder, name):
    Path(folder).mkdir(exist_ok=True)
    return Path(folder, name.format(dist.get_rank()))


def profile(step, path):
    schedule = torch.profiler.schedule(wait=0, warmup=0, active=9)
    with torch.profiler.profile(record_shapes=True, schedule=schedule) as profiler:
        for _ in range(2):
            step()
            profiler.step()
    profiler.export_chrome_trace(str(path))


def main(seconds, steps, *words):
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    for number, name in enumerate(word for word in words if word != "--trace"):
        axes, sizes = zip(*(part.split("=") for part in name.split(",")))
        mesh = init_device_mesh("cpu", tuple(map(int, sizes)), mesh_dim_names=axes)
        step = make_step(mesh, float(seconds))
        step()
        median = statistics.median(timed(step) for _ in range(int(steps)))
        if dist.get_rank() == 0:
            print(name, median, flush=True)
        if "--trace" in words and number == 0:
            rank_file(f"{name}.recorder", "rank_{}").write_bytes(
                torch._C._distributed_c10d._dump_fr_trace())
        if "--trace" in words:
            profile(step, rank_file(f"{name}.profile", "rank{}.json.gz"))
        dist.barrier()
        for group in mesh.get_all_groups() if mesh.ndim > 1 else ():
            dist.destroy_process_group(group)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
