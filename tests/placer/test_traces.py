"""Traces as PyTorch writes them over NCCL, which no test can run. The keys follow its
torch/csrc/profiler/util.cpp and FlightRecorderDetail.hpp. ops/test_pytorch.py has real ones."""

import gzip
import json
import pickle

from tests.support import topologies
from tests.support.program import ProgramTest
from tests.support.server import Server

MIB = 1 << 20
# Rank 0 of tp 2 x dp 32 x pp 4, with two virtual stages. "ends" holds a tied embedding.
GROUPS = {"0": range(256), "tp": range(2), "dp": range(0, 64, 2), "pp": range(0, 256, 64),
          "ends": [0, 192]}
# The profiler's name and the recorder's, the group, MiB in, and the peer.
STEP = [("allreduce", "all_reduce", "tp", 512, None),
        ("send", "send 0->1", "pp", 64, 64), ("recv", "recv 0<-3", "pp", 32, 192),
        ("recv", "recv 0<-1", "pp", 64, 64), ("send", "send 0->3", "pp", 32, 192),
        ("_reduce_scatter_base", "_reduce_scatter_base", "dp", 256, None),
        ("allgather_into_tensor_coalesced", "all_gather_into_tensor_coalesced", "dp", 8, None),
        ("allreduce", "all_reduce", "ends", 3, None), ("broadcast", "broadcast", "0", 9, None),
        ("allreduce", "all_reduce", "0", 4 / MIB, None)]
DESCRIBED = ["--nodes=32", "--gpus-per-node=8", "--tp=2", "--pp=4", "--virtual-stages=2",
             "--tensor-bytes=512MiB", "--pipeline-bytes=64MiB", "--allreduce-bytes=256MiB"]


def profile(steps):
    events = [{"cat": category, "name": f"ProfilerStep#{step}", "ts": 100 * step}
              for step in range(steps + 1) for category in ("user_annotation",
                                                            "gpu_user_annotation")]
    for step in range(steps):
        for name, _, group, mib, peer in STEP:
            ranks = list(GROUPS[group])
            args = {"Collective name": name, "dtype": "BFloat16", "In msg nelems": mib * MIB / 2,
                    "Group size": len(ranks), "Process Group Name": group,
                    "Process Group Ranks": str(ranks[:30])[:-1] + ", ..." * (len(ranks) > 30) + "]",
                    "Global rank start": 0, "Global rank stride": ranks[1]}
            if peer:
                args["Dst Rank" if name == "send" else "Src Rank"] = peer
            events += [{"cat": "cpu_op", "name": "record_param_comms", "ts": 100 * step + 1,
                        "args": args}, {"cat": "kernel", "name": "ncclDevKernel", "args": args}]
    return {"distributedInfo": {"backend": "nccl", "rank": 0, "world_size": 256},
            "traceEvents": events}


def recording(steps):
    frames = [{"name": "train", "line": 7}]
    return {"version": "2.10",
            "pg_config": {name: {"name": name, "desc": "undefined", "ranks": str(list(ranks))}
                          for name, ranks in GROUPS.items()},
            "entries": [{"profiling_name": f"nccl:{name}", "process_group": (group, "undefined"),
                         "input_sizes": [[2, int(mib * MIB / 4)]], "input_dtypes": ["BFloat16"],
                         "frames": frames, "time_created_ns": 1 << 60, "duration_ms": 0.5}
                        for _, name, group, mib, _ in STEP * steps]}


class TestTraces(ProgramTest):
    def setUp(self):
        super().setUp()
        topologies.store(self, topologies.racks(topologies.dealt([f"n{i}" for i in range(40)], 5)))

    def place(self, *flags):
        return self.netplace_json("place", "--gpus-per-node=8", "--effort=fast", *flags)

    def test_one_rank_shows_the_whole_job_in_every_format(self):
        described = self.place(*DESCRIBED)
        for flags in ([self.write("a.json", profile(3))],
                      [self.write("b.json.gz", gzip.compress(json.dumps(profile(1)).encode()))],
                      [self.write("c.json", recording(2)), "--trace-steps=2"],
                      [self.write("d", pickle.dumps(recording(1), 2))],
                      [self.write("e", pickle.dumps(recording(40), 4)), "--trace-steps=40"]):
            traced = self.place("--trace", *flags)
            self.assertEqual([(phase["pattern"], phase["group_size"], phase["bytes"] / MIB)
                              for phase in traced["job"]["phases"]],
                             [("to-next", 4, 64), ("to-previous", 4, 64), ("ring", 32, 256),
                              ("ring", 2, 512)], flags)
            self.assertEqual(traced["hosts"], described["hosts"])
            self.assertEqual(traced["step_seconds"], described["step_seconds"])
            self.assertIn("3 MiB that a rank sends", " ".join(traced["notes"]))

    def test_the_job_outlives_its_trace(self):
        flags = ["--gpus-per-node=8", "--effort=fast", "--trace", self.write("t", profile(1))]
        order = self.write("order", self.netplace("place", *flags).stdout)
        server = ["--server", Server(self).url]
        held = self.netplace_json("place", *flags, "--reserve", *server)
        (self.folder / "t").unlink()
        for again in ["--order", order], ["--placement", held["id"], *server]:
            self.assertEqual(self.netplace_json("repair", *again)["job"], held["job"])

    def test_what_cannot_be_read_is_refused_with_its_cause(self):
        whole = pickle.dumps(recording(1))
        for content, flags, cause in [
                (whole[:-9], [], "not a whole pickle"),
                (pickle.dumps(range(3)), [], "pickle of plain data"),
                ({"hosts": []}, [], "neither a trace"),
                ({"traceEvents": []}, [], "no distributedInfo"),
                (profile(0), [], "no exchange between ranks"),
                (whole, ["--tp=2"], "does not go with --tp"),
                (whole, ["--nodes=3"], "has 256 ranks"),
                (whole, ["--measured-step=9s"], "needs --trace-steps")]:
            self.assertIn(cause, self.netplace("place", "--gpus-per-node=8", "--trace",
                                               self.write("t", content), *flags, status=2).stderr)
