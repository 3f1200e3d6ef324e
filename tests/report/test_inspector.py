"""diagnose --inspector, on logs laid out as the README of NCCL's Inspector plugin describes."""

import json

from tests.support import topologies
from tests.support.program import ProgramTest

HOSTS = ["r0h0", "r0h1", "r0h2", "r0h3"]
BYTES = 1 << 30


class Inspector(ProgramTest):
    def diagnose(self, gbit, delay_s):
        """Each all-reduce moves at `gbit` once the last rank has come; `delay_s` says when."""
        topologies.store(self, topologies.numbered(1, 4))
        for rank, host in enumerate(HOSTS):
            lines = []
            for number in range(20):
                last = max(delay_s(other, number) for other in range(4))
                seconds = 1.5 * BYTES * 8e-9 / gbit + last - delay_s(rank, number)
                lines.append(json.dumps({
                    "header": {"id": "0x5eed", "rank": rank, "n_ranks": 4, "nnodes": 4},
                    "metadata": {"hostname": host, "pid": 100 + rank},
                    "coll_perf": {"coll": "AllReduce", "coll_sn": number,
                                  "coll_msg_size_bytes": BYTES,
                                  "coll_exec_time_us": round(seconds * 1e6),
                                  "coll_busbw_gbs": 1.5 * BYTES / seconds / 1e9}}) + "\n")
            self.write(f"logs/{host}-pid{100 + rank}.log", "".join(lines) + lines[0][:40])
        layers = self.netplace_json("diagnose", "--inspector=logs")["layers"]
        return {found["kind"]: found["evidence"] for layer in layers for found in layer["findings"]}

    def test_a_rank_that_all_wait_for_is_no_slow_link(self):
        found = self.diagnose(90, lambda rank, _: 0.5 * (rank == 2))
        self.assertEqual(len(found["straggler"]), 1)
        self.assertIn("Process 102 on r0h2 came late to 20 of 20", found["straggler"][0])
        self.assertNotIn("slow-collective", found)

    def test_a_slow_link_is_no_straggler_even_if_ranks_take_turns_to_be_late(self):
        found = self.diagnose(30, lambda rank, number: 0.2 * (rank == number % 4))
        self.assertIn("moves 30 Gbit/s, where their NICs carry 100", found["slow-collective"][0])
        self.assertIn("no-straggler", found)

    def test_other_files_are_refused(self):
        topologies.store(self, topologies.numbered(1, 4))
        for text, cause in ("", "no collective"), ("{}\n", "record 1: it lacks"), ("x\n", "JSON"):
            refused = self.netplace("diagnose", "--inspector", self.write("log", text), status=2)
            self.assertIn(cause, refused.stderr)
