"""An emulated network for the demo, the tests and the benchmarks: real TCP over shaped links.

    with Fabric(racks=[4, 4, 4], slow=1) as fabric:
        subprocess.run([*fabric.control, "netplace", "probe", *fabric.flags])

Each host and each switch is a network namespace, and switches route. Hosts are dealt to racks by
the seed, so names and addresses tell nothing. The namespaces have no names outside and no way out,
so fabrics never meet, and one vanishes when its owner does. Commands inside see an empty /run.
"""

import os
import random
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

PAYLOAD_SHARE = 1448 / 1514  # of a full Ethernet frame that carries TCP with timestamps
ROOT = "spine"
CONTROL = "control"

# Holds the namespaces until its input closes, then ends what runs in them and tidies up.
KEEPER = """
mount -t tmpfs tmpfs /run && mkdir /run/netns /run/sshd && mount --bind "$0" /etc/hosts || exit
echo $$
trap '' INT TERM HUP
cat >/dev/null
stat -c 'net:[%i]' /run/netns/* >/run/ours
find /proc/[0-9]*/ns/net -printf '%l %p\\n' 2>/dev/null | grep -Ff /run/ours | cut -d/ -f3 |
    xargs -r kill -9 2>/dev/null
rm -rf "${0%/*}"
"""

# Takes ssh's arguments, as mpirun gives them too.
RSH = """#!/bin/sh
while case $1 in -[oplFiJc]) shift ;; -*) ;; *) false ;; esac; do shift; done
host=${1#*@}
shift
if [ ! -e "/run/netns/$host" ] || [ -e "${0%/*}/cut-$host" ]; then
    echo "ssh: connect to host $host port 22: No route to host" >&2
    exit 255
fi
exec ip netns exec "$host" unshare --uts sh -c 'hostname "$0" && eval "$1"' "$host" "$*"
"""


@dataclass
class Link:
    """From a host or a switch up to its parent."""

    parent: str
    mbit: float


