"""What schedulers are told, and the files under deploy/ that need no cluster."""

import json
import re
import subprocess
from collections import defaultdict

from tests.support import topologies
from tests.support.agents import AGENT
from tests.support.program import BUILD, SOURCE, ProgramTest
from tools.fabric import Fabric

DEPLOY = SOURCE / "deploy"
MEMBERS = {"r1": ["a1", "a2", "a3"], "r2": ["b1", "b2"], "r3": ["c1", "c2"], "r4": ["d1", "d2"]}
PODS = {"r1": "p1", "r3": "p1", "r2": "p2", "r4": "p2"}


class TestExports(ProgramTest):
    def export(self, form, *flags, **more):
        return self.netplace("export", "--format", form, *flags, **more).stdout

    def labels(self, *flags):
        return {node["metadata"]["name"]: node["metadata"]["labels"]
                for node in json.loads(self.export("kubernetes", *flags))["items"]}

    def test_every_node_has_every_tier_of_an_uneven_tree(self):
        topologies.store(self, topologies.racks(MEMBERS, {"r1": "p1", "r3": "p1"}),
                         d2={"health": "unreachable"})
        labels = self.labels()
        tiers = []
        for tier in (1, 2, 3):
            groups = defaultdict(str)
            for name, own in labels.items():
                groups[own[f"netplace/tier-{tier}"]] += name
            tiers.append(sorted(groups.values()))
        self.assertEqual(tiers, [["a1a2a3", "b1b2", "c1c2", "d1", "d2"],
                                 ["a1a2a3c1c2", "b1b2", "d1", "d2"], ["a1a2a3b1b2c1c2d1", "d2"]])
        self.assertEqual(labels["d2"]["netplace/health"], "unreachable")

    def test_names_follow_members_and_not_switches(self):
        topologies.store(self, topologies.racks(MEMBERS))
        first = self.labels()
        previous = self.write("previous.json", self.export("kubernetes"))
        topologies.store(self, topologies.racks(dict(zip("zyxw", MEMBERS.values()))))
        self.assertEqual(self.labels(), first)
        for kept in MEMBERS["r1"]:
            topologies.store(self, topologies.racks(MEMBERS | {"r1": [kept, "new"]}))
            self.assertEqual(self.labels()["new"], first["a1"])
            self.netplace("import", "topology.json", "--cluster", kept)
            self.assertEqual(self.labels("--previous", previous)["new"], first["a1"])

    def test_kueue_lists_the_widest_level_first(self):
        topologies.store(self, topologies.racks(MEMBERS, PODS))
        listed = self.export("kueue", "--tier-labels=x.test/rack,x.test/pod")
        topology = json.loads(listed)["items"][0]
        self.assertEqual([level["nodeLabel"] for level in topology["spec"]["levels"]],
                         ["x.test/pod", "x.test/rack", "kubernetes.io/hostname"])
        for keys in ("a b", "a,a", "X.test/a", "a/b/c", "a" * 64):
            self.export("kueue", "--tier-labels", keys, status=2)

    def test_schedulers_get_the_healthy_gpu_nodes(self):
        topologies.store(self, topologies.racks(MEMBERS, PODS), a1={"health": "slow"},
                         b1={"health": "unhealthy"})
        nodes = {member["selector"]["exactMatch"]["name"]
                 for item in json.loads(self.export("volcano"))["items"]
                 for member in item["spec"]["members"] if member["type"] == "Node"}
        self.assertEqual(nodes, {"a2", "a3", "b2", "c1", "c2", "d1", "d2"})
        self.assertEqual(json.loads(self.export("kueue"))["items"][1]["spec"]["tolerations"],
                         [{"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}])

    def test_hypernodes_form_one_tree(self):
        topologies.store(self, topologies.racks(MEMBERS, PODS))
        specs = {item["metadata"]["name"]: item["spec"]
                 for item in json.loads(self.export("volcano"))["items"]}

        def nodes_below(name, tier):
            self.assertEqual(specs[name]["tier"], tier)
            for member in specs.pop(name)["members"]:
                below = member["selector"]["exactMatch"]["name"]
                self.assertEqual(member["type"], "Node" if tier == 1 else "HyperNode")
                yield from [below] if tier == 1 else nodes_below(below, tier - 1)
        self.assertEqual("".join(nodes_below("netplace-root", 4)), "a1a2a3c1c2b1b2d1d2")
        self.assertEqual(specs, {})

    def test_blocks_of_one_pod_stand_together(self):
        topologies.store(self, topologies.racks(MEMBERS, PODS))
        self.assertEqual(self.export("slurm-block").splitlines()[1:],
                         ["BlockName=r1 Nodes=a[1-3]", "BlockName=r3 Nodes=c[1-2]",
                          "BlockName=r2 Nodes=b[1-2]", "BlockName=r4 Nodes=d[1-2]",
                          "BlockSizes=2,4"])

    def test_the_yaml_reads_back_as_the_same_tree(self):
        topologies.store(self, topologies.racks(MEMBERS, PODS))
        tree = self.export("slurm")
        self.netplace("import", self.write("topology.yaml", self.export("slurm-yaml")))
        self.assertEqual(sorted(self.export("slurm").splitlines()), sorted(tree.splitlines()))


class TestStandingAgents(ProgramTest):
    def test_a_node_whose_name_does_not_resolve_is_reached_at_its_pod(self):
        self.env["NETPLACE_TOKEN"] = "a token for this test alone"
        with Fabric(racks=[2]) as fabric:
            agents = [subprocess.Popen([*fabric.control, fabric.rsh, host, AGENT, "--once"],
                                       env=self.env, stdout=subprocess.PIPE)
                      for host in fabric.hosts]
            for agent in agents:
                agent.stdout.readline()
            listed = "".join(f"kube-{host} agent-address={fabric.address[host]}\n"
                             for host in fabric.hosts)
            self.netplace("probe", "--hosts", "-", "--launcher", "standing", input=listed,
                          prefix=fabric.control)
            for agent in agents:
                agent.communicate()
        hosts = self.netplace_json("export")["hosts"]
        self.assertEqual([(host["name"], host["health"]) for host in hosts],
                         [("kube-node000", "healthy"), ("kube-node001", "healthy")])


class TestFiles(ProgramTest):
    def check(self, *command):
        done = subprocess.run(command, capture_output=True, text=True, env=self.env)
        self.assertEqual((done.returncode, done.stderr), (0, ""), done.stdout)

    def test_systemd_accepts_the_units(self):
        start = f"ExecStart={BUILD}/bin/"
        units = [self.write(path.name, path.read_text().replace("ExecStart=", start))
                 for path in (DEPLOY / "systemd").iterdir()]
        self.check("systemd-analyze", "verify", "--man=no", "--recursive-errors=no", *units)

    def test_no_unit_shows_the_databases_url_in_ps(self):
        for path in (DEPLOY / "systemd").iterdir():
            self.assertNotRegex(path.read_text(), r"(?m)^Exec.*(?<!\$)\$\{?NETPLACE_DB", path.name)

    def test_promtool_accepts_the_alerts(self):
        self.check("promtool", "check", "rules", DEPLOY / "prometheus" / "alerts.yaml")

    def test_every_command_line_uses_flags_that_exist(self):
        text = "".join(path.read_text() for path in DEPLOY.rglob("*")
                       if path.is_file() and path.parent.name != "completions")
        text = re.sub(r"(?:args|command): \[(serve.*)]",
                      lambda m: "netplace " + m[1].replace(",", ""), text)
        found = re.findall(r"netplace ((?:cloud |kubernetes |token )?[a-z]+) (--[^|\n`]*)", text)
        self.assertGreater(len(found), 8)
        for command, flags in found:
            page = self.netplace(*command.split(), "--help").stdout
            for flag in re.findall(r"--[a-z-]+", flags):
                self.assertRegex(page, flag + r"\s", command)
