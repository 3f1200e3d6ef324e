"""Kubernetes nodes, Slurm's topologies and host files, and merges of their wiring."""

import json

from tests.matrix.files import FormatTest

RACKS = "SwitchName=s1 Nodes=n[1-4]\nSwitchName=s2 Nodes=n[5-8]\nSwitchName=top Switches=s[1-2]\n"
BLOCKS = "BlockName=b1 Nodes=n[1-2]\nBlockName=b2 Nodes=n[3-4]\nBlockName=b3 Nodes=n[5-8]\n"


def node(name, labels=None, capacity=8, allocatable=None, taint=None, resource="nvidia.com/gpu"):
    def amount(count):
        return {} if count is None else {resource: str(count)}
    return {"kind": "Node",
            "metadata": {"name": name, "labels": {"topology.kubernetes.io/zone": "z",
                                                  **(labels or {})}},
            "spec": {"taints": [{"key": taint, "effect": "NoSchedule"}] if taint else []},
            "status": {"capacity": amount(capacity),
                       "allocatable": amount(capacity if allocatable is None else allocatable)}}


class SchedulerTest(FormatTest):
    def read(self, text, *flags):
        return self.load(self.write("file", text), *flags).stderr

    def nodes(self, *items, flags=()):
        return self.read({"kind": "List", "items": items}, *flags)

    def lines(self, form, *flags):
        return self.export(form, *flags).splitlines()[1:]


class Kubernetes(SchedulerTest):
    def test_only_nodes_that_can_run_the_job_are_placed(self):
        notes = self.nodes(node("dead", allocatable=0), node("short", allocatable=7),
                           node("going", taint="ToBeDeletedByClusterAutoscaler"),
                           node("mig", {"nvidia.com/gpu.product": "A100-MIG-1g.10gb"}, 56),
                           node("driverless", {"nvidia.com/gpu.count": "8"}, 0),
                           node("a", taint="nvidia.com/gpu"), node("b", taint="team"))
        self.assertIn("The taint team is on 1 of the nodes", notes)
        self.assertEqual(self.placed(2), ["a", "b"])
        self.netplace("place", "--nodes=3", "--gpus-per-node=1", status=3)
        self.nodes(node("dead"), node("a", allocatable=0), flags=["--merge"])
        self.assertEqual(self.placed(2), ["b", "dead"])

    def test_a_labelled_gpu_that_no_plugin_offers_does_not_work(self):
        model = {"cloud.google.com/gke-accelerator": "nvidia-h100-80gb"}
        self.assertIn("Of b, Kubernetes says that none of its GPUs is allocatable",
                      self.nodes(node("a", model), node("b", model, None)))

    def test_taints_are_noted_on_the_nodes_that_a_job_could_get(self):
        for labels in {}, {"nvidia.com/gpu.count": "8"}:
            said = self.nodes(node("a", labels, None, taint="team"), node("b", labels, None))
            self.assertIn("The taint team is on 1 of the nodes", said)
        self.assertNotIn("taint", self.nodes(node("a", None, None, taint="system"), node("b")))

    def test_shared_gpus_count_once(self):
        for item in (node("a", {"nvidia.com/gpu.count": "8", "nvidia.com/gpu.replicas": "4"}, 32),
                     node("a", {"nvidia.com/gpu.replicas": "2"}, 16,
                          resource="nvidia.com/gpu.shared"),
                     node("a", {"cloud.google.com/gke-max-shared-clients-per-gpu": "3"}, 24),
                     node("a", {"nvidia.com/gpu.count": "8"}, None)):
            self.nodes(item)
            self.assertEqual(self.netplace("place", "--nodes=1").stdout, "a slots=8\n")

    def test_labels_give_the_model_and_the_memory(self):
        self.nodes(node("a", {"nvidia.com/gpu.product": "NVIDIA-H100",
                              "nvidia.com/gpu.memory": "81559"}),
                   node("b", {"cloud.google.com/gke-accelerator": "nvidia-h100-80gb"}),
                   node("c", {"amd.com/gpu.vram": "192G"}, resource="amd.com/gpu"),
                   node("d", {"karpenter.k8s.aws/instance-gpu-memory": "40960"}))
        self.assertEqual(self.placed(2, "--gpu-model=h100"), ["a", "b"])
        self.assertEqual(self.placed(3, "--gpu-memory=80GB"), ["a", "b", "c"])

    def test_every_providers_leaves(self):
        for upper, leaf in (("oci.oraclecloud.com/rdma.hpc_island_id", "rdma.local_block_id"),
                            ("topology.nebius.com/gpu-cluster-id", "tier-1"),
                            ("ib.coreweave.cloud/fabric", "leafgroup"),
                            ("backend.coreweave.cloud/fabric", "leafgroup"),
                            ("crusoe.ai/ib.partition.id", "pod.id"),
                            ("alibabacloud.com/point-of-delivery", "asw-id"),
                            ("network.topology.nvidia.com/spine", "block")):
            key = f"{upper.split('/')[0]}/{leaf}"
            self.nodes(*[node(f"n{i}", {upper: "u", key: f"l{i % 2}", "x/rack": str(i)})
                         for i in range(4)],
                       node("n4", {upper: "no-imds-data", key: "no-imds-data"}))
            self.assertEqual(self.leaves(), ["n4", "n[0,2]", "n[1,3]"], upper)

    def test_no_job_spans_two_fabrics(self):
        self.nodes(*[node(f"n{i}", {"ib.coreweave.cloud/fabric": f"f{i % 2}"}) for i in range(4)])
        self.netplace("place", "--nodes=3", status=3)

    def test_nvlink_domains_come_out_as_blocks(self):
        for key in "nvidia.com/gpu.clique", "ds.coreweave.com/nvlink.domain":
            self.nodes(*[node(f"n{i}", {key: f"d{i % 2}"}) for i in range(4)])
            self.assertEqual(self.lines("slurm-block"), [
                "BlockName=d0 Nodes=n[0,2]", "BlockName=d1 Nodes=n[1,3]", "BlockSizes=2,4"])


