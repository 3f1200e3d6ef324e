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


@dataclass
class Queue:
    """What a full uplink does."""

    held_ms: float  # of traffic, beyond which it drops
    burst_ms: float = 1.6  # the bucket, which must outlast the timer's jitter
    small_packets_pass: bool = False


QUEUES = {
    "deep": Queue(25),
    "shallow": Queue(1),
    "lossless": Queue(2000),  # for RDMA, whose senders stop before it is full
    "fair": Queue(25, small_packets_pass=True),  # as sparse flows do, or another traffic class
    "policer": Queue(0, burst_ms=10, small_packets_pass=True),
}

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
    members: int = 1
    queue: str = "deep"

    def ends(self, name: str) -> list[tuple[str, str]]:
        """Each member's device below and above."""
        return [(f"eth{i}", f"{name}-{i}" if i else name) for i in range(self.members)]


class Fabric:
    """Rates are Mbit/s on the wire. `slow` hosts get a quarter of `nic`. Each uplink has a kind of
    `queue`, and is `members` equal links of which a hash of addresses and ports picks one."""

    def __init__(self, racks: Sequence[int], nic: float = 50, uplink: float = 50, pods: int = 0,
                 pod_uplink: float = 50, slow: int = 0, seed: int = 1,
                 names: Sequence[str] = (), queue: str = "deep", members: int = 1) -> None:
        dice = random.Random(seed)
        seats = [f"rack{rack}" for rack, size in enumerate(racks) for _ in range(size)]
        dice.shuffle(seats)
        self.hosts = list(names) or [f"node{number:03}" for number in range(len(seats))]
        self.slow = sorted(dice.sample(self.hosts, slow))
        self.links = {f"pod{pod}": Link(ROOT, pod_uplink, members, queue) for pod in range(pods)}
        for rack in range(len(racks)):
            self.links[f"rack{rack}"] = Link(f"pod{rack % pods}" if pods else ROOT, uplink,
                                             members, queue)
        # The kernel moves up to 64 KiB as one packet, which a short queue could never hold.
        half_a_ms = round(min(nic, uplink / members) * 62.5)
        self._packet = 65536 if queue == "deep" else min(max(half_a_ms, 4000), 65536)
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

    def processes(self, hosts: Sequence[str] = ()) -> list[int]:
        """Of all that runs on these hosts, or on any."""
        return [int(pid) for pid in self._shell(
            "".join(f"ip netns pids {host}\n" for host in hosts or self.hosts)).split()]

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
                           "mbit": self.links[name].mbit * PAYLOAD_SHARE,
                           "members": self.links[name].members} for name in names}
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
                    + "".join(f"link add {below} netns {name} type veth peer name {above} netns "
                              f"{link.parent}\n" for name, link in self.links.items()
                              for below, above in link.ends(name)) + "END\n"
                    + "".join(f"ip netns exec {switch} sysctl -qw net.ipv4.ip_forward=1"
                              " net.ipv4.fib_multipath_hash_policy=1\n"
                              for switch in self.switches))
        lines = {name: ["link set lo up"] for name in self.address}
        lines[ROOT] += [f"address add {self.address[ROOT]}/32 dev lo"]
        for name, link in self.links.items():
            for ends in link.ends(name):
                for side, device in zip((name, link.parent), ends):
                    lines[side] += [f"link set {device} addrgenmode none", f"link set {device} up"]
            way = "".join(f" nexthop via {self.address[link.parent]} dev {below} onlink"
                          for below, _ in link.ends(name))
            lines[name] += [f"link set eth0 gso_max_size {self._packet}",
                            f"address add {self.address[name]}/16 dev eth0 noprefixroute",
                            f"route add default{way}"]
        for name in self.links:
            for hop in self.above(name):
                way = f" dev {hop}" if hop == name else "".join(
                    f" nexthop via {self.address[hop]} dev {above} onlink"
                    for _, above in self.links[hop].ends(hop))
                lines[self.links[hop].parent] += [f"route add {self.address[name]}{way}"]
        self._batches("ip", lines)
        self._batches("tc", self._shapers((name for name in self.links if name != CONTROL), True))

    def _shapers(self, names: Iterable[str], new: bool = False) -> dict[str, list[str]]:
        lines: dict[str, list[str]] = defaultdict(list)
        for name in names:
            link = self.links[name]
            for ends in link.ends(name):
                for side, device in zip((name, link.parent), ends):
                    lines[side] += self._shaper(f"dev {device}", link, new)
        return lines

    def _shaper(self, device: str, link: Link, new: bool) -> list[str]:
        """Only tbf, htb and u32 are used, since small kernels lack the rest."""
        queue, mbit = QUEUES[link.queue], link.mbit / link.members
        bucket = max(15000, round(mbit * 125 * queue.burst_ms))
        held = round(mbit * 125 * queue.held_ms)
        if not queue.small_packets_pass:
            return [f"qdisc replace {device} root tbf rate {mbit}mbit burst {bucket} "
                    f"limit {held + bucket}"]
        ceiling = f"ceil {mbit}mbit cburst {bucket} quantum 1514"
        root = f"qdisc add {device} root handle 1: htb default 3"
        under_256_bytes = "protocol ip u32 match u16 0 0xff00 at 2"
        rates = [
            f"class replace {device} parent 1: classid 1:1 htb rate {mbit}mbit burst {bucket} "
            + ceiling,
            *(f"class replace {device} parent 1:1 classid 1:{lane} htb rate 8kbit prio {lane} "
              + ceiling for lane in (2, 3)),
            f"qdisc replace {device} parent 1:3 handle 3: bfifo limit {held + 2 * self._packet}",
        ]
        sorter = f"filter add {device} parent 1: {under_256_bytes} flowid 1:2"
        return [root, *rates, sorter] if new else rates
