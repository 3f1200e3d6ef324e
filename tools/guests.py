"""Hosts with real RDMA verbs and no hardware: Linux guests in QEMU, with Soft-RoCE on each NIC.

    with Guests(racks=[3, 3], rails=2) as guests:
        subprocess.run([*guests.control, "netplace", "probe", "--hosts", guests.hostfile])

Each NIC is a tap device behind one port of the emulated fabric, so its packets cross the fabric's
shaped links. A guest runs Debian's kernel, sees this machine's files read-only, and serves ssh.
"""

import lzma
import os
import platform
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from tools.fabric import CONTROL, Fabric

KERNEL = Path.home() / ".cache" / "netplace-tests" / "kernel"
MODULES = ["virtio_pci", "virtio_net", "9pnet_virtio", "9p", "crc32_generic", "ib_uverbs",
           "rdma_rxe"]
MTU = 4200  # holds RoCE's largest packet
PAYLOAD_SHARE = 4096 / (4096 + 16 + 58)  # a write's own header; Ethernet, IP, UDP, BTH and CRC
ROCE_PORT = 4791
WRITE_BYTES = 65536
BOOT_SECONDS = 300

# The kernel hands `setup`, from its command line, to this as a variable.
INIT = """#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=262144 root /root
/busybox mount -t proc proc /root/proc
/busybox mount -t sysfs sysfs /root/sys
/busybox mount -t devtmpfs dev /root/dev
/busybox mkdir /root/dev/shm
/busybox mount -t tmpfs run /root/run
/busybox cp /busybox /root/run/
exec /busybox chroot /root /run/busybox sh $setup
"""

SETUP = """export PATH=/usr/sbin:/usr/bin:/sbin:/bin
hostname {name}
mkdir /run/sshd
mount -o bind {folder}/passwd /etc/passwd
ip link set lo up
{nics}
ulimit -l unlimited
exec /usr/sbin/sshd -D -e -f {folder}/sshd_config
"""

NIC = """echo 1 >/proc/sys/net/ipv4/conf/eth{rail}/arp_ignore
ip link set eth{rail} mtu {mtu} up
ip address add {address}/32 dev eth{rail}
ip route add 10.77.0.0/16 via {gateway} dev eth{rail} metric {rail} onlink
rdma link add rxe{rail} type rxe netdev eth{rail}
"""

# The port's namespace gives its address up, and routes between the fabric and the guest.
PORT = """sysctl -qw net.ipv4.ip_forward=1 net.ipv4.conf.all.proxy_arp=1
sysctl -qw net.ipv4.neigh.eth0.proxy_delay=0 net.ipv4.neigh.tap{rail}.proxy_delay=0
ip address add 169.254.0.1/32 dev eth0
ip address del {address}/16 dev eth0
ip link set tap{rail} mtu {mtu} up
ip route add {address} dev tap{rail}
"""


def missing() -> str:
    """What this machine lacks to run guests, or nothing."""
    tools = [tool for tool in ("qemu-system-x86_64", "busybox", "apt-get", "ib_write_bw")
             if not shutil.which(tool)]
    if tools or platform.machine() != "x86_64":
        return " ".join(tools) or "an x86-64 machine"
    if not os.access("/dev/net/tun", os.W_OK):
        return "/dev/net/tun"
    return "" if KERNEL.exists() or kernel_package() else "Debian's linux-image-amd64"


def kernel_package() -> str:
    listed = subprocess.run(["apt-cache", "depends", "linux-image-amd64"], text=True,
                            capture_output=True).stdout
    found = re.search(r"Depends: (linux-image-\S+)", listed)
    return found[1] if found else ""


def load_order(unpacked: Path) -> dict[str, bytes]:
    """Each module that is not built in, after those that it needs."""
    files = {path.name.split(".")[0].replace("-", "_"): path for path in unpacked.rglob("*.ko*")}
    order: dict[str, bytes] = {}

    def add(name: str) -> None:
        if name in order or name not in files:
            return
        code = files[name].read_bytes()
        code = lzma.decompress(code) if files[name].suffix == ".xz" else code
        for needed in re.findall(rb"\0depends=([^\0]*)", code)[0].decode().split(","):
            add(needed.replace("-", "_"))
        order[name] = code

    for name in MODULES:
        add(name)
    return order


