"""libnetplace's calls that measure, from a program that has it loaded, on an emulated network."""

import ctypes
import json
import subprocess
import sys
from ctypes import byref, c_char_p, c_double, c_void_p

from tests.support.program import BUILD, SOURCE, ProgramTest, with_library
from tools.fabric import Fabric

OK, INTERRUPTED, DEGRADED = 0, 9, 10


def embed(hosts, rsh, *calls):
    """Prints each call's status and result. One whose name ends in "!" is cancelled as it runs."""
    library = ctypes.CDLL(BUILD / "libnetplace.so")
    session, error, cancels = c_void_p(), ctypes.create_string_buffer(1028), False
    assert library.np_session_open(None, None, byref(session), error) == OK

    @ctypes.CFUNCTYPE(None, c_void_p, c_char_p, c_double)
    def on_step(*_):
        if cancels:
            library.np_session_cancel(session)

    library.np_session_observe(session, on_step, None, None)
    for call in calls:
        cancels, result = call.endswith("!"), c_char_p()
        options = {"hosts": hosts, "rsh": rsh}
        if call == "verify":
            options |= {"nodes": 2, "allreduce_bytes": "100kB", "repeats": 1}
        function = getattr(library, "np_session_" + call.rstrip("!"))
        status = function(session, json.dumps(options).encode(), byref(result), error)
        print(json.dumps([status, json.loads(result.value or "null")]))
    library.np_session_close(session)


class Measuring(ProgramTest):
    def call(self, fabric, *calls):
        command = [*fabric.control, *with_library(), sys.executable, "-Bm",
                   "tests.library.test_measure", fabric.hostfile, fabric.rsh, *calls]
        printed = subprocess.check_output(command, cwd=SOURCE,
                                          env={**self.env, "NETPLACE_BUILD": str(BUILD)})
        return [json.loads(line) for line in printed.splitlines()]

    def test_a_cancelled_probe_leaves_the_session_fit_to_measure(self):
        with Fabric(racks=[4], nic=20) as fabric:
            cancelled, probed, verified = self.call(fabric, "probe!", "probe", "verify")
            fabric.set_rate("node002", 2)
            checked, = self.call(fabric, "check")
        self.assertEqual(cancelled, [INTERRUPTED, None])
        self.assertEqual((probed[0], probed[1]["hosts"]), (OK, 4))
        self.assertEqual(probed[1]["cluster"], self.netplace_json("show")["cluster"])
        self.assertEqual((verified[0], len(verified[1]["chosen"]["hosts"])), (OK, 2))
        self.assertEqual(checked[0], DEGRADED)
        self.assertIn("node002", json.dumps(checked[1]["degraded"]))


if __name__ == "__main__":
    embed(*sys.argv[1:])
