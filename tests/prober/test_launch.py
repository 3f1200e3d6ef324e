"""Starting agents, and leaving nothing behind."""

import getpass
import os
import signal
import socket
import subprocess
from pathlib import Path

from tests.support.agents import AGENT, LOCAL_RSH, Agents, StartFailure, best_gbit, script
from tests.support.program import NETPLACE, ProgramTest
from tests.support.server import wait_for
from tools.fabric import Fabric

SSHD = """ListenAddress {address}:2222
HostKey {folder}/key
AuthorizedKeysFile {folder}/key.pub
StrictModes no
UsePAM no
PidFile none
MaxStartups {startups}
SetEnv TMPDIR={folder}/remote
"""

SSH = """Host *
  Port 2222
  User {user}
  IdentityFile {folder}/key
  UserKnownHostsFile /dev/null
  StrictHostKeyChecking no
  KexAlgorithms curve25519-sha256
  LogLevel error
Host node* !node000
  ProxyJump node000
"""


class OnAFabric(ProgramTest):
    def raise_fabric(self, racks):
        self.fabric = Fabric(racks, nic=20).__enter__()
        self.addCleanup(self.fabric.__exit__)
        (self.folder / "remote").mkdir()
        return self.fabric

    def background(self, command, **more):
        process = subprocess.Popen(command, env=self.env, text=True, **more)
        self.addCleanup(process.communicate)
        self.addCleanup(process.terminate)
        return process

    def agents_running(self):
        found = []
        for pid in self.fabric.processes():
            try:
                found += [pid] * (Path(f"/proc/{pid}/comm").read_text() == "netplace-agent\n")
            except OSError:
                pass
        return found

    def assert_nothing_is_left(self):
        wait_for(lambda: not self.agents_running(), "the agents to end", 30)
        self.assertEqual(list((self.folder / "remote").iterdir()), [])

    def test_real_ssh_through_a_crowded_jump_host(self):
        fabric = self.raise_fabric([7])
        subprocess.run(["ssh-keygen", "-qN", "", "-t", "ed25519", "-f", self.folder / "key"],
                       check=True)
        # sshd can drop its privileges only as a real root or an ordinary user.
        unmap = fabric.as_ordinary_user
        for host in fabric.hosts:
            config = self.write(f"{host}.conf", SSHD.format(
                address=fabric.address[host], folder=self.folder, startups=3))
            sshd = self.background([*fabric.on(host), "unshare", "--uts", *unmap, "/usr/sbin/sshd",
                                    "-De", "-f", config], stderr=subprocess.PIPE)
            self.assertIn("listening", sshd.stderr.readline())
        fabric.run("control", "ip route del default\nip route add "
                   f"{fabric.address['node000']} via {fabric.address['spine']} dev eth0 onlink")
        config = self.write("ssh_config", SSH.format(folder=self.folder, user=getpass.getuser()))
        script(self, "bin/ssh", f'#!/bin/sh\nexec /usr/bin/ssh -F {config} "$@"\n')
        self.env["PATH"] = f"{self.folder}/bin:{self.env['PATH']}"
        with Agents(fabric.hosts, fabric.control, self.env, connect_timeout="60s") as agents:
            self.assertEqual([host.get("reason") for host in agents.hosts], [None] * 7)
            self.assertEqual(len({host["identity"] for host in agents.hosts}), 7)
            self.assertGreater(best_gbit(agents, [1, 6], 1), 0)
            os.kill(agents.process.pid, signal.SIGKILL)
            agents.process.wait()
            agents.process.returncode = 0
        self.assert_nothing_is_left()

    def test_a_probe_that_is_stopped_leaves_nothing(self):
        fabric = self.raise_fabric([3, 3])
        self.env["TMPDIR"] = str(self.folder / "remote")
        for ending in signal.SIGINT, signal.SIGKILL:
            probe = self.background([*fabric.control, NETPLACE, "probe", "--exhaustive",
                                     *fabric.flags], stderr=subprocess.PIPE, stdout=subprocess.PIPE)
            wait_for(lambda: len(self.agents_running()) == 6, "the agents to start", 30)
            os.kill(self.coordinator(), ending)
            probe.wait(60)
            self.assert_nothing_is_left()

    def coordinator(self):
        return int(self.fabric.run("spine", "ip netns pids control").split()[0])

    def test_a_frozen_host_costs_a_bounded_wait(self):
        fabric = self.raise_fabric([3])
        with Agents(fabric.hosts, fabric.control, self.env, rsh=fabric.rsh) as agents:
            fabric.run("spine", "kill -STOP $(ip netns pids node001)")
            done = agents.round(pings=[[1, 0, 1], [0, 2, 1]])
            self.assertEqual(done["lost"], ["", "its agent stopped answering", ""])
        self.assert_nothing_is_left()

    def test_standing_agents_serve_only_their_token(self):
        fabric = self.raise_fabric([3])
        token, other = (self.write(name, name * 8 + "\r\n") for name in ("token", "other"))
        with self.assertRaisesRegex(StartFailure, "every user can read it"):
            os.chmod(token, 0o644)
            Agents(fabric.hosts, fabric.control, self.env, token_file=token)
        for path in token, other:
            os.chmod(path, 0o600)
        for host in fabric.hosts[:2]:
            self.background([*fabric.on(host), AGENT, "--token-file", token],
                            stdout=subprocess.PIPE).stdout.readline()
        with self.assertRaisesRegex(StartFailure, "another token"):
            Agents(fabric.hosts, fabric.control, self.env, token_file=other)
        for _ in range(2):
            with Agents(fabric.hosts, fabric.control, self.env, token_file=token) as agents:
                self.assertIn("refused", agents.hosts[2]["reason"])
                self.assertGreater(best_gbit(agents, [0, 1], 1), 0)
                with self.assertRaisesRegex(StartFailure, "busy with another run"):
                    Agents(fabric.hosts, fabric.control, self.env, token_file=token)
            wait_for(lambda: len(self.agents_running()) == 2, "two agents", 30)


