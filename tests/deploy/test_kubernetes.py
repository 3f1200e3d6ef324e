"""Labels, discovery, the extender and the manifests, against a real control plane."""

import json
import re
import unittest

from tests.deploy.definitions import DEFINITIONS
from tests.docs.pages import run_page
from tests.support import topologies
from tests.support.kubernetes import Kubernetes
from tests.support.program import SOURCE, ProgramTest
from tests.support.server import Server, wait_for

MANIFESTS = SOURCE / "deploy" / "kubernetes"
NODES = [f"gpu{number:02}" for number in range(24)]
INDEX = "batch.kubernetes.io/job-completion-index"
cluster = None


def setUpModule():
    global cluster
    cluster = Kubernetes()
    unittest.addModuleCleanup(cluster.close)
    cluster.boot()
    room = {"cpu": "8", "memory": "64Gi", "pods": "99", "nvidia.com/gpu": "8"}
    cluster.create([{"apiVersion": "v1", "kind": "Node",
                     "metadata": {"name": name, "labels": {"team": "research"}},
                     "status": {"capacity": room, "allocatable": room}} for name in NODES])
    cluster.create(DEFINITIONS)
    cluster.kubectl("wait", "--for=condition=established", "--timeout=240s", "crd", "--all")
    for name in ("00-access", "scheduler", "agents"):
        cluster.kubectl("apply", "-f", MANIFESTS / f"{name}.yaml")


def node_labels():
    return {node["metadata"]["name"]: node["metadata"]["labels"]
            for node in cluster.get("nodes")["items"]}


