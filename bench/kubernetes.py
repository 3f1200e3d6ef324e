"""Labelling nodes through a real API server and etcd on the same machine, against
`kubectl apply --server-side` of the same labels. Nodes carry 50 images each, as a kubelet reports
them; 5,000 is the most that Kubernetes supports. "Again" finds nothing to change. The extender is
asked as kube-scheduler asks it, by names, for a job on half of the nodes: its first pod places and
reserves, and later ones look up their host."""

import importlib
import json
import shutil
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from bench.clients import clients
from bench.common import NETPLACE, print_table, rented_tree, run, scratch, seconds, store_tree

SIZES = 50, 500, 5000
IMAGES = [{"names": [f"registry.example/team/image{number}@sha256:{number:064x}",
                     f"registry.example/team/image{number}:v1"], "sizeBytes": 10**9}
          for number in range(50)]


def add_nodes(cluster: Any, names: list[str]) -> None:
    cluster.create([{"apiVersion": "v1", "kind": "Node", "metadata": {"name": name},
                     "status": {"images": IMAGES}} for name in names])
    cluster.create([{"apiVersion": "v1", "kind": "Pod",
                     "metadata": {"name": name, "labels": {"app": "agent"}},
                     "spec": {"nodeName": name, "containers": [{"name": "a", "image": "a"}]}}
                    for name in names])


def labelling(cluster: Any, folder: Path, host_count: int) -> list[object]:
    tree, db = rented_tree(host_count, 5), folder / "netplace.db"
    add_nodes(cluster, list(tree["hosts"]))
    store_tree(db, folder, tree)
    reach = "--kubeconfig", cluster.admin
    apply = partial(run, NETPLACE, "kubernetes", "apply", *reach, "--db", db)
    ours, again = seconds(apply, 1), seconds(apply)
    # Other keys, so that kubectl too has every node to change.
    labels = run(NETPLACE, "export", "--format=kubernetes", "--db", db).replace("netplace/", "x/")
    peer = seconds(partial(cluster.kubectl, "apply", "--server-side", "-f", "-", input=labels), 1)
    agents = seconds(partial(run, NETPLACE, "kubernetes", "agents", *reach, "--namespace=default",
                             "--selector=app=agent"))
    return [ours, peer / ours, again, agents]


def extending(folder: Path, host_count: int) -> list[object]:
    tree = rented_tree(host_count, 5)
    job = {"nodes": host_count // 10 * 5, "pp": 5, "pipeline_bytes": "1GiB", "effort": "fast"}
    pod = {"metadata": {"labels": {"batch.kubernetes.io/job-completion-index": "0"},
                        "annotations": {"netplace/job": json.dumps(job)},
                        "ownerReferences": [{"controller": True, "uid": "job", "name": "job"}]}}
    with clients(folder) as (_, web, _):
        web("POST", "snapshots", tree)

        def ask() -> None:
            reply = web("POST", "extender/filter", {"Pod": pod, "NodeNames": list(tree["hosts"])})
            if len(json.loads(reply)["NodeNames"]) != 1:
                raise RuntimeError(reply[:1000])
        return [1e3 * seconds(ask, 1), 1e3 * seconds(ask, 9)]


def row(host_count: int) -> list[object]:
    cluster = importlib.import_module("tests.support.kubernetes").Kubernetes()
    with closing(cluster), scratch() as folder:
        cluster.boot()
        return [host_count, *labelling(cluster, folder, host_count), *extending(folder, host_count)]


def main() -> None:
    if shutil.which("micromamba") is None:
        print("Skipped: it needs micromamba, to install Kubernetes.\n")
        return
    print_table(["Nodes", "`apply`, s", "Times faster than kubectl", "Again, s", "`agents`, s",
                 "Extender's first pod, ms", "A later pod, ms"], map(row, SIZES))
