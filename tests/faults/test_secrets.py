"""Secrets are planted wherever netplace reads one. No command shows or stores them, whether it
succeeds or fails."""

import shlex
import socket
import subprocess

from tests.faults.site import COMMANDS, EXEC, PROBE, FaultTest, model_site
from tests.support.agents import AGENT
from tests.support.postgres import Postgres, program
from tests.support.server import Server

MARK = "s3cret"  # every planted one holds this
PLANTED = {
    "PGPASSWORD": f"{MARK}-of-libpq", "NETPLACE_API_TOKEN": f"np_{MARK}-of-the-api",
    "NETPLACE_WEBHOOK": f"http://127.0.0.1:9/hooks/{MARK}-of-the-chat",
    "AWS_ACCESS_KEY_ID": "AKIAEXAMPLE", "AWS_SECRET_ACCESS_KEY": f"{MARK}-of-aws",
    "AWS_SESSION_TOKEN": f"{MARK}-of-a-session", "AZURE_CLIENT_SECRET": f"{MARK}-of-azure",
    "CLOUDSDK_AUTH_ACCESS_TOKEN": f"{MARK}-of-google",
}
WRAPPERS = {"./shell": f"env KEY={MARK}-in-rsh ./shell",
            "./provider": f"env KEY={MARK}-in-a-provider ./provider"}
STANDING = "--hosts 127.0.0.1,127.0.0.2 --port 9 --connect-timeout 1s"
GCP = "--provider gcp --project p --zone z --endpoint http://127.0.0.1:9"
# What goes wrong just where a secret is read. The file "secret" holds one, and little else.
MISHAPS = [
    f"probe {STANDING} --token-file secret", f"doctor {STANDING} --token-file secret",
    f"probe {PROBE} --rsh 'false {MARK}'", f"probe {PROBE} --rsh 'no-such-program {MARK}'",
    f"probe {PROBE} --rsh 'KEY={MARK} ssh'", f"probe {PROBE} --rsh 'ssh \"{MARK}'",
    f"doctor {PROBE} --rsh 'false {MARK}'", f"check {PROBE} --webhook ftp://chat/{MARK}",
    f"run --order a,b --launcher ssh --rsh 'false {MARK}' -- true",
    f"cloud list {GCP} --token-command 'ls {MARK}-as-a-word'",
    f"cloud list {GCP} --token-command 'echo {MARK} and more'",
    f"cloud list {GCP} --endpoint https://me:{MARK}@127.0.0.1:9",
    f"cloud release $LEASE --provider-command './provider {MARK}'",
    f"cloud acquire {EXEC} --nodes 2 --yes --no-watchdog --provider-command 'ls --key={MARK}'",
    f"doctor {GCP} --token-command 'ls {MARK}-as-a-word'",
    "kubernetes agents --kubeconfig secret", "kubernetes agents --kubeconfig secret.json",
    "serve --tls-cert secret --tls-key secret", f"show --server ftp://me:{MARK}@127.0.0.1:9",
    f"show postgresql://me:{MARK}@127.0.0.1:9/lab", f"show --db=mysql://me:{MARK}@127.0.0.1/lab",
    f"--db=postgresql://me:{MARK}@127.0.0.1:9/lab show",
    f"show -db=postgresql://me:{MARK}@127.0.0.1:9/lab",
    f"import postgresql://me:{MARK}@127.0.0.1:9/lab", f"show postgresql:///lab?password={MARK}",
]


def setUpModule():
    model_site()


