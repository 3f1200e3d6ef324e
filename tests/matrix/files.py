"""What the tests of imports and exports share."""

import csv

from tests.support.program import SOURCE, ProgramTest

SAMPLES = SOURCE / "tests" / "fuzz" / "seeds" / "import"
GBIT = ("--metric", "bandwidth", "--unit", "Gbit/s")


def sample(name):
    return (SAMPLES / name).read_text()


class FormatTest(ProgramTest):
    def load(self, *names_and_flags, **more):
        words = [SAMPLES / word if (SAMPLES / word).is_file() else word for word in names_and_flags]
        return self.netplace("import", *words, **more)

    def export(self, format, *flags):
        return self.netplace("export", "--format", format, *flags).stdout

    def cells(self, *flags):
        header, *rows = csv.reader(self.export("csv", *flags).splitlines())
        return {(row[0], to): float(cell)
                for row in rows for to, cell in zip(header[1:], row[1:]) if cell}

    def leaves(self):
        return sorted(line.split("Nodes=")[1] for line in self.export("slurm").splitlines()
                      if "Nodes=" in line)

    def refused(self, content, words, *flags):
        self.assertIn(words, self.load(self.write("bad", content), *flags, status=2).stderr)

    def placed(self, nodes, *flags):
        return sorted(self.netplace("place", "--nodes", nodes, *flags).stdout.split()[::2])
