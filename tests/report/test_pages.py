"""The report and the service's page, in a real browser. Screenshots stay in the build folder."""

import xml.etree.ElementTree as ElementTree

from tests.support.browser import Browser
from tests.support.isolation import isolate_network
from tests.support.program import BUILD, ProgramTest
from tests.support.server import Server
from tests.support.topologies import numbered

MARKUP = "<img src=x onerror=document.title=1>&'"
PHASES = "phase,start,seconds\nqueue,0,20\n" + "".join(
    f"data,{at},3\ncompute,{at + 3},5\ntransfer,{at + 8},2\n" for at in range(20, 200, 10))


class Pages(ProgramTest):
    def setUp(self):
        isolate_network()
        super().setUp()
        tree = numbered(4, 6)
        tree["hosts"]["r1h2"]["mbit"] = 25_000
        self.netplace("import", self.write("tree.json", tree), "--cluster", "lab")
        for day, gbit in (1, 98), (2, 97), (3, 40):
            pairs = f"from,to,value\nr0h0,r0h1,99\nr2h0,r3h1,{gbit}\nr2h3,r2h4,98\n"
            self.netplace("import", self.write("pairs.csv", pairs), "--metric", "bandwidth",
                          "--unit", "Gbit/s", "--merge", "--cluster", "lab",
                          "--date", f"2027-01-0{day}")

    def test_the_report_has_each_picture_and_loads_nothing(self):
        self.netplace("report", "--order-list", "r0h0,r1h0,r0h1,r1h2", "--allreduce-bytes", "1GiB",
                      "--phases", self.write("phases.csv", PHASES), "--output", "report.html")
        browser = Browser(self)
        browser.open((self.folder / "report.html").as_uri())
        browser.screenshot(BUILD / "report.png")
        self.assertIn("r1h2", browser.text("#findings"))
        self.assertIn("takes 4.0 times as long", browser.text("#findings"))
        self.assertIn("r2h0 → r3h1: 40 Gbit/s, imported", browser.text("#heat-map svg"))
        self.assertIn("r2h0 → r3h2: 100 Gbit/s, inferred", browser.text("#heat-map svg"))
        self.assertIn("rack2 · 6 hosts · 100 Gbit/s", browser.text("#hierarchy svg"))
        self.assertIn("#3 r1h2", browser.text(".placement svg"))
        self.assertIn("the worst pair", browser.text("#history svg"))
        self.assertIn("checkpoint", browser.text("#timeline svg"))
        self.assertEqual(browser.evaluate("performance.getEntriesByType('resource').length"), 0)
        self.assertEqual(browser.errors(), [])

    def test_a_large_heat_map_is_small_well_formed_svg(self):
        self.netplace("import", self.write("large.json", numbered(128, 32)))
        svg = self.netplace("export", "--format", "svg").stdout
        self.assertLess(len(svg), 300_000)
        self.assertIn("the worst of 16 × 16", "".join(ElementTree.fromstring(svg).itertext()))

    def test_the_page_signs_in_shows_reservations_and_tries_a_job(self):
        token = self.netplace_json("token", "create", "--role", "user", "--tenant", "team")["token"]
        server = Server(self)
        held = server.call("POST", "/v1/clusters/lab/placements", token=token, body={
            "nodes": 6, "effort": "fast", "reserve": True, "tags": {"note": MARKUP}})
        browser = Browser(self)
        browser.open(server.url)
        browser.type("#sign-in:not([hidden]) input", token)
        browser.click("#sign-in button")
        self.assertIn("r1h2", browser.text("#findings"))
        self.assertIn("the worst pair", browser.text("#history svg"))
        self.assertIn("r2h0 to r3h1 gets 40 Gbit/s", browser.text("#findings"))
        self.assertIn(held["hosts"][0], browser.text("#held tr"))
        self.assertIn(MARKUP, browser.text("#held tr"))
        self.assertEqual([line for line in browser.errors() if "401" not in line], [])

        browser.type("[name=nodes]", "19")
        browser.click("#job button")
        self.assertIn("19", browser.text("#job-trouble:not(:empty)"))
        browser.type("[name=nodes]", "8")
        browser.type("[name=allreduce_bytes]", "2GiB")
        browser.click("#job button")
        drawn = browser.text("#placement svg")
        browser.screenshot(BUILD / "page.png")
        self.assertIn("#7 ", drawn)
        for host in held["hosts"]:
            self.assertNotRegex(drawn, rf"#\d+ {host}")
        self.assertEqual(browser.evaluate("document.title"), "netplace")