class Secrets(FaultTest):
    def plant(self, site):
        site.env.update(PLANTED)
        config = site.folder / ".kube/config"
        config.write_text(config.read_text().replace("kube-secret", f"{MARK}-of-kubernetes"))
        return {config}

    def assert_hidden(self, site, done, planted):
        self.assertNotIn(MARK, done.stdout + done.stderr)
        for path in set(site.folder.rglob("*")) - planted:
            self.assertFalse(path.is_file() and MARK.encode() in path.read_bytes(), path)

    def test_a_command_that_succeeds(self):
        def trial(site, command):
            planted = self.plant(site)
            words = [WRAPPERS.get(word, word) for word in command.words]
            done = site.run(words)
            self.assertEqual(done.returncode, command.status, done)
            self.assert_hidden(site, done, planted)
            for line in ("cloud list --format json", "export", "report"):
                self.assert_hidden(site, site.run(line.split()), planted)
        self.for_each(COMMANDS, trial)

    def test_a_command_whose_database_or_server_is_away(self):
        def trial(site, command):
            planted = self.plant(site)
            for name, url in (("NETPLACE_DB", f"postgresql://me:{MARK}@127.0.0.1:9/lab"),
                              ("NETPLACE_SERVER", f"http://me:{MARK}@127.0.0.1:9/{MARK}")):
                site.env[name] = url
                self.assert_hidden(site, site.run(command.words), planted)
        self.for_each(COMMANDS, trial)

    def test_a_mishap_with_the_secret_itself(self):
        def trial(site, line):
            files = {site.folder / "secret": f"{MARK}-that-is-long-enough-for-a-token\n",
                     site.folder / "secret.json": f'{{"token": {MARK}}}'}
            for path, text in files.items():
                path.write_text(text)
                path.chmod(0o600)
            done = site.run(shlex.split(line))
            self.assertIn(done.returncode, (1, 2), done)
            self.assert_hidden(site, done, set(files))
        self.for_each(MISHAPS, trial)

    def test_a_standing_agent_with_the_right_token_and_a_wrong_one(self):
        site = self.site()
        with socket.create_server(("127.0.0.1", 0)) as finder:
            port = finder.getsockname()[1]
        site.env["NETPLACE_TOKEN"] = f"{MARK}-that-the-agent-has"
        agent = subprocess.Popen([AGENT, f"--port={port}"], env=site.env, text=True,
                                 stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.addCleanup(agent.kill)
        said = agent.stdout.readline()
        reach = f"--hosts 127.0.0.1 --launcher standing --port {port} --interface lo --format json"
        for token, status in (site.env["NETPLACE_TOKEN"], 0), (f"{MARK}-that-nobody-has", 1):
            site.env["NETPLACE_TOKEN"] = token
            done = site.run(f"probe {reach} --max-time 1ms".split())
            self.assertEqual(done.returncode, status, done)
            self.assert_hidden(site, done, set())
        agent.terminate()
        self.assertNotIn(MARK, said + agent.communicate()[0])

    def test_a_server_on_postgresql(self):
        site = self.site()
        planted = self.plant(site)
        self.env, self.folder = site.env, site.folder
        with Postgres() as postgres:
            db = site.env["NETPLACE_DB"] = postgres.url(user=f"netplace:{MARK}-in-the-url")
            token = site.succeed("token create --role admin").strip()
            server = Server(self, "--inventory=live=n[1-2]", "--rsh", WRAPPERS["./shell"],
                            "--interface=lo", "--engine=tcp")
            site.env.update(NETPLACE_SERVER=server.url, NETPLACE_API_TOKEN=token)
            said = [site.succeed(line) for line in (
                "probe --cluster live --max-time 1ms", "place --nodes 2 --reserve --format json",
                "export", "report", "token list --format json")]
            paths = "/metrics", "/v1/clusters/live/probes", "/v1/tokens"
            said += [server.request("GET", path, token=token).body for path in paths]
            said.append(server.call("GET", "/metrics", token=f"np_{MARK}", status=401))
            said.append(subprocess.check_output([program("pg_dump"), db]))
        said += [server.call("GET", path, token=token, status=503) for path in paths]
        for secret in (MARK, token):
            self.assertNotIn(secret, f"{said}{server.log.read_text()}")
        self.assert_hidden(site, site.run(["doctor"]), planted)