class TestCluster(ProgramTest):
    def setUp(self):
        super().setUp()
        self.env["KUBECONFIG"] = cluster.kubeconfig_of("netplace-prober")
        self.addCleanup(cluster.kubectl, "delete", "hypernodes,topologies,resourceflavors", "--all",
                        "--wait=false")
        self.addCleanup(cluster.kubectl, "label", "nodes", "--all", "netplace/tier-1-")

    def test_the_api_server_accepts_every_manifest(self):
        files = [f"--filename={path}" for path in sorted(MANIFESTS.glob("*.yaml"))
                 if path.stem not in ("kustomization", "example-job")]
        for source in (files, [f"--kustomize={MANIFESTS}"]):
            cluster.kubectl("apply", "--dry-run=server", "--validate=strict",
                            "--warnings-as-errors", *source)
        self.assertEqual(cluster.kubectl("auth", "can-i", "list", "secrets", "--namespace=netplace",
                                         "--as=system:serviceaccount:netplace:netplace-prober",
                                         check=False), "no\n")

    def test_labels_keep_their_names_as_hosts_come_and_go(self):
        members = topologies.dealt(NODES, 4)
        topologies.store(self, topologies.racks(members | {"rack9": ["absent"]}),
                         gpu05={"health": "slow"})
        before = node_labels()
        self.netplace("kubernetes", "apply", "--dry-run")
        self.assertEqual(node_labels(), before)
        first = self.netplace_json("kubernetes", "apply", "--volcano", "--kueue")
        self.assertEqual((first["labelled"], first["missing"]), (NODES, ["absent"]))
        labels = node_labels()
        self.assertEqual(list(labels), NODES)
        self.assertEqual(labels["gpu05"]["netplace/health"], "slow")
        self.assertEqual(labels["gpu05"]["team"], "research")
        leaf = cluster.get("hypernode", labels["gpu00"]["netplace/tier-1"])["spec"]
        self.assertEqual([one["selector"]["exactMatch"]["name"] for one in leaf["members"]],
                         members["rack0"])
        self.assertEqual(cluster.get("resourceflavor", "netplace")["spec"]["topologyName"],
                         "netplace")
        self.assertEqual(self.netplace_json("kubernetes", "apply")["unchanged"], NODES)

        # Most of each rack leaves, the racks are numbered anew, and two of them merge.
        left = {"b": members["rack0"][:1], "a": members["rack1"][2:4],
                "c": members["rack2"][:3] + members["rack3"][:1]}
        topologies.store(self, topologies.racks(left))
        second = self.netplace_json("kubernetes", "apply", "--volcano")
        self.assertEqual(second["labelled"], ["gpu03"])
        self.assertEqual(node_labels()["gpu03"], labels["gpu02"])
        self.assertEqual(second["deleted"], [labels["gpu03"]["netplace/tier-1"]])

    def store_pods(self, *pods):
        """Each lists its racks, of which there are four."""
        parents = {f"rack{rack}": f"pod{i}" for i, pod in enumerate(pods) for rack in pod}
        topologies.store(self, topologies.racks(topologies.dealt(NODES, 4), parents))

    def test_hypernodes_follow_the_labels_and_no_member_ever_has_two_parents(self):
        self.store_pods([0, 1], [2, 3])
        self.netplace("kubernetes", "apply", "--volcano")
        path = "/apis/topology.volcano.sh/v1alpha1/hypernodes"
        before = json.loads(cluster.kubectl("get", "--raw", path))
        self.store_pods([0, 2], [1, 3])
        self.netplace("kubernetes", "apply")
        since = before["metadata"]["resourceVersion"]
        events = cluster.kubectl("get", "--raw",
                                 f"{path}?watch=1&timeoutSeconds=2&resourceVersion={since}")
        members = {}
        for event in [*({"type": "ADDED", "object": item} for item in before["items"]),
                      *map(json.loads, events.splitlines())]:
            members[event["object"]["metadata"]["name"]] = [
                one["selector"]["exactMatch"]["name"] for one in event["object"]["spec"]["members"]
                if event["type"] != "DELETED"]
            listed = sum(members.values(), [])
            self.assertEqual(len(listed), len(set(listed)), members)
        self.assertTrue(events)
        for labels in node_labels().values():
            self.assertIn(labels["netplace/tier-1"], members[labels["netplace/tier-2"]])

    def test_kueues_levels_stay_when_the_fabric_grows_deeper(self):
        self.store_pods([0, 1], [2, 3])
        self.netplace("kubernetes", "apply", "--kueue")
        self.netplace("import", self.write("deep.conf", "SwitchName=s0 Nodes=gpu00\n" + "".join(
            f"SwitchName=l{i} Nodes=gpu0{i}\nSwitchName=s{i} Switches=s{i - 1},l{i}\n"
            for i in range(1, 6))), "--cluster", "deep")
        self.assertIn("tier-4", self.netplace("export", "--format", "kueue").stdout)
        self.netplace("kubernetes", "apply", "--kueue")
        self.assertNotIn("netplace/tier-4", node_labels()["gpu00"])
        refused = self.netplace("kubernetes", "apply", "--kueue", "--tier-labels=netplace/tier-1",
                                status=1)
        self.assertIn("oldSelf", refused.stderr)

    def test_a_node_with_a_taint_of_its_own_gets_an_agent(self):
        cluster.create([{"apiVersion": "v1", "kind": "Node",
                         "metadata": {"name": "team", "labels": {"nvidia.com/gpu.present": "true"}},
                         "spec": {"taints": [{"key": "team", "effect": "NoSchedule"}]}}])
        self.addCleanup(cluster.kubectl, "delete", "node", "team")
        wait_for(lambda: '"team"' in json.dumps(cluster.get(
            "pods", "--namespace=netplace", "--selector=app.kubernetes.io/name=netplace-agent")),
            "an agent's pod")

    def test_the_manuals_commands(self):
        topologies.store(self, topologies.racks(topologies.dealt(NODES, 3)))
        self.env["KUBECONFIG"] = cluster.admin
        (self.folder / "bin").symlink_to(cluster.bin)
        (self.folder / "deploy").symlink_to(MANIFESTS.parent)
        self.write("db", "postgresql://netplace@db/netplace")
        self.write("agent-token", "sixteen-characters")
        run_page(self, "schedulers.md", since="## Setting up on Kubernetes")
        self.assertEqual(len({labels["netplace/tier-1"] for labels in node_labels().values()}), 3)
        wanted = re.findall(r'"secretKeyRef": {"key": "(.*?)", "name": "netplace"', json.dumps(
            cluster.get("daemonsets,cronjobs", "--namespace=netplace")))
        self.assertEqual(set(wanted),
                         set(cluster.get("secret", "netplace", "--namespace=netplace")["data"]))

    def test_the_export_is_something_kubectl_applies(self):
        topologies.store(self, topologies.racks(topologies.dealt(NODES, 2)))
        for form in ("kubernetes", "volcano", "kueue"):
            text = self.netplace("export", "--format", form, "--tier-labels", "x.test/rack").stdout
            cluster.kubectl("apply", "--server-side", "--force-conflicts", "--dry-run=server",
                            "-f", "-", input=text)

    def test_credentials_come_from_a_plugin_and_refusals_are_explained(self):
        topologies.store(self, topologies.racks(topologies.dealt(NODES, 2)))
        plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh",
                  "args": ["-c", """echo '{"status": {"token": "'$WHO'"}}'"""],
                  "env": [{"name": "WHO", "value": "test-admin"}]}
        self.netplace("kubernetes", "apply", "--dry-run", "--kubeconfig",
                      cluster.kubeconfig("plugin", {"exec": plugin}))
        refused = self.netplace("kubernetes", "apply", "--kubeconfig",
                                cluster.kubeconfig("wrong", {"token": "not-this-one"}), status=1)
        self.assertIn("401", refused.stderr)
        self.assertNotIn("not-this-one", refused.stderr)
        topologies.store(self, topologies.racks({"rack": ["other1", "other2"]}))
        self.assertIn("no node", self.netplace("kubernetes", "apply", status=2).stderr)

    def test_standing_agents_are_found_by_their_pods(self):
        def pod(node):
            return {"apiVersion": "v1", "kind": "Pod",
                    "metadata": {"name": f"agent-{node}", "namespace": "netplace",
                                 "labels": {"app.kubernetes.io/name": "test-agent"}},
                    "spec": {"nodeName": node, "containers": [{"name": "a", "image": "a"}]}}
        cluster.create([pod("gpu00"), pod("gpu01")])
        running = {"status": {"phase": "Running", "podIP": "127.0.0.1"}}
        cluster.kubectl("patch", "pod", "agent-gpu00", "--namespace=netplace",
                        "--subresource=status", "--patch", json.dumps(running))
        listed = self.netplace("kubernetes", "agents", "--selector",
                               "app.kubernetes.io/name=test-agent").stdout
        self.assertEqual(listed, "gpu00 agent-address=127.0.0.1\ngpu01\n")