class Fabric:
    """Rates are Mbit/s on the wire. `slow` hosts get a quarter of `nic`."""

    def __init__(self, racks: Sequence[int], nic: float = 50, uplink: float = 50, pods: int = 0,
                 pod_uplink: float = 50, slow: int = 0, seed: int = 1,
                 names: Sequence[str] = ()) -> None:
        dice = random.Random(seed)
        seats = [f"rack{rack}" for rack, size in enumerate(racks) for _ in range(size)]
        dice.shuffle(seats)
        self.hosts = list(names) or [f"node{number:03}" for number in range(len(seats))]
        self.slow = sorted(dice.sample(self.hosts, slow))
        self.links = {f"pod{pod}": Link(ROOT, pod_uplink) for pod in range(pods)}
        for rack in range(len(racks)):
            self.links[f"rack{rack}"] = Link(f"pod{rack % pods}" if pods else ROOT, uplink)
        self.switches = [ROOT, *self.links]
        for host, seat in zip(self.hosts, seats):
            self.links[host] = Link(seat, nic / 4 if host in self.slow else nic)
        self.links[CONTROL] = Link(ROOT, 0)
        every = [*self.hosts, CONTROL, *self.switches]
        self.address = {name: f"10.77.{i // 200}.{i % 200 + 1}" for i, name in enumerate(every)}

    def __enter__(self) -> "Fabric":
        self._folder = tempfile.TemporaryDirectory(prefix="netplace-fabric-")
        self.folder = Path(self._folder.name)
        self.hostfile = self._write("hosts", "".join(f"{host}\n" for host in self.hosts))
        self.rsh = self._write("rsh", RSH)
        os.chmod(self.rsh, 0o755)
        self.flags = ["--hosts", self.hostfile, "--rsh", self.rsh]
        self._start_keeper()
        try:
            self._wire()
        except BaseException:
            self.__exit__()
            raise
        self.control = self.on(CONTROL)
        return self

    def __exit__(self, *_: object) -> None:
        self._keeper.communicate()
        self._folder.cleanup()

    def on(self, name: str) -> list[str]:
        """What to put before a command to run it on a host, a switch or "control"."""
        return [*self._inside, "ip", "netns", "exec", name, *self._as_user]

    def run(self, name: str, script: str) -> str:
        """Runs a shell script there as root, and returns what it prints."""
        return self._shell(f"ip netns exec {name} sh -e <<'SCRIPT'\n{script}\nSCRIPT\n")

    def set_rate(self, name: str, mbit: float) -> None:
        """Changes a host's NIC or a switch's uplink, both ways."""
        self.links[name].mbit = mbit
        self._batches("tc", self._shapers([name]))

    def cut(self, host: str) -> None:
        """Drops the host's packets in silence. Its processes and open `rsh` lines live on."""
        (self.folder / f"cut-{host}").touch()
        self._block(host, "add")

    def mend(self, host: str) -> None:
        (self.folder / f"cut-{host}").unlink()
        self._block(host, "del")

    def processes(self) -> list[int]:
        """Of all that runs on the hosts."""
        return [int(pid) for pid in self._shell(
            "".join(f"ip netns pids {host}\n" for host in self.hosts)).split()]

    def above(self, name: str) -> list[str]:
        """The links from a host or a switch up to the root, by their lower ends."""
        return [] if name == ROOT else [name, *self.above(self.links[name].parent)]

    def racks(self) -> list[list[str]]:
        seats = sorted({self.links[host].parent for host in self.hosts})
        return [[host for host in self.hosts if self.links[host].parent == seat] for seat in seats]

    def lone_pair_gbit(self, sender: str, receiver: str) -> float:
        crossed = set(self.above(sender)) ^ set(self.above(receiver))
        return min(self.links[name].mbit for name in crossed) * PAYLOAD_SHARE / 1000

    def topology(self) -> dict[str, dict[str, dict[str, object]]]:
        """The true wiring, in the format that `netplace import` reads."""
        def rows(names: Iterable[str]) -> dict[str, dict[str, object]]:
            return {name: {"parent": self.links[name].parent,
                           "mbit": self.links[name].mbit * PAYLOAD_SHARE} for name in names}
        return {"hosts": rows(self.hosts), "switches": rows(self.switches[1:])}

    def _write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    def _start_keeper(self) -> None:
        rows = [f"{address} {name}\n" for name, address in self.address.items()]
        names = self._write("etc-hosts", "127.0.0.1 localhost\n" + "".join(rows))
        unshare, enter = ["unshare", "--net", "--mount"], ["nsenter", "--net", "--mount", "--wd=."]
        self._as_user: list[str] = []
        self.as_ordinary_user: list[str] = []  # for programs that refuse a pretended root
        as_mapped_root = [*unshare, "--map-root-user"]
        if os.geteuid() == 0:
            pass
        elif subprocess.run([*as_mapped_root, "mount", "-t", "sysfs", "sysfs", "/sys"],
                            capture_output=True).returncode == 0:
            unshare, enter = as_mapped_root, [*enter, "--user", "--preserve-credentials"]
            self.as_ordinary_user = ["unshare", f"--map-user={os.getuid()}",
                                     f"--map-group={os.getgid()}"]
        else:
            sudo = ["sh", "-c", 'exec sudo --preserve-env env PATH="$PATH" "$@"', "sh"]
            unshare, enter = ["sudo", *unshare], [*sudo, *enter]
            # Files stay the user's own, and `rsh` can still enter the hosts.
            powers = "+sys_admin,+net_admin"
            self._as_user = ["setpriv", f"--reuid={os.getuid()}", f"--regid={os.getgid()}",
                             "--init-groups", f"--inh-caps={powers}", f"--ambient-caps={powers}"]
        self._keeper = subprocess.Popen([*unshare, "sh", "-c", KEEPER, names], text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        pid = self._keeper.stdout.readline().strip() if self._keeper.stdout else ""
        if not pid:
            self.__exit__()
            raise OSError("cannot make network namespaces: that needs user namespaces or sudo")
        self._inside = [*enter, f"--target={pid}", "sh", "-c",
                        'export PATH="$PATH:/usr/sbin:/sbin"; exec "$@"', "sh"]

    def _shell(self, script: str) -> str:
        return subprocess.run([*self._inside, "sh", "-e"], input=script, text=True, check=True,
                              stdout=subprocess.PIPE).stdout

    def _batches(self, tool: str, lines: dict[str, list[str]]) -> None:
        self._shell("".join(f"{tool} -n {name} -batch - <<END\n" + "\n".join(batch) + "\nEND\n"
                            for name, batch in lines.items()))

    def _block(self, host: str, verb: str) -> None:
        self._batches("ip", {self.links[host].parent: [
            f"rule {verb} {end} {self.address[host]} blackhole" for end in ("from", "to")]})

    def _wire(self) -> None:
        """Each hop has one neighbour a link, so no size of fabric fills the kernel's ARP table."""
        self._shell("ip -batch - <<END\n" + "".join(f"netns add {name}\n" for name in self.address)
                    + "".join(f"link add eth0 netns {name} type veth peer {name} netns "
                              f"{link.parent}\n" for name, link in self.links.items()) + "END\n"
                    + "".join(f"ip netns exec {switch} sysctl -qw net.ipv4.ip_forward=1\n"
                              for switch in self.switches))
        lines = {name: ["link set lo up"] for name in self.address}
        lines[ROOT] += [f"address add {self.address[ROOT]}/32 dev lo"]
        for name, link in self.links.items():
            lines[name] += ["link set eth0 addrgenmode none", "link set eth0 up",
                            f"address add {self.address[name]}/16 dev eth0 noprefixroute",
                            f"route add default via {self.address[link.parent]} dev eth0 onlink"]
            lines[link.parent] += [f"link set {name} addrgenmode none", f"link set {name} up"]
        for name in self.links:
            for hop in self.above(name):
                way = f"dev {hop}" + (f" via {self.address[hop]} onlink" if hop != name else "")
                lines[self.links[hop].parent] += [f"route add {self.address[name]} {way}"]
        self._batches("ip", lines)
        self._batches("tc", self._shapers(name for name in self.links if name != CONTROL))

    def _shapers(self, names: Iterable[str]) -> dict[str, list[str]]:
        lines = defaultdict(list)
        for name in names:
            link = self.links[name]
            # The bucket must outlast the timer's jitter, and the queue is a switch's 25 ms.
            bucket = max(15000, round(link.mbit * 200))
            shaper = f"root tbf rate {link.mbit}mbit burst {bucket} latency 25ms"
            lines[name].append(f"qdisc replace dev eth0 {shaper}")
            lines[link.parent].append(f"qdisc replace dev {name} {shaper}")
        return lines