class OnLoopback(ProgramTest):
    def start(self, hosts, **options):
        return Agents(hosts, env=self.env, rsh=script(self, "rsh", LOCAL_RSH), **options)

    def test_names_never_become_options_or_code(self):
        for name in "-oProxyCommand=x", "a;touch owned", "$(id)", "a b":
            with self.assertRaisesRegex(StartFailure, "host name"):
                self.start(["good", name])

    def test_odd_hosts_are_named_and_the_rest_work(self):
        script(self, "arm/uname", "#!/bin/sh\necho vax\n")
        self.write("chatty.env", "printf 'Welcome!\\nno newline'; export TMPDIR=/no/such")
        self.write("foreign.env", f"PATH={self.folder}/arm:$PATH")
        self.write("mute.env", "while echo please wait >&2; do sleep 0.002; done")
        self.write("refused.env", "printf '\\033]0;x\\007Permission denied (publickey).' >&2; exit")
        with self.start(["chatty", "foreign", "mute", "refused", "plain"],
                        connect_timeout="5s") as agents:
            reasons = [host.get("reason", "") for host in agents.hosts]
            self.assertGreater(best_gbit(agents, [0, 4], 1), 0)
        for reason, words in zip(reasons[1:], ["no agent for vax", "no answer", "ssh-add"]):
            self.assertIn(words, reason)
        self.assertNotIn("\033", reasons[3])

    def test_strangers_get_no_traffic(self):
        with socket.socket() as spare:
            spare.bind(("127.0.0.1", 0))
            address = spare.getsockname()
        with self.start(["only"], port=address[1]), socket.create_connection(address) as stream, \
                socket.socket(type=socket.SOCK_DGRAM) as datagrams:
            for size in range(1, 100):
                datagrams.sendto(bytes(size), address)
            stream.sendall(bytes(16) + b"\x01" + bytes(35))
            self.assertEqual(len(stream.makefile("rb").read()), 16)  # the challenge alone
            datagrams.settimeout(0.3)
            self.assertRaises(TimeoutError, datagrams.recv, 100)
