"""A store that an earlier netplace wrote opens with nothing lost."""

import re

from tests.support.postgres import Postgres, query
from tests.support.program import SOURCE, ProgramTest

ROWS = (SOURCE / "tests" / "sql" / "version3.sql").read_text()


class Upgrade(ProgramTest):
    def assert_opens_whole(self):
        snapshot = self.netplace_json("export", "--cluster=lab")
        self.assertEqual(snapshot["hosts"][0]["facts"],
                         {"kernel": "6.1", "gpu-topology": "x" * 400})
        self.assertEqual(query(self.env["NETPLACE_DB"], "SELECT count(*) FROM samples"), [["12"]])
        for number in (1, 2):
            run, = self.netplace_json("export", "--snapshot", number)["runs"]
            self.assertEqual(run["series"][0]["values"], [94.1, 12, 93, 11.5, 12.5, 11])
        self.assertRegex(self.netplace("tenant", "list").stdout, r"vision +2")
        self.assertIn("vision", self.netplace("token", "list").stdout)
        self.assertEqual(self.netplace("place", "--nodes=1").stdout, "c slots=1\n")  # a, b are held
        self.netplace("reservation", "release", 1)
        self.assertNotIn("c ", self.netplace("place", "--nodes=2").stdout)

    def test_sqlite(self):
        self.netplace("tenant", "list")
        query(self.env["NETPLACE_DB"], f"BEGIN; {ROWS} COMMIT")
        self.assert_opens_whole()

    def test_postgres_gains_the_table_of_locks(self):
        with Postgres() as postgres:
            db = self.env["NETPLACE_DB"] = postgres.new_database()
            self.netplace("tenant", "list")
            query(db, "DROP TABLE np_locks; DELETE FROM np_migrations WHERE version > 3;"
                  + re.sub(r",X'", r",'\\x", ROWS))
            self.assert_opens_whole()
            self.assertEqual(query(db, "SELECT count(*) FROM np_locks"), [["0"]])
