"""ibnetdiscover's output, written from lists of cables in the form that its source prints."""

import json
from collections import defaultdict

from tests.matrix.files import FormatTest


def ibnetdiscover(cables):
    """A cable is a switch, a switch or "HOST DEVICE", and maybe a rate."""
    guids, ports = {}, defaultdict(list)
    for near, far, *rate in cables:
        numbers = len(ports[near]) + 1, 1 if " " in far else len(ports[far]) + 1
        for name in near, far:
            guids.setdefault(name, f"{'H' if ' ' in name else 'S'}-{abs(hash(name)):016x}")
        for (own, peer), (port, peer_port) in ((near, far), numbers), ((far, near), numbers[::-1]):
            ports[own].append(f'[{port}]\t"{guids[peer]}"[{peer_port}]\t\t# "{peer}" lid 1 '
                              f'{rate[0] if rate else "4xNDR"}\n')
    return "".join(f'\nvendid=0x2c9\n{"Ca" if " " in name else "Switch"}\t64 "{guids[name]}"\t\t'
                   f'# "{name}"\n{"".join(lines)}' for name, lines in ports.items())


def rail_optimised(units=2, hosts=4, rails=2):
    return [(f"leaf{unit}{rail}", f"n{unit}{host} mlx5_{rail}") for unit in range(units)
            for rail in range(rails) for host in range(hosts)] + \
        [(f"leaf{unit}{rail}", f"spine{spine}") for unit in range(units) for rail in range(rails)
         for spine in (0, 0, 1)]


class Ibnetdiscover(FormatTest):
    def read(self, *subnets):
        files = [self.write(f"net{i}", ibnetdiscover(cables)) for i, cables in enumerate(subnets)]
        self.notes = self.load(*files).stderr
        return json.loads(self.export("topology"))

    def uplinks(self, tree):
        return {name: (link["parent"], link.get("mbit", 0) / 1000, link.get("members"))
                for name, link in tree["switches"].items()}

    def test_parallel_uplinks_are_members_of_one_link(self):
        tree = self.read(rail_optimised() + [("spine0", "ufm HCA-1")])
        self.assertEqual(self.uplinks(tree), {f"leaf{unit}{rail}": ("spine0+1", 1200, 3)
                                              for unit in (0, 1) for rail in (0, 1)})
        self.assertEqual([(rail["parent"], rail["mbit"]) for rail in tree["hosts"]["n12"]["rails"]],
                         [("leaf10", 400000), ("leaf11", 400000)])
        self.assertEqual(self.placed(8), [f"n{unit}{host}" for unit in (0, 1) for host in range(4)])
        self.assertIn("spine0+1: 9 hosts", self.netplace("show").stdout)

    def test_other_listings_of_the_ports_are_told_what_to_give(self):
        for line in ("CA  3  1 0x000000000010001f 4x HDR - SW  2  4 0x0000000000200005",
                     "Switch: 0x0000000000200005 leaf1:"):
            self.refused(line + "\n", "ibnetdiscover prints with no options")

    def test_three_tiers_and_a_leaf_with_no_hosts(self):
        cables = [(f"leaf{pod}{leaf}", f"n{pod}{leaf}{host} mlx5_0", "4xHDR")
                  for pod in (0, 1) for leaf in (0, 1) for host in (0, 1)]
        for pod in 0, 1:
            for spine in 0, 1:
                cables += [(f"leaf{pod}{leaf}", f"spine{pod}{spine}", "4xHDR") for leaf in range(3)]
                cables += [(f"spine{pod}{spine}", f"core{spine}", "4xEDR")]
        uplinks = self.uplinks(self.read(cables))
        self.assertEqual(len(uplinks), 6)
        self.assertEqual(uplinks["leaf11"], ("spine10+1", 400, 2))
        self.assertEqual(uplinks["spine10+1"], ("core0+1", 200, 2))

    def test_each_plane_of_a_rail_only_fabric_is_a_file(self):
        tree = self.read(*[[(f"plane{rail}", f"n{host} mlx5_{rail}") for host in range(3)]
                           for rail in (1, 0)])
        self.assertEqual([rail["parent"] for rail in tree["hosts"]["n0"]["rails"]],
                         ["plane0", "plane1"])

    def test_dead_slow_and_miscabled_ports_are_named(self):
        changes = {"n00 mlx5_0": None, "n01 mlx5_1": ("leaf01", "n01 mlx5_1", "1xNDR"),
                   "n10 mlx5_0": ("leaf11", "n10 mlx5_0"), "n10 mlx5_1": ("leaf10", "n10 mlx5_1")}
        tree = self.read(list(filter(None, (changes.get(c[1], c) for c in rail_optimised()))))
        self.assertEqual([rail["parent"] for rail in tree["hosts"]["n00"]["rails"]],
                         [None, "leaf01"])
        self.assertRegex(self.notes, r"n10 mlx5_0 is rail 0, but .* of leaf11, which serves rail 1")
        self.assertEqual(self.placed(6), ["n02", "n03", "n10", "n11", "n12", "n13"])

    def test_two_switches_back_to_back(self):
        self.assertIn("no host for 1 adapters", self.load("ibnetdiscover.txt").stderr)
        self.assertEqual(self.leaves(), ["a,b", "c"])
        self.assertEqual(self.uplinks(json.loads(self.export("topology")))["leaf1"][1:], (200, 2))
