"""The program leaves its heavy libraries until a command needs them."""

import subprocess

from tests.support.program import BUILD, NETPLACE, ProgramTest

HEAVY = ("libcurl", "libmicrohttpd", "libpq", "libxml2")


def linked(file):
    loaded = subprocess.run(["ldd", file], capture_output=True, text=True, check=True).stdout
    return tuple(name for name in HEAVY if name in loaded)


class Lazy(ProgramTest):
    def test_only_the_library_is_linked_to_them(self):
        self.assertEqual(linked(NETPLACE), (), "list each function that is called in base/lazy")
        self.assertEqual(linked(BUILD / "libnetplace.so"), HEAVY)

    def test_a_broken_library_stops_only_what_needs_it_and_is_named(self):
        self.write("libraries/libpq.so.5", "broken")
        self.env["LD_LIBRARY_PATH"] = str(self.folder / "libraries")
        self.netplace("import", self.write("pairs.csv", "host,a,b\na,,5\nb,5,\n"), "--unit=Gbit/s")
        refused = self.netplace("show", "--db", f"postgresql:///x?host={self.folder}", status=1)
        self.assertRegex(refused.stderr, "cannot load a library: .*libpq")
