"""Each way of installing netplace gives what works from outside the checkout."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

from tests.support import topologies
from tests.support.program import BUILD, SANITIZED, SOURCE, ProgramTest
from tools.fabric import Fabric

RACKS = topologies.dealt([f"n{i}" for i in range(6)], 2)
CFLAGS = ["-fsanitize=address,undefined"] if SANITIZED else []
EXAMPLE = SOURCE / "examples" / "place.c"


class Installation(ProgramTest):
    def run_(self, *command):
        done = subprocess.run(list(map(str, command)), cwd=self.folder, env=self.env,
                              capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stdout[-4000:] + done.stderr)
        self.errors = done.stderr
        return done.stdout

    def assert_example_fills_each_rack(self, program):
        tree = self.write("tree.json", topologies.racks(RACKS, uplink=10))
        jobs = [self.run_(program, "example.db", tree, '{"nodes": 3, "reserve": true}').split()[::2]
                for _ in RACKS]
        self.assertEqual(sorted(map(sorted, jobs)), list(RACKS.values()))

    def assert_probes_and_places(self, prefix):
        with Fabric(racks=[3, 3], nic=20, uplink=5) as fabric:
            hostfile = self.run_(*fabric.control, prefix / "bin" / "netplace", "place", "--probe",
                                 *fabric.flags, "--nodes", 3)
        self.assertIn(sorted(hostfile.split()[::2]), fabric.racks(), self.errors)
        self.assertTrue((prefix / "share/man/man1/netplace-place.1").exists())

    def build_with_pkg_config(self, prefix):
        """Returns where the linker found what the library needs."""
        folder = next(prefix.rglob("libnetplace.so")).parent
        self.env.update(PKG_CONFIG_PATH=str(folder / "pkgconfig"), LD_LIBRARY_PATH=str(folder))
        flags = shlex.split(self.run_("pkg-config", "--cflags", "--libs", "netplace"))
        said = self.run_("cc", "-std=c99", "-Wall", "-Wpedantic", "-Werror", *CFLAGS, EXAMPLE,
                         *flags, "-Wl,--verbose", "-o", "place")
        self.assert_example_fills_each_rack("./place")
        return re.findall(r"(?m)^found \S+ at (.*)", said)

    def build_with_cmake(self, finding, *flags):
        self.write("user/CMakeLists.txt", f"""
            cmake_minimum_required(VERSION 3.22)
            project(user C)
            {finding}
            add_executable(place "{EXAMPLE}")
            target_link_libraries(place netplace::netplace)
        """)
        self.run_("cmake", "-G", "Ninja", "-S", "user", "-B", "user/build",
                  f"-DCMAKE_C_FLAGS={' '.join(CFLAGS)}", *flags)
        said = self.errors
        self.run_("nice", "-n", 19, "cmake", "--build", "user/build")
        self.assert_example_fills_each_rack("user/build/place")
        return said


class Library(Installation):
    def setUp(self):
        super().setUp()
        self.run_("cmake", "--install", BUILD, "--prefix", self.folder / "first")
        self.prefix = (self.folder / "first").rename(self.folder / "moved")
        self.library = next(self.prefix.rglob("libnetplace.so"))

    def test_the_example_builds_with_pkg_config(self):
        self.build_with_pkg_config(self.prefix)

    def test_the_example_builds_with_cmake(self):
        self.build_with_cmake("find_package(netplace 0.1 REQUIRED)",
                              f"-DCMAKE_PREFIX_PATH={self.prefix}")

    def test_it_exports_what_its_header_declares_and_no_more(self):
        symbols = self.run_("nm", "-D", "--defined-only", "--format=just-symbols", self.library)
        header = (self.prefix / "include" / "netplace" / "netplace.h").read_text()
        self.assertEqual(set(symbols.split()), set(re.findall(r"\b(np_\w+)\(", header)))

    def test_no_program_looks_for_libraries_in_the_working_folder(self):
        for program in [*(BUILD / "bin").glob("netplace*"), *(self.prefix / "bin").iterdir()]:
            for path in re.findall(r"R(?:UN)?PATH +(.*)", self.run_("objdump", "-p", program)):
                for folder in path.split(":"):
                    self.assertRegex(folder, r"^(/|\$ORIGIN)", program)


# Packages are made of release builds, and the third test makes a build of its own.
if not SANITIZED:
    class Packages(Installation):
        def pack(self, generator, pattern):
            self.run_("nice", "-n", 19, "cpack", "--config", BUILD / "CPackConfig.cmake", "-G",
                      generator, "-B", ".")
            package, = self.folder.glob(pattern)
            return package

        def test_the_deb_depends_on_what_it_loads(self):
            package = self.pack("DEB", "netplace_*.deb")
            depends = self.run_("dpkg-deb", "--field", package, "Depends")
            for name in "libglib2.0", "libcurl4", "libpq5", "libmicrohttpd12", "libxml2":
                self.assertIn(name, depends)
            self.assertNotIn("mpi", depends)
            self.run_("dpkg-deb", "--extract", package, "deb")
            self.assert_probes_and_places(self.folder / "deb" / "usr")

        def test_the_tarball_needs_only_glibc(self):
            self.run_("tar", "xf", self.pack("TGZ", "*.tar.gz"), "--one-top-level=unpacked",
                      "--strip-components=1")
            prefix = (self.folder / "unpacked").resolve()
            loaded = self.run_("ldd", next(prefix.rglob("libnetplace.so")), prefix / "bin/netplace")
            for path in re.findall(r"=> (\S+)", loaded) + self.build_with_pkg_config(prefix):
                if not Path(path).resolve().is_relative_to(prefix):
                    self.assertRegex(Path(path).name, r"^(ld-linux|lib(c|m|resolv|gcc_s)\.)")
            del self.env["LD_LIBRARY_PATH"]
            self.assert_probes_and_places(prefix)

        def test_a_project_builds_it_from_a_git_url_without_mpi_or_cuda(self):
            origin = self.folder / "origin"
            git = ["git", f"--git-dir={origin}", f"--work-tree={SOURCE}", "-c", "user.name=test",
                   "-c", "user.email=test@example.com"]
            self.run_("git", "init", "--bare", "--initial-branch=main", origin)
            self.run_(*git, "add", "--all")
            self.run_(*git, "commit", "--message=The working tree")
            said = self.build_with_cmake(f"""
                include(FetchContent)
                FetchContent_Declare(netplace GIT_REPOSITORY {origin.as_uri()} GIT_TAG main)
                FetchContent_MakeAvailable(netplace)
            """, "-DNETPLACE_MPI=OFF", "-DNETPLACE_NCCL=OFF")
            self.assertEqual(re.findall(r"Leaving out the (\w+) engine", said), ["MPI", "NCCL"])
            self.run_("cmake", "--install", "user/build", "--prefix", self.folder / "installed")
            shutil.rmtree(self.folder / "user")
            self.assertEqual(sorted(os.listdir(self.folder / "installed" / "bin")),
                             ["netplace", "netplace-agent", "netplace-rdma"])
            self.assert_probes_and_places(self.folder / "installed")
