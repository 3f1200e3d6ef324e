"""The agent, built for arm64 and run under qemu-user, beside hosts of this machine's kind."""

import platform
import shutil
import subprocess

from tests.support.agents import Agents, best_gbit, script
from tests.support.program import BUILD, ProgramTest, need
from tools.fabric import Fabric

# On node001 `uname` says aarch64, and the shipped program runs in an emulator that takes no other.
RSH = """#!/bin/sh
[ "$1" = node001 ] || exec {rsh} "$@"
export PATH={folder}/arm:$PATH
exec {rsh} "$1" "$(printf %s "$2" | sed 's|exec /proc/self|exec qemu-aarch64-static /proc/self|')"
"""


class Mixed(ProgramTest):
    def test_each_host_gets_the_agent_of_its_kind(self):
        for program in "aarch64-linux-gnu-gcc", "qemu-aarch64-static":
            need(shutil.which(program), program)
        built = subprocess.run(["cmake", "--build", BUILD, "--target", "agent-arm64"], text=True,
                               stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        need((BUILD / "arm64" / "root").exists(), f"Debian's arm64 packages:\n{built.stdout}")
        self.assertEqual(built.returncode, 0, built.stdout)
        agent = BUILD / "arm64" / "netplace-agent"
        script(self, "arm/uname", "#!/bin/sh\necho aarch64\n")
        with Fabric([3], nic=20) as fabric:
            rsh = script(self, "rsh", RSH.format(rsh=fabric.rsh, folder=self.folder))
            with Agents(fabric.hosts, fabric.control, self.env, rsh=rsh, agent=agent) as agents:
                self.assertEqual([host["facts"].get("machine") for host in agents.hosts],
                                 [platform.machine(), "aarch64", platform.machine()])
                rate = fabric.lone_pair_gbit(*fabric.hosts[:2])
                for flow in [0, 1], [1, 2]:
                    self.assertAlmostEqual(best_gbit(agents, flow) / rate, 1, delta=0.12)
                self.assertEqual(agents.round(collective=[0, 20_000, 0, 1, 2])["wrong"], 0)
            probed = self.netplace_json("probe", "--hosts", fabric.hostfile, "--rsh", rsh,
                                        "--agent", agent, prefix=fabric.control)
        self.assertNotIn("unreachable", [fault["health"] for fault in probed["faults"]])
