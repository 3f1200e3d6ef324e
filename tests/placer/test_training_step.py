"""The whole training step, against published figures and a user's own."""

import json

from tests.support.program import ProgramTest

LLAMA_70B = {"hidden_size": 8192, "num_hidden_layers": 80, "num_attention_heads": 64,
             "num_key_value_heads": 8, "intermediate_size": 28672, "vocab_size": 128256,
             "tie_word_embeddings": False}
MODEL = ["--model-json", json.dumps(LLAMA_70B), "--global-batch=128", "--seq-length=8192",
         "--nodes=8", "--gpus-per-node=8"]
# NVIDIA/dgxc-benchmarking v25.01 gives 14.72 s for this job on H100s.
PUBLISHED = [*MODEL, "--tp=4", "--pp=4", "--cp=2", "--virtual-stages=5", "--sequence-parallel",
             "--distributed-optimizer", "--overlap-grad-reduce"]


class TestTrainingStep(ProgramTest):
    def setUp(self):
        super().setUp()
        hosts = {f"n{i}": {"parent": f"r{i % 2}", "mbit": 3_200_000} for i in range(8)}
        racks = {f"r{i}": {"parent": "top", "mbit": 400_000} for i in range(2)}
        self.netplace("import", self.write("t.json", {"hosts": hosts, "switches": racks}))

    def test_a_published_step_is_predicted_and_leads_the_answer(self):
        placed = self.netplace_json("place", *PUBLISHED, "--gpu=h100")
        self.assertAlmostEqual(placed["training_step_seconds"] / 14.72, 1, delta=0.15)
        self.assertGreater(placed["given"]["training_step_seconds"],
                           placed["training_step_seconds"])
        self.assertAlmostEqual(placed["job"]["parameters"] / 70.55e9, 1, delta=0.001)
        text = self.netplace("place", *PUBLISHED, "--gpu=h100").stderr
        self.assertIn("GPU hours", text.splitlines()[1])
        self.assertNotIn("does not fit", text)

    def test_without_a_gpu_only_communication_is_claimed(self):
        self.assertNotIn("training_step_seconds", self.netplace_json("place", *PUBLISHED))
        self.assertIn("communication only", self.netplace("place", *PUBLISHED).stderr)

    def test_a_measured_step_calibrates_the_given_order(self):
        placed = self.netplace_json("place", *PUBLISHED, "--measured-step=30s")
        self.assertAlmostEqual(placed["given"]["training_step_seconds"], 30, places=6)
        self.assertLess(placed["training_step_seconds"], 30)
        wrong = self.netplace("place", *PUBLISHED, "--measured-step=1ms", status=2)
        self.assertIn("communication alone", wrong.stderr)

    def test_a_layout_that_cannot_fit_is_named(self):
        self.assertIn("does not fit", self.netplace("place", *MODEL, "--gpu=h100").stderr)

    def test_a_plan_ranks_layouts_that_fit_as_place_prices_them(self):
        layouts = self.netplace_json("plan", *MODEL, "--gpu=h100")["layouts"]
        steps = [layout["training_step_seconds"] for layout in layouts]
        self.assertEqual(steps, sorted(steps))
        self.assertLessEqual(max(layout["job"]["memory_bytes"] for layout in layouts), 80 << 30)
        published = self.netplace_json("place", *PUBLISHED, "--gpu=h100", "--effort=fast")
        self.assertLessEqual(steps[0], published["training_step_seconds"])
        kept = self.netplace_json("plan", *MODEL, "--gpu=h100", "--tp=4", "--pp=4", "--cp=2",
                                  "--virtual-stages=5", "--micro-batch=1")["layouts"]
        self.assertEqual([layout["hosts"] for layout in kept], [published["hosts"]])
        self.assertIn("--pipeline-model-parallel-size 4", kept[0]["megatron"])
        self.assertIn("no layout fits",
                      self.netplace("plan", *MODEL, "--gpu=l4", "--nodes=1", status=3).stderr)

    def test_a_plan_has_flags_for_both_frameworks_and_for_place(self):
        layouts = self.netplace_json("plan", *MODEL, "--gpu=h100", "--pp=4")["layouts"]
        for framework in "megatron", "torchtitan":
            first = next(layout for layout in layouts if framework in layout)
            self.assertRegex(first[framework], "pipeline.(model-)?parallel.(size|degree) 4")
            placed = self.netplace_json("place", *MODEL, "--gpu=h100", "--effort=fast",
                                        *first["netplace"].split())
            self.assertEqual(placed["training_step_seconds"], first["training_step_seconds"])

    def test_ddps_last_bucket_hides_behind_no_amount_of_compute(self):
        def exposed_share(**model):
            placed = self.netplace_json(
                "place", "--nodes=8", "--strategy=ddp", "--compute-time=1h", "--model-json",
                json.dumps(LLAMA_70B | {"hidden_size": 512, "intermediate_size": 2048} | model))
            return (placed["training_step_seconds"] - 3600) / placed["step_seconds"]
        self.assertLess(exposed_share(vocab_size=1), 0.2)
        self.assertGreater(exposed_share(vocab_size=1, num_hidden_layers=1), 0.9)
        self.assertGreater(exposed_share(tie_word_embeddings=True, num_hidden_layers=8), 0.6)

    def test_a_hostfile_remembers_its_job_through_a_repair(self):
        job = ["--nodes=4", "--gpus-per-node=2", "--strategy=hsdp", "--parameters=1B",
               "--measured-step=1min"]
        placed = self.netplace_json("place", *job)
        order = self.write("order", self.netplace("place", *job).stdout)
        mended = self.netplace("repair", "--order", order, "--exclude", placed["hosts"][0]).stdout
        again = self.netplace_json("repair", "--order", self.write("mended", mended))["job"]
        self.assertEqual(again["phases"], placed["job"]["phases"])
        self.assertAlmostEqual(again["compute_seconds"], placed["job"]["compute_seconds"], places=4)
        told = self.netplace_json("repair", "--order", order, "--allreduce-bytes=5")["job"]
        self.assertEqual([phase["bytes"] for phase in told["phases"]], [5])