def fetch_kernel() -> None:
    if KERNEL.exists():
        return
    KERNEL.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=KERNEL.parent) as name:
        work = Path(name)
        subprocess.run(f"apt-get download -qq {kernel_package()} && dpkg-deb -x *.deb unpacked && "
                       "mkdir -p kept/modules && cp unpacked/boot/vmlinuz-* kept/vmlinuz",
                       shell=True, cwd=work, check=True)
        for number, code in enumerate(load_order(work / "unpacked").values()):
            (work / "kept" / "modules" / f"{number:02}.ko").write_bytes(code)
        (work / "kept").rename(KERNEL)


class Guests:
    """Rates are Mbit/s on the wire. All rails of a rack share its switch and its uplink."""

    def __init__(self, racks: list[int], rails: int = 1, nic: float = 10,
                 uplink: float = 10) -> None:
        self.fabric = Fabric([size * rails for size in racks], nic, uplink, queue="lossless")
        for link in self.fabric.links.values():
            link.queue = "lossless"
        seats = sorted(ports[at:at + rails] for ports in self.fabric.racks()
                       for at in range(0, len(ports), rails))
        self.ports = {f"guest{number}": ports for number, ports in enumerate(seats)}
        self.hosts = list(self.ports)
        self._machines: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> "Guests":
        fetch_kernel()
        self.folder = self.fabric.__enter__().folder
        self.control = [*self.fabric.control, "env", f"PATH={self.folder}/bin:{os.environ['PATH']}"]
        try:
            self._prepare()
            for host in self.hosts:
                self._boot(host)
            for host in self.hosts:
                self._plug_in(host)
            for host in self.hosts:
                self._await(host, f"{self.folder}/bin/ssh {host} true", CONTROL)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.fabric.__exit__()
        for machine in self._machines:
            machine.wait()

    def racks(self) -> list[list[str]]:
        return sorted([host for host in self.hosts if self.ports[host][0] in rack]
                      for rack in self.fabric.racks())

    def address(self, host: str, rail: int = 0) -> str:
        return self.fabric.address[self.ports[host][rail]]

    def on(self, host: str, command: str) -> list[str]:
        return [*self.control, "ssh", host, command]

    def silence(self, host: str, rail: int, silent: bool = True) -> None:
        """The port stays active and passes TCP, and RoCE's packets vanish."""
        self.fabric.run(self.ports[host][rail], f"ip rule {'add' if silent else 'del'} "
                        f"ipproto udp dport {ROCE_PORT} blackhole")

    def run_write_bw(self, sender: str, receiver: str, total_bytes: int) -> str:
        """What ib_write_bw prints on the first rail, and then its times."""
        command = (f"ib_write_bw -d rxe0 -x 1 -F -N -s {WRITE_BYTES} -t 2 -Q 1 -u 18 "
                   f"-n {total_bytes // WRITE_BYTES}")
        client = (f"for try in $(seq 100); do busybox time -p {command} {self.address(receiver)} "
                  "2>&1 && break; sleep 0.1; done")
        with subprocess.Popen(self.on(receiver, f"timeout 100 {command}"),
                              stdout=subprocess.DEVNULL):
            return subprocess.run(self.on(sender, client), capture_output=True, text=True).stdout

    def write_bw(self, sender: str, receiver: str) -> float:
        """In Gbit/s."""
        printed = self.run_write_bw(sender, receiver, 24 * WRITE_BYTES)
        mebibytes = re.findall(rf"^ *{WRITE_BYTES} +24 +\S+ +(\S+)", printed, re.M)[0]
        return float(mebibytes) * 2**20 * 8e-9

    def _write(self, name: str, text: str) -> str:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return str(path)

    def _prepare(self) -> None:
        folder = self.folder
        self.hostfile = self._write("guests", "".join(f"{host}\n" for host in self.hosts))
        self._write("initial/init", INIT)
        self._write("passwd", "root:*:0:0::/run:/bin/sh\nsshd:*:99:99::/run/sshd:/bin/false\n")
        self._write("sshd_config", f"HostKey {folder}/key\nAuthorizedKeysFile {folder}/key.pub\n"
                    "StrictModes no\nKexAlgorithms curve25519-sha256\n")
        # One login serves all commands, since a key exchange takes an emulator seconds.
        self._write("ssh_config", f"User root\nIdentityFile {folder}/key\nLogLevel ERROR\n"
                    f"UserKnownHostsFile {folder}/known\nStrictHostKeyChecking accept-new\n"
                    f"ControlMaster auto\nControlPath {folder}/%n.ssh\nControlPersist yes\n"
                    + "".join(f"Host {host}\nHostName {self.address(host)}\n"
                              for host in self.hosts))
        self._write("bin/ssh", f'#!/bin/sh\nexec /usr/bin/ssh -F {folder}/ssh_config "$@"\n')
        subprocess.run(f"ssh-keygen -q -t ed25519 -N '' -f key && cd initial && mkdir root && "
                       f"cp -r {KERNEL}/modules $(command -v busybox) . && "
                       "find . | busybox cpio -o -H newc >../initrd 2>/dev/null",
                       shell=True, cwd=folder, check=True)
        for name, link in self.fabric.links.items():
            for side, device in zip((name, link.parent), link.ends(name)[0]):
                self.fabric.run(side, f"ip link set {device} mtu {MTU}")

    def _boot(self, host: str) -> None:
        nics, devices = "", []
        for rail, port in enumerate(self.ports[host]):
            nics += NIC.format(rail=rail, mtu=MTU, address=self.address(host, rail),
                               gateway=self.fabric.address[self.fabric.links[port].parent])
            number = self.fabric.hosts.index(port)
            devices += ["-netdev", f"tap,id=n{rail},ifname=tap{rail},script=no,downscript=no",
                        "-device", f"virtio-net-pci,netdev=n{rail},romfile=,"
                        f"mac=52:54:00:00:{number // 256:02x}:{number % 256:02x}"]
            self.fabric.run(self.ports[host][0],
                            f"ip tuntap add tap{rail} mode tap user {os.getuid()}")
        setup = self._write(f"{host}.sh", SETUP.format(name=host, folder=self.folder, nics=nics))
        # With room for one processor only, QEMU drops memory barriers, and virtio can stall.
        self._machines.append(subprocess.Popen(
            [*self.fabric.on(self.ports[host][0]), "qemu-system-x86_64", "-accel", "tcg", "-m",
             "256", "-smp", "1,maxcpus=2",
             "-nodefaults", "-display", "none", "-no-reboot", "-serial",
             f"file:{self.folder}/{host}.log", "-kernel", str(KERNEL / "vmlinuz"), "-initrd",
             str(self.folder / "initrd"), "-append",
             f"console=ttyS0 quiet panic=-1 mitigations=off no_timer_check setup={setup}",
             "-virtfs", "local,path=/,mount_tag=root,security_model=none,readonly=on,"
             "multidevs=remap", *devices], stdin=subprocess.DEVNULL))

    def _plug_in(self, host: str) -> None:
        """A tap device that QEMU has opened can move to another namespace."""
        first = self.ports[host][0]
        self._await(host, f"grep -q listening {self.folder}/{host}.log", first)
        for rail, port in enumerate(self.ports[host]):
            self.fabric.run(first, f"ip link set tap{rail} netns {port}")
            self.fabric.run(port, PORT.format(rail=rail, mtu=MTU, address=self.address(host, rail)))

    def _await(self, host: str, command: str, where: str) -> None:
        deadline = time.monotonic() + BOOT_SECONDS
        machine = self._machines[self.hosts.index(host)]
        while subprocess.run([*self.fabric.on(where), "sh", "-c", command],
                             stderr=subprocess.DEVNULL).returncode:
            if time.monotonic() > deadline or machine.poll() is not None:
                raise OSError(f"{host} did not start: {(self.folder / f'{host}.log').read_text()}")
            time.sleep(0.5)
