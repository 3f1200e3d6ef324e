"""The web page, in a real browser against a real server. Screenshots stay in the build folder."""

import ssl
import subprocess

from tests.report.clusters import (LONG, MARKUP, store_acceptances, store_checks, store_rails,
                                   store_torus)
from tests.support.browser import DOWN, ENTER, PHONE, RIGHT, Browser
from tests.support.isolation import isolate_network
from tests.support.postgres import Postgres
from tests.support.program import BUILD, ProgramTest
from tests.support.proxy import Proxy
from tests.support.server import Server, wait_for
from tests.support.topologies import numbered

PLACEMENTS = "/v1/clusters/lab/placements"


class Page(ProgramTest):
    @classmethod
    def setUpClass(cls):
        isolate_network()
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def serve(self, *arguments):
        self.server = Server(self, *arguments)
        self.url = self.server.url
        self.addCleanup(self.leave)

    def leave(self):
        """A refusal's status is logged too, but no script may have failed."""
        errors = [line for line in self.browser.errors() if "Failed to load resource" not in line]
        self.browser.evaluate("sessionStorage.clear()")
        self.browser.open("about:blank")
        self.browser.emulate()
        self.assertEqual(errors, [])

    def visit(self, address=""):
        self.browser.open(f"{self.url}/#{address}")
        self.browser.until("new Promise(done => setTimeout(() => done(document.querySelector('h1')"
                           " && !document.querySelector('.loading'))))")
        return self.browser

    def come_back(self):
        """The page refreshes when its tab is shown again, which spares the wait for its timer."""
        self.browser.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def token(self, role, tenant):
        return self.netplace_json("token", "create", "--role", role, "--tenant", tenant)["token"]

    def sign_in(self, token):
        self.browser.type("#sign-in input", token + ENTER)

    def reserve(self, nodes, token=None, **more):
        return self.server.call("POST", PLACEMENTS, token=token,
                                body={"nodes": nodes, "effort": "fast", "reserve": True, **more})

    def assert_accessible(self, name):
        """On a desktop, and then in the dark on a phone."""
        page = self.browser
        page.screenshot(BUILD / "screens" / f"{name}.png")
        self.assertEqual(page.barriers(), [])
        page.emulate(PHONE, "dark")
        page.screenshot(BUILD / "screens" / f"{name}-phone.png")
        self.assertFalse(page.scrolls_sideways())
        self.assertGreaterEqual(page.smallest_text(), 11)
        self.assertEqual(page.barriers(), [])

    def test_it_opens_on_each_fault_with_its_date_and_size(self):
        store_checks(self)
        self.serve()
        page = self.visit()
        page.expect("#verdict", "1 host, 4 uplinks at fault")
        self.assertRegex(page.expect(".faults tr", "r1h2"),
                         "25% of usual2026-12-03 06:00 .*not there at 2026-12-02")
        self.assertRegex(page.expect(".faults tr", "rack3"), "30% of usual2026-12-04 .* new")
        self.assertNotIn("r0h1", page.text(".faults"))
        page.expect("#trust", "conclusive Predicted 40 unseen flows")
        page.expect("#findings details:not([open]) summary", "had no data")
        page.click("=Save the report")
        wait_for((page.home / "lab.html").exists, "the report")

        page.click("=History")
        self.assertRegex(page.expect(".faults tr", "r0h1"), "2026-12-02 06:00 .*2026-12-03 06:00")
        page.expect(".chart", "the median uplink: 120 Gbit/s")
        page.expect("#changes", "rack2 (r2h[0-5]) carries 120 Gbit/s, against 400 Gbit/s")
        page.click("=Open 2")
        page.expect("#verdict", "1 host at fault")
        page.expect(".faults", "r0h1")

        self.netplace("history", "--pin", 4)
        page.click("=Follow the newest")
        self.come_back()
        page.expect(".faults", "r1h2 gets 25 Gbit/s")
        page.expect("#verdict", "1 host at fault")

    def test_history_has_each_acceptance_with_its_evidence(self):
        store_acceptances(self)
        self.serve()
        page = self.visit("cluster=rented&view=history")
        answer = self.server.call("GET", "/v1/clusters/rented/acceptances/2")
        shown = page.expect("#acceptances", "Hand backn3")
        for text in answer["summary"], *(check["text"] for check in answer["checks"]):
            self.assertIn(text, shown)
        page.click("#acceptances summary")
        page.expect("#acceptances pre", "n3")
        self.assert_accessible("acceptances")
        page.click("=Show 1")
        self.assertNotIn("Hand back", page.expect("#acceptances", "acceptance show 1"))

    def test_hosts_are_found_among_thousands_and_the_address_keeps_the_view(self):
        tree = numbered(40, 32)
        tree["hosts"]["r31h7"] |= {"mbit": 25_000, "labels": {"note": MARKUP, "pool": "b"}}
        tree["hosts"]["r0h0"]["labels"] = {"pool": "a"}
        self.netplace("import", self.write("tree.json", tree), "--cluster", "lab")
        self.serve()
        held = self.reserve(20)
        page = self.visit("cluster=lab&view=hosts")
        page.expect("#matches", "1,280 of 1,280")
        page.expect("tbody tr:first-child", "r31h7slowrack3125 Gbit/s")
        page.type("[name=q]", "ONERROR")
        page.expect("#matches", "1 of 1,280")
        self.assertEqual(page.texts("tbody .label"), [f"note={MARKUP}", "pool=b"])
        page.type("[name=q]", "rack31 h1")
        page.click("=Name")
        page.click("th[aria-sort=ascending] a")
        page.find("th[aria-sort=descending]")
        page.ask("/refresh")
        page.expect("#matches", "11 of 1,280")
        self.assertEqual(page.texts("td:first-child")[-2:], ["r31h10", "r31h1"])
        page.click("=r31h19")
        page.expect("#host", "rack31 core")
        page.ask("/back")
        page.expect("#matches", "11 of 1,280")

        self.visit("cluster=lab&view=hosts&held=yes").expect("#matches", "20 of 1,280")
        self.visit("cluster=lab&view=host&host=r31h7").expect("#host", MARKUP)
        page.expect("#host .faults", "r31h7 gets 25 Gbit/s, where 100 Gbit/s is usual")
        self.visit("cluster=lab&view=reservations").click("#held summary")
        page.expect("#held", held["hosts"][-1])

        self.visit("cluster=lab&view=heat-map").press("#map", RIGHT)
        page.expect("#readout", "the worst of 10 × 10")
        page.press("#map", ENTER)
        page.expect("main", "320 of 1,280 hosts")
        page.click("[name=group] [value=rack31]")
        page.expect("main", "32 of 1,280 hosts")
        slow = page.texts(".rows span").index("r31h8") * 2 - 1
        page.press("#map", DOWN * slow)
        page.expect("#readout", "r31h7 to r31h0: 25 Gbit/s, inferred")

    def test_a_placement_is_the_apis_answer(self):
        self.netplace("import", self.write("tree.json", numbered(2, 4, uplink=50)), "--cluster=lab")
        self.serve()
        self.reserve(2, hosts="r0h0,r1h0", allreduce_bytes="2GiB")
        page = self.visit("cluster=lab&view=place")
        page.type("[name=nodes]", "6")
        page.type("[name=allreduce_bytes]", "2 gobs" + ENTER)
        self.assertNotIn("--", page.expect("#refusal", "allreduce_bytes"))
        self.assertEqual(page.evaluate("[...document.querySelectorAll('[aria-invalid]')]"
                                       ".map(field => field.name)"), ["allreduce_bytes"])
        page.type("[name=allreduce_bytes]", "2GiB")
        page.mouse("#place", clicks=2)
        step = page.text("#step")
        placements = self.server.call("GET", PLACEMENTS)["items"]
        self.assertEqual(len(placements), 2)
        path = f"{PLACEMENTS}/{placements[0]['id']}"
        answer = self.server.call("GET", path)
        value, unit = step.split()
        self.assertAlmostEqual(float(value) / {"s": 1, "ms": 1e3}[unit] / answer["step_seconds"], 1,
                               delta=0.005)
        for line in answer["explanation"].splitlines():
            self.assertIn(line, page.text("#placement"))
        page.click("[name=format] [value=torchrun]")
        file = self.server.call("GET", f"{path}/launch?format=torchrun")
        page.expect("#launch", file)
        page.click("#save button")
        saved = page.home / f"torchrun-{answer['id']}"
        wait_for(lambda: saved.exists() and saved.read_text() == file, "the launch file")
        page.click("=Lay it over the shared links")
        page.expect("#tree", f"#5 {answer['hosts'][5]}")
        # The held job takes the other half of each uplink.
        page.expect("[data-name=rack0] .busy", "busy for 50%")
        page.ask("/back")
        page.type("[name=nodes]", "7" + ENTER)
        page.find("[name=nodes][aria-invalid]")
        self.assertEqual(page.texts("#placement"), [])

    def test_a_job_with_no_size_gets_no_time_and_hears_of_a_slow_host(self):
        store_checks(self)
        self.serve()
        page = self.visit("cluster=lab&view=place&job.nodes=24&job.effort=fast")
        page.click("#place")
        page.expect("#warnings", "r1h2")
        page.expect("#warnings", "No size was given")
        self.assertEqual(page.texts("#step"), [])

        for name, value in {"parameters": "1B", "global_batch": "48", "seq_length": "1024",
                            "gpu": "h100" + ENTER}.items():
            page.type(f"[name={name}]", value)
        self.assertIn("A whole training step", page.expect("#placement", "1,000,000,000"))

    def test_late_and_failed_answers_stay_in_their_own_view(self):
        store_checks(self)
        store_rails(self)
        self.serve()
        self.reserve(2, tags={"job": "of-lab"})
        proxy = Proxy(self, self.server)
        self.url = proxy.url
        page = self.visit("cluster=lab&view=place&job.nodes=3&job.effort=fast")
        proxy.held = "clusters/lab/"
        page.click("#reserve")
        page.expect("#job", "Searching")
        page.click("#reserve")
        page.click("=Reservations")
        wait_for(lambda: len(proxy.waiting) >= 3, "the requests")
        page.click("#cluster [value=rails]")
        page.click("=Place a job")
        page.find("#job")
        proxy.opened.set()
        page.until("performance.getEntriesByType('resource')"
                   ".some(entry => entry.name.endsWith('lab/placements'))")
        page.click("=Reservations")
        page.expect("#held", "None.")
        page.ask("/back")
        self.assertNotIn("placement=", page.evaluate("location.hash"))
        self.assertEqual(len(self.server.call("GET", PLACEMENTS)["items"]), 2)
        self.visit("cluster=rails&view=place&placement=1").expect(".trouble", "is in cluster lab")

        self.visit("cluster=lab&view=reservations").expect("#held", "of-lab")
        page.ask("/refresh")
        page.expect("#held", "of-lab")
        proxy.spoiled = "clusters/rails/"
        page.click("#cluster [value=rails]")
        page.expect("#held", "status 502")
        self.assertNotIn("of-lab", page.text("main"))

        # The hosts are held, but the answer is lost, so the user asks again.
        proxy.spoiled = "POST"
        self.visit("cluster=lab&view=place&job.nodes=4&job.effort=fast").click("#reserve")
        page.expect("#refusal", "status 502")
        proxy.spoiled = None
        page.click("#reserve")
        page.expect("#placement", "Placement 3")

    def test_a_verdict_says_that_history_is_unread_or_that_its_figures_are_old(self):
        store_checks(self)
        old = self.netplace_json("export")
        old["fabric"]["ports"][0]["measured_at"] = "2020-01-01T00:00:00Z"
        self.netplace("import", self.write("old.json", old), "--cluster", "lab")
        self.serve()
        proxy = Proxy(self, self.server)
        self.url = proxy.url
        proxy.held = r"health\?$"
        page = self.browser
        page.open(f"{self.url}/#cluster=lab")
        page.expect("#verdict", "1 host at fault reading history")
        page.find("#old")
        proxy.opened.set()
        self.assertNotIn("history", page.expect("#verdict", "4 uplinks at fault"))

    def test_a_server_that_is_away_leaves_dated_data_and_a_plain_message(self):
        store_checks(self)
        self.serve()
        page = self.visit("cluster=lab&view=hosts")
        self.server.stop()
        self.come_back()
        page.expect(".trouble", "The server did not answer. What follows is from")
        page.expect("#matches", "24 of 24")

    def test_tenants_sign_in_and_hold_hosts_over_tls_on_postgresql(self):
        postgres = Postgres()
        self.addCleanup(postgres.close)
        self.env["NETPLACE_DB"] = postgres.new_database()
        store_checks(self)
        ann, bob, reader = (self.token(*who) for who in
                            (("user", "ann"), ("user", "bob"), ("reader", "bob")))
        subprocess.run("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes "
                       "-keyout key.pem -out cert.pem -subj /CN=test "
                       "-addext subjectAltName=IP:127.0.0.1".split(),
                       cwd=self.folder, check=True, capture_output=True)
        self.serve("--tls-cert", "cert.pem", "--tls-key", "key.pem")
        self.server.tls = ssl.create_default_context(cafile=self.folder / "cert.pem")
        for view in "health", "fabric", "heat-map", "held":
            self.server.call("GET", f"/ui/clusters/lab/{view}", status=401)
        page = self.visit("cluster=lab&view=reservations")
        self.sign_in("tok€n")
        page.expect(".trouble", "Copy it again")
        self.sign_in("wrong")
        page.expect(".trouble", "unknown, revoked or expired")
        page.screenshot(BUILD / "screens" / "sign-in.png")
        self.assertEqual(page.barriers(), [])
        page.ask("/refresh")
        self.sign_in(f"“{ann}”")
        page.expect("#held", "None.")

        own = self.reserve(3, ann, tags={"note": MARKUP}, ttl="1h")
        self.reserve(5, bob, tags={"note": "secret"})
        page.expect("#held", MARKUP)  # by the page's own timer
        self.come_back()
        page.expect("#others", "hold 5 hosts")
        self.assertNotRegex(page.text("body"), "secret|bob")
        path = f"{PLACEMENTS}/{own['id']}"
        self.server.call("POST", f"{path}/renew", {"ttl": "5h"}, token=ann)
        self.come_back()
        page.expect("#held", "in 5 hours")
        page.click("=Renew")
        page.until("!document.querySelector('#held').textContent.includes('in 5 hours')")
        page.until("!document.querySelector('[aria-disabled]')")
        page.mouse(".hold button:last-child", clicks=2)
        self.assertEqual(self.server.call("GET", path, token=ann)["state"], "held")
        page.ask("/refresh")
        page.click("=Release")
        page.click("=Free 3 hosts")
        page.expect("#held", "None.")
        self.assertEqual(self.server.call("GET", path, token=ann)["state"], "released")

        page.click("=Sign out")
        page.ask("/refresh")
        self.sign_in(reader)
        page.expect("#held", "secret")
        self.assertEqual(page.texts("#held button"), [])
        page.click("=Overview")
        page.expect("#verdict", "4 uplinks")
        self.netplace("token", "revoke", 3)
        self.come_back()
        page.expect(".trouble", "Signed out")
        self.assertNotIn("uplink", page.text("body"))

    def test_rails_unreachable_hosts_and_a_torus(self):
        store_rails(self)
        store_torus(self)
        self.serve()
        page = self.visit()
        self.assertIn(f"Rail 2 of {LONG.format('02')} gets 100 Gbit/s, where 400 Gbit/s is usual",
                      page.expect(".cluster", "2 hosts, 1 uplink at fault"))
        self.visit("cluster=rails&view=tree").expect(".group.at-fault", "leaf1-3")
        page.click("[name=rail] [value='2']")
        page.until("document.querySelectorAll('.group').length == 3")
        self.assertEqual(page.texts("a.at-fault"), ["…02… slow", "…05… unreachable"])
        page.click("a.at-fault")
        page.expect("#host tr:nth-child(3)", "100 Gbit/s, declared")

        self.visit("cluster=rails&view=heat-map&rail=1").press("#map", DOWN * 2)
        page.expect("#readout", f"{LONG.format('02')} to {LONG.format('00')}: 400 Gbit/s")
        self.visit("cluster=rails&view=heat-map&rail=2").press("#map", DOWN * 2)
        page.expect("#readout", "100 Gbit/s, inferred")
        page.press("#map", DOWN * 3)
        page.expect("#readout", "unreachable")
        self.visit("cluster=rails&view=heat-map&metric=latency").mouse("canvas", x=200, y=-220)
        page.expect("#readout", "10 us, inferred")

        self.visit("cluster=pod&view=place&job.shape=2x2x2").click("#place")
        page.find("#launch")
        page.click("=Lay it over the shared links")
        page.expect("#tree", "A torus of 4 × 4 × 4")
        page.until("document.querySelectorAll('.square.in-job').length == 8")
        page.find(".square.at-fault[title^='1-2-3']")

    def test_every_view_is_accessible_also_in_the_dark_on_a_phone(self):
        store_checks(self)
        store_rails(self)
        store_torus(self)
        self.serve()
        self.reserve(10, allreduce_bytes="2GiB", tags={"job": "llama"})
        views = {"clusters": "", "torus": "cluster=pod&view=tree",
                 "rails": "cluster=rails&view=tree", "long-names": "cluster=rails&view=heat-map"}
        for view in "overview", "hosts", "host&host=r1h2", "heat-map&job=1", "tree&job=1", \
                "history", "place&placement=1&job.nodes=10", "reservations":
            views[view.split("&")[0]] = f"cluster=lab&view={view}"
        for name, address in views.items():
            with self.subTest(name):
                self.browser.emulate()
                page = self.visit(address)
                self.assert_accessible(name)
        self.assertEqual(page.evaluate("performance.getEntriesByType('resource').filter(entry => "
                                       "!entry.name.startsWith(location.origin)).length"), 0)
