"""The emulator's kinds of uplink, judged by which datagrams of one burst arrive, and in what order.
That takes no clock, and none of netplace."""

import json
import subprocess
import sys
import unittest

from tools.fabric import Fabric

SINK = """
import json, socket
sink = socket.socket(type=socket.SOCK_DGRAM)
sink.bind(("", 9000))
print(flush=True)
sizes = []
while (size := len(sink.recv(2000))) > 1:
    sizes.append(size)
print(json.dumps(sizes))
"""
BURST = """
import socket, sys, time
host, ports, sizes = sys.argv[1], int(sys.argv[2]), list(map(int, sys.argv[3:]))
sources = [socket.socket(type=socket.SOCK_DGRAM) for _ in range(ports)]
to = socket.gethostbyname(host), 9000
sources[0].sendto(bytes(2), to)  # so that each hop knows its neighbour
time.sleep(0.2)
for i, size in enumerate(sizes):
    sources[i % ports].sendto(bytes(size), to)
time.sleep(0.4)
sources[0].sendto(bytes(1), to)
"""
LARGE, SMALL = 1400, 20


def arrivals(fabric, sizes, ports=1):
    (sender, *_), (receiver, *_) = fabric.racks()
    with subprocess.Popen([*fabric.on(receiver), sys.executable, "-c", SINK], text=True,
                          stdout=subprocess.PIPE) as sink:
        try:
            sink.stdout.readline()
            subprocess.run([*fabric.on(sender), sys.executable, "-c", BURST, receiver, str(ports),
                            *map(str, sizes)], check=True, timeout=60)
            return json.loads(sink.communicate(timeout=60)[0])[1:]
        finally:
            sink.kill()


def members_used(fabric):
    counters = json.loads(fabric.run("rack0", "ip -s -j link"))
    return sum(link["stats64"]["tx"]["bytes"] > LARGE for link in counters
               if link["ifname"].startswith("eth"))


class Uplinks(unittest.TestCase):
    def test_each_kind_of_queue(self):
        """At 16 Mbit/s the bucket is 10 large packets, or a policer's 14, and 25 ms are 35."""
        for queue, kept, overtakes in (("deep", [40], False), ("fair", [40], True),
                                       ("shallow", range(15, 30), False),
                                       ("policer", range(14, 25), True)):
            with Fabric([1, 1], nic=1000, uplink=16, queue=queue) as fabric:
                fabric.set_rate("rack1", 1000)
                # A sender that is held up half way lets the queue drain, so it gets more tries.
                bursts = (arrivals(fabric, [LARGE] * 40 + [SMALL]) for _ in range(4))
                self.assertTrue(any(sizes.count(LARGE) in kept
                                    and (SMALL in sizes[:-3]) == overtakes
                                    for sizes in bursts), queue)

    def test_a_stream_keeps_to_one_member_and_many_spread(self):
        with Fabric([1, 1], nic=1000, uplink=4000, members=4) as fabric:
            self.assertEqual(len(arrivals(fabric, [LARGE] * 20)), 20)
            self.assertEqual(members_used(fabric), 1)
            self.assertEqual(len(arrivals(fabric, [LARGE] * 60, ports=60)), 60)
            self.assertEqual(members_used(fabric), 4)
