"""A real Kubernetes control plane on loopback, with no kubelets."""

import json
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.support import conda
from tests.support.isolation import isolate_network
from tests.support.server import wait_for


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports


class Kubernetes:
    def __init__(self):
        self.bin = conda.install("kubernetes", "kubectl", "kubernetes-server",
                                 "kubernetes-client", "etcd")
        self.temporary = tempfile.TemporaryDirectory(prefix="netplace-kubernetes-")
        self.folder = Path(self.temporary.name)
        self.processes = []

    def boot(self):
        isolate_network()
        client, peer, port = free_ports(3)
        store = f"http://127.0.0.1:{client}"
        self.server = f"https://127.0.0.1:{port}"
        subprocess.run(["openssl", "genrsa", "-out", self.folder / "accounts.key", "2048"],
                       check=True, capture_output=True)
        (self.folder / "tokens.csv").write_text("test-admin,admin,1,system:masters\n")
        self.start("etcd", "--data-dir=etcd", f"--listen-client-urls={store}",
                   f"--advertise-client-urls={store}",
                   f"--listen-peer-urls=http://127.0.0.1:{peer}")
        self.start("kube-apiserver", f"--etcd-servers={store}", "--bind-address=127.0.0.1",
                   "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
                   f"--secure-port={port}", "--cert-dir=certs", "--token-auth-file=tokens.csv",
                   "--authorization-mode=RBAC", "--service-account-issuer=https://localhost",
                   "--service-account-key-file=accounts.key",
                   "--service-account-signing-key-file=accounts.key",
                   "--service-cluster-ip-range=10.0.0.0/24", "--allow-privileged",
                   "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition")
        self.admin = self.kubeconfig("admin", {"token": "test-admin"})
        wait_for(lambda: self.kubectl("get", "--raw=/readyz", check=False), "the API server")
        self.start("kube-controller-manager", f"--kubeconfig={self.admin}", "--secure-port=0",
                   "--controllers=job,daemonset", "--leader-elect=false")

    def start(self, program, *arguments):
        with open(self.folder / f"{program}.log", "a") as log:
            self.processes.append(subprocess.Popen([self.bin / program, *arguments], env={},
                                                   cwd=self.folder, stdout=log, stderr=log))
        return self.processes[-1]

    def close(self):
        for process in reversed(self.processes):
            process.kill()
            process.wait()
        self.temporary.cleanup()

    def kubeconfig(self, name, user):
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(f"""apiVersion: v1
kind: Config
current-context: test
contexts:
- name: test
  context: {{cluster: test, user: {name}}}
clusters:
- name: test
  cluster:
    server: {self.server}
    certificate-authority: certs/apiserver.crt
users:
- name: {name}
  user: {json.dumps(user)}
""")
        return str(path)

    def kubeconfig_of(self, account):
        token = self.kubectl("create", "token", account, "--namespace=netplace").strip()
        return self.kubeconfig(account, {"token": token})

    def kubectl(self, *arguments, check=True, **more):
        done = subprocess.run([self.bin / "kubectl", f"--kubeconfig={self.admin}", *arguments],
                              env={"HOME": self.folder}, capture_output=True, text=True, **more)
        assert not check or done.returncode == 0, done.stderr
        return done.stdout

    def create(self, items):
        listed = {"apiVersion": "v1", "kind": "List", "items": items}
        self.kubectl("create", "--validate=false", "-f", "-", input=json.dumps(listed))

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))