class Aws(SchedulerTest):
    def test_an_ultraserver_is_an_nvlink_domain(self):
        self.read({"Instances": [
            {"InstanceId": f"i-{i}", "NetworkNodes": ["nn-a"], "CapacityBlockId": block}
            for i, block in enumerate(["null", "cb-1", "null", "cb-2", "cb-1"])]})
        self.assertEqual(self.placed(2, "--nvlink-hosts=2"), ["i-1", "i-4"])


class Slurm(SchedulerTest):
    def test_blocks_are_domains_also_beside_a_tree(self):
        for text in BLOCKS, RACKS + BLOCKS:
            self.read(text)
            self.assertEqual(sorted(self.lines("slurm-block")[:3]), BLOCKS.splitlines())
            self.assertEqual(self.placed(4, "--nvlink-hosts=4"), ["n5", "n6", "n7", "n8"])
        self.assertEqual(self.lines("slurm"), RACKS.splitlines())

    def test_scontrol_gives_aggregates_in_place_of_sizes(self):
        blocks = "".join(f"BlockName=b{i} BlockIndex={i} Nodes=n{i} BlockSize=1\n"
                         for i in range(4))
        for key in "AggregatedBlock", "BlockName":
            self.read(blocks + "BlockName=b4 BlockIndex=4 Nodes= BlockSize=1\n"
                      f"{key}=b[0-1] BlockIndex=5 Nodes=n[0-1]\n"
                      f"{key}=b[2-3] BlockIndex=6 Nodes=n[2-3]\n")
            self.assertIn("SwitchName=blocks2-3 Switches=b[2-3]", self.lines("slurm"))

    def test_the_smallest_switch_wins_and_separate_fabrics_stay_apart(self):
        self.read("SwitchName=eth Nodes=n[1-4]\nSwitchName=a Nodes=n[1,3]\n"
                  "SwitchName=b Nodes=n[2,4]\nSwitchName=far Nodes=m[1-2]\n")
        self.assertEqual(self.lines("slurm"),
                         ["SwitchName=a Nodes=n[1,3]", "SwitchName=b Nodes=n[2,4]",
                          "SwitchName=far Nodes=m[1-2]", "SwitchName=root2 Switches=a,b"])

    def test_the_first_default_topology_is_read(self):
        def tree(name, default):
            return (f"- topology: {name}\n  cluster_default: {default}\n  tree:\n"
                    f"    switches: [{{switch: s, nodes: {name}}}]\n")
        self.read(tree("a", "false") + tree("b", "true") + tree("c", "true"))
        self.assertEqual(self.leaves(), ["b"])
        self.refused("- topology: t\n  torus3d: {toruses: []}\n", "no switches, blocks, rings")

    def test_a_lone_ring_or_torus_keeps_the_places_of_its_nodes(self):
        # As "scontrol show topoconf" prints it.
        torus = ("- topology: t\n  block: {}\n  tree: {}\n  torus3d:\n    toruses:\n"
                 "    - {name: pod, nodes: 'n[2,1,3-6]', dims: {x: 3, y: 2, z: 1}, regions: []}\n")
        for text, size in (torus, [3, 2, 1]), ("RingName=r Nodes=n[2,1,3-6]\n", [6, 1, 1]):
            self.read(text)
            snapshot = self.netplace_json("export")
            self.assertEqual(snapshot["fabric"]["torus"]["size"], size)
            self.assertEqual([snapshot["hosts"][host]["name"][1:]
                              for host in snapshot["fabric"]["torus"]["host_at"]], list("213456"))

    def test_several_rings_or_toruses_are_blocks(self):
        for text in (
                "RingName=a Nodes=n[3,1] RingSize=2\nRingName=b Nodes=n[2,4] RingSize=2\n",
                "TorusName=a Dims=2x1x1 Nodes=n[1,3]\n  TorusName=a PlacementDims=2x1x1(2) "
                "Anchors=1\nTorusName=b Dims=2x1x1 Nodes=n[2,4]\n",
                "- topology: t\n  torus3d:\n    toruses:\n    - {name: a, nodes: 'n[1,3]'}\n"
                "    - {name: b, nodes: , regions: [{nodes: n2}, {nodes: n4}]}\n"):
            self.assertIn("read as a block", self.read(text))
            self.assertEqual(self.leaves(), ["n[1,3]", "n[2,4]"])

    def test_blocks_that_do_not_pair_off_get_a_size_for_the_whole_cluster(self):
        self.read(BLOCKS)
        self.assertEqual(self.lines("slurm-block")[-1], "BlockSizes=2,4,8")

    def test_an_export_leaves_no_node_out(self):
        self.read({"hosts": {"a.example": {"parent": "s"},
                             "b": {"parent": "s", "health": "unreachable"},
                             "c": {"parent": None, "health": "unreachable"}}})
        self.assertEqual(self.leaves(), ["a.example,b", "c"])
        self.assertIn("--slurm-nodes", self.netplace("export", "--format=slurm").stderr)
        self.assertEqual(self.netplace("export", "--format=slurm", "--slurm-nodes=a").stderr, "")
        self.assertEqual(self.lines("slurm", "--slurm-nodes=a,b,c,cpu[1-2]"),
                         ["SwitchName=root-hosts Nodes=c,cpu[1-2]", "SwitchName=s Nodes=a,b",
                          "SwitchName=root Switches=root-hosts,s"])
        self.assertIn("BlockName=root-hosts Nodes=c,x",
                      self.lines("slurm-block", "--slurm-nodes=x"))