class TestExtender(ProgramTest):
    def setUp(self):
        super().setUp()
        topologies.store(self, topologies.racks(topologies.dealt(NODES, 4)),
                         gpu00={"health": "unhealthy"})
        self.server = Server(self, "--anonymous=user")
        shipped = cluster.get("configmap", "netplace-scheduler", "--namespace=netplace")
        self.config = shipped["data"]["config.yaml"].replace(":8470/", f":{self.server.port}/")
        kubeconfig = cluster.kubeconfig_of("netplace-scheduler")
        self.config += f"clientConnection: {{kubeconfig: {kubeconfig}}}"

    def start_scheduler(self, config):
        scheduler = cluster.start("kube-scheduler", "--secure-port=0",
                                  f"--config={self.write('scheduler.yaml', config)}")
        self.addCleanup(scheduler.wait)
        self.addCleanup(scheduler.kill)

    def call(self, path, body=None):
        return self.server.call("POST" if body else "GET", "/v1/clusters/default" + path, body)

    def held(self):
        return [self.call(f"/placements/{item['id']}")["hosts"]
                for item in self.call("/reservations")["items"]]

    def bound(self, job, count):
        def hosts():
            pods = cluster.get("pods", f"--selector=job-name={job}")["items"]
            seats = {int(pod["metadata"]["labels"][INDEX]): pod["spec"].get("nodeName")
                     for pod in pods if "deletionTimestamp" not in pod["metadata"]}
            found = [seats.get(index) for index in range(count)]
            return all(found) and found
        return wait_for(hosts, f"the pods of {job}")

    def test_a_16_pod_job_lands_in_rank_order(self):
        placed = self.netplace_json("place", "--nodes=16", "--gpus-per-node=8", "--tp=8", "--pp=4",
                                    "--allreduce-bytes=2GiB", "--pipeline-bytes=4GiB")
        self.start_scheduler(self.config)
        cluster.kubectl("create", "-f", MANIFESTS / "example-job.yaml")
        self.addCleanup(cluster.kubectl, "delete", "pods", "--selector=job-name=train", "--force")
        self.addCleanup(cluster.kubectl, "delete", "job", "train", "--wait=false")
        hosts = self.bound("train", 16)
        self.assertEqual(hosts, placed["hosts"])
        self.assertNotEqual(hosts, sorted(hosts))
        self.assertEqual([item["state"] for item in self.call("/placements")["items"]], ["held"])

        cluster.kubectl("cordon", hosts[5])
        self.addCleanup(cluster.kubectl, "uncordon", hosts[5])
        cluster.kubectl("delete", "pods", f"--selector=job-name=train,{INDEX}=5", "--force")
        after = self.bound("train", 16)
        self.assertNotIn(after[5], [*hosts, "gpu00"])
        self.assertEqual(after[:5] + after[6:], hosts[:5] + hosts[6:])
        self.assertEqual(self.held(), [after])

    def start_job(self, name):
        template = {"metadata": {"annotations": {"netplace/job": '{"nodes": 3, "ttl": "1h"}'}},
                    "spec": {"schedulerName": "netplace", "restartPolicy": "Never",
                             "containers": [{"name": "a", "image": "a"}]}}
        cluster.create([{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name},
                         "spec": {"completionMode": "Indexed", "completions": 3, "parallelism": 3,
                                  "template": template}}])
        return self.bound(name, 3)

    def test_a_scheduler_may_send_whole_nodes(self):
        self.start_scheduler(self.config.replace("Capable: true", "Capable: false"))
        self.assertEqual([self.start_job("small")], self.held())

    def test_a_hold_lasts_while_the_pods_run_and_ends_with_them(self):
        self.start_scheduler(self.config)
        hosts = self.start_job("long")
        self.env["KUBECONFIG"] = cluster.kubeconfig_of("netplace-scheduler")
        lapsed, = self.call("/reservations")["items"]
        self.netplace("reservation", "renew", lapsed["id"], "--ttl", "1s")
        wait_for(lambda: not self.call("/reservations")["items"], "the hold to expire")
        self.netplace("kubernetes", "renew")
        hold, = self.call("/reservations")["items"]
        self.netplace("reservation", "renew", hold["id"], "--ttl", "10m")
        pods = cluster.kubectl("get", "pods", "--selector=job-name=long", "--output=name").split()
        for pod in pods:
            self.assertEqual(self.netplace_json("kubernetes", "renew")["renewed"], [hold["id"]])
            self.assertGreaterEqual(self.call("/reservations")["items"][0]["expires"],
                                    hold["expires"])
            self.assertEqual(self.held(), [hosts])
            cluster.kubectl("patch", pod, "--subresource=status",
                            "--patch", '{"status": {"phase": "Succeeded"}}')
        self.assertEqual(self.netplace_json("kubernetes", "renew")["released"], [hold["id"]])
        self.assertEqual(self.held(), [])

    def ask(self, labels, job='{"nodes": 3}', env=(), uid="one", verb="filter"):
        pod = {"metadata": {"labels": labels, "annotations": {"netplace/job": job} if job else {},
                            "ownerReferences": [{"controller": True, "uid": uid, "name": uid}]},
               "spec": {"containers": [{"env": [{"name": k, "value": v} for k, v in env]}]}}
        return self.call(f"/extender/{verb}", {"Pod": pod, "Nodes": None, "NodeNames": NODES})

    def test_kubeflow_replicas_take_their_ranks(self):
        def replica(kind, index, *env):
            return self.ask({"training.kubeflow.org/replica-type": kind,
                             "training.kubeflow.org/replica-index": index}, env=env)["NodeNames"]
        seats = (replica("master", "0", ("PET_NODE_RANK", "0"))
                 + replica("worker", "0", ("MASTER_ADDR", "m"), ("RANK", "1"))
                 + replica("worker", "2"))
        self.assertEqual([seats], self.held())
        self.assertEqual(replica("launcher", "0"), NODES)
        scores = self.ask({INDEX: "1"}, verb="prioritize")
        self.assertEqual([one for one in scores if one["Score"]], [{"Host": seats[1], "Score": 10}])

    def test_a_leader_is_placed_with_its_workers(self):
        def member(group, index):
            # The leaders' StatefulSet numbers them by their groups.
            return self.ask({"leaderworkerset.sigs.k8s.io/group-key": f"key{group}",
                             "leaderworkerset.sigs.k8s.io/worker-index": str(index),
                             "apps.kubernetes.io/pod-index": str(index or group)},
                            uid=f"workers{group}" if index else "leaders")["NodeNames"][0]
        seats = [[member(group, index) for index in range(3)] for group in range(2)]
        self.assertCountEqual(seats, self.held())

    def test_the_replicas_of_a_jobset_share_one_placement(self):
        def member(replica, index, nodes=6):
            labels = {"jobset-uid": "set", "replicatedjob-name": "node",
                      "replicatedjob-replicas": "2", "job-index": str(replica)}
            labels = {f"jobset.sigs.k8s.io/{key}": value for key, value in labels.items()}
            return self.ask({**labels, INDEX: str(index)}, json.dumps({"nodes": nodes}),
                            uid=f"job{replica}")
        seats = [member(replica, index)["NodeNames"][0] for replica in (0, 1) for index in range(3)]
        self.assertEqual([seats], self.held())
        restarted = {"jobset.sigs.k8s.io/jobset-uid": "lone", INDEX: "0",
                     "jobset.sigs.k8s.io/replicatedjob-name": "node"}
        self.assertEqual(self.ask(restarted, uid="first"), self.ask(restarted, uid="second"))
        self.assertIn("all 2 replicas", member(0, 0, 3)["FailedAndUnresolvableNodes"]["gpu01"])

    def test_other_pods_pass_and_troubled_ones_say_why(self):
        self.assertEqual(self.ask({INDEX: "0"}, job=None)["NodeNames"], NODES)
        self.assertEqual(self.ask({INDEX: "0", "kueue.x-k8s.io/podset": "main"})["NodeNames"],
                         NODES)
        for labels, job, words in (({INDEX: "3"}, '{"nodes": 3}', "index is 3"),
                                   ({}, '{"nodes": 3}', "Indexed"),
                                   ({INDEX: "0", "training.kubeflow.org/replica-type": "ps"},
                                    '{"nodes": 3}', "workers alone"),
                                   ({INDEX: "0"}, '{"nodes": 3, "traffic": "t.csv"}', "cannot set"),
                                   ({INDEX: "0"}, '{"nodes": 24}', "24")):
            reply = self.ask(labels, job)
            self.assertEqual(reply["NodeNames"], [])
            self.assertIn(words, reply["FailedAndUnresolvableNodes"]["gpu01"])
        self.assertEqual(self.held(), [])