class Merges(SchedulerTest):
    def test_coarser_wiring_replaces_nothing(self):
        self.read(RACKS)
        self.nodes(*[node(f"n{i}") for i in range(1, 10)], flags=["--merge"])
        self.assertEqual(self.leaves(), ["n9", "n[1-4]", "n[5-8]"])

    def test_finer_wiring_of_some_hosts_keeps_the_others(self):
        self.read(RACKS)
        self.read("SwitchName=a Nodes=n[1-2]\nSwitchName=b Nodes=n[3-4]\n"
                  "SwitchName=c Switches=a,b\n", "--merge")
        self.assertEqual(self.leaves(), ["n[1-2]", "n[3-4]", "n[5-8]"])

    def test_other_wiring_replaces_the_old(self):
        self.read(RACKS)
        self.read(RACKS.replace("1-4", "1-3,8").replace("5-8", "4-7"), "--merge")
        self.assertEqual(self.leaves(), ["n[1-3,8]", "n[4-7]"])

    def test_the_same_racks_without_rates_keep_their_rates(self):
        self.read(RACKS, "--uplink-rate=7Gbit/s")
        self.read(RACKS, "--merge")
        self.assertEqual(json.loads(self.export("topology"))["switches"]["s1"]["mbit"], 7000)


class HostFiles(SchedulerTest):
    def place(self, hosts, *flags):
        path = self.write("hosts", hosts)
        return self.netplace("place", "--nodes=2", "--hosts", path, *flags).stdout

    def test_other_spellings_match_and_slots_survive(self):
        self.read(RACKS)
        for hosts in ("n5 slots=4\nn6 slots=4\n", "ubuntu@n5:4\nubuntu@n6:4\n",
                      "n5.example.org\n" * 4 + "n6.example.org\n" * 4, "n1 1\nn5 4\nn6 4\n",
                      "n5 8\nn6 4\n"):
            self.assertEqual(self.place(hosts), "n5 slots=4\nn6 slots=4\n")
        self.assertEqual(self.place("n5:4\nn6:4\n", "--gpus-per-node=2"),
                         "n5 slots=2\nn6 slots=2\n")

    def test_slots_that_count_processors_give_way_to_gpus(self):
        self.nodes(node("a"), node("b"))
        self.assertEqual(self.place("a 96\nb 64\n"), "a slots=8\nb slots=8\n")

    def test_a_repair_keeps_the_ranks_that_slots_gave(self):
        self.read(RACKS)
        record = json.loads(self.place("n[1-4] slots=4", "--reserve", "--format=json"))
        mended = self.netplace("repair", "--placement", record["id"], "--exclude=n1").stdout
        self.assertEqual(mended.split()[1::2], ["slots=4"] * 2)
