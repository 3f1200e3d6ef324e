"""Each cloud's ordinary credentials, and where secrets must not go."""

import json
import ssl
import subprocess

from tests.cloud.harness import CLOUDS, Aws, Azure, CloudTest, Gcp
from tests.cloud.mocks import aws
from tests.cloud.mocks.account import Reply, Server


class CredentialsTest(CloudTest):
    def sign_up(self, provider, *unset, **more):
        self.user = self.customer(provider, **more)
        self.cloud = self.user.cloud
        self.cloud.add_bystander({"team": "llm"})
        for name in unset:
            del self.user.env[name]

    def install(self, tool, output):
        """As the only program on the PATH."""
        self.user.write(f"bin/{tool}", f"#!/bin/sh\necho \"$*\" >>asked\necho '{output}'\n")
        (self.user.folder / "bin" / tool).chmod(0o700)
        self.user.env["PATH"] = str(self.user.folder / "bin")

    def asked(self):
        return (self.user.folder / "asked").read_text().splitlines()

    def discover(self, *more, status=0, place=None):
        done = self.user.run("discover", *(place or self.cloud.place), "--tag", "team=llm", *more,
                             status=status)
        self.user.assert_no_secret()
        self.assertEqual(done.stdout[:9], "127.9.9.9" if status == 0 else "")
        return done.stderr


class TestAws(CredentialsTest):
    KEYS = f"aws_access_key_id={aws.KEY_ID}\naws_secret_access_key = {aws.SECRET}\n"

    def setUp(self):
        self.sign_up(Aws, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")

    def test_says_how_to_give_some(self):
        self.user.env["AWS_EC2_METADATA_DISABLED"] = "true"
        self.assertIn("AWS_ACCESS_KEY_ID", self.discover(status=1))
        self.assertIn("no AWS profile \"typo\"", self.discover("--profile", "typo", status=2))

    def test_profile_files_as_editors_save_them(self):
        keys = f"\ufeff; keys\n[default]\naws_access_key_id=x\n\n[ lab ]\n{self.KEYS}"
        self.user.write(".aws/credentials", keys.replace("\n", "\r\n"))
        self.user.write(".aws/config", "[profile  lab] # ours\ns3 =\n  region = mars-1\n"
                                       "Region = us-east-1\n")
        self.user.env["AWS_PROFILE"] = "lab"
        self.discover(place=("--provider", "aws"))

    def test_a_named_profile_outranks_the_environment(self):
        self.user.write(".aws/credentials", f"[lab]\n{self.KEYS}")
        self.user.env.update(AWS_ACCESS_KEY_ID="other", AWS_SECRET_ACCESS_KEY="other")
        self.discover("--profile", "lab")
        self.assertIn("AuthFailure", self.discover(status=1))

    def test_credential_process(self):
        path = self.user.write("my key.json", self.cloud.session())
        self.user.write(".aws/config", f'[default]\ncredential_process = cat "{path}"\n')
        self.discover()
        self.user.write("my key.json", f'{{"SecretAccessKey": {aws.SECRET}}}')
        self.assertIn("not valid JSON", self.discover(status=1))

    def test_a_refusal_that_quotes_the_session_token_is_cut_short(self):
        session = self.cloud.session()
        self.user.env.update(AWS_ACCESS_KEY_ID=session["AccessKeyId"], AWS_SECRET_ACCESS_KEY="x",
                             AWS_SESSION_TOKEN=session["SessionToken"])
        self.assertIn("wrong signature", self.discover(status=1))

    def test_a_chain_of_roles(self):
        self.user.write(".aws/config", "[default]\nrole_arn=arn:b\nsource_profile=a\n"
                                       "[profile a]\nrole_arn=arn:a\nsource_profile=base\n"
                                       f"[profile base]\n{self.KEYS}"
                                       "[profile loop]\nrole_arn=arn:c\nsource_profile=loop\n")
        self.discover()
        self.assertEqual([role for _, role in self.cloud.assumed], ["arn:a", "arn:b"])
        self.assertIn("nothing to assume", self.discover("--profile", "loop", status=2))

    def test_web_identity(self):
        self.user.env.update(AWS_WEB_IDENTITY_TOKEN_FILE=self.user.write("token", "oidc\n"),
                             AWS_ROLE_ARN="arn:ci")
        self.discover()
        self.assertEqual(self.cloud.assumed, [("oidc", "arn:ci")])

    def test_the_aws_tool_gives_the_sessions_of_logins(self):
        self.user.env.update(PATH=f"{self.user.folder}/bin", AWS_DEFAULT_PROFILE="lab")
        self.user.write(".aws/config", "[profile lab]\nsso_account_id=123\n")
        self.assertIn("2.9 or later of aws", self.discover(status=1))
        self.install("aws", json.dumps(self.cloud.session()))
        for login in "sso_account_id=123", "login_session=me", "role_arn=arn:a\nmfa_serial=arn:b":
            self.user.write(".aws/config", f"[profile lab]\n{login}\n")
            self.discover()
        self.assertEqual(self.asked(), ["configure export-credentials --profile lab"] * 3)

    def test_a_role_gets_the_duration_that_its_profile_sets(self):
        self.user.write(".aws/config", "[default]\nrole_arn=arn:a\nduration_seconds=7200\n"
                                       f"source_profile=base\n[profile base]\n{self.KEYS}")
        self.discover()
        self.assertEqual(self.cloud.requests[0].form["DurationSeconds"], "7200")

    def test_container(self):
        self.user.env.update(AWS_CONTAINER_CREDENTIALS_FULL_URI=self.cloud.url + "/container",
                             AWS_CONTAINER_AUTHORIZATION_TOKEN="pod-identity")
        self.discover()

    def test_instance_role(self):
        self.user.env["AWS_EC2_METADATA_SERVICE_ENDPOINT"] = self.cloud.url + "/"
        self.discover()


class TestGcp(CredentialsTest):
    LOGIN = ".config/gcloud/application_default_credentials.json"

    def setUp(self):
        self.sign_up(Gcp, "GOOGLE_APPLICATION_CREDENTIALS")
        self.user.write(".config/gcloud/active_config", "work\n")
        self.user.write(".config/gcloud/configurations/config_work",
                        "[core]\nproject = lab\n[compute]\nzone = us-central1-a\n")

    def login(self, refresh_token):
        return {"type": "authorized_user", "client_id": "id", "client_secret": "secret",
                "refresh_token": refresh_token, "token_uri": self.cloud.url + "/token"}

    def test_says_how_to_give_some(self):
        self.assertIn("gcloud auth", self.discover(status=1))

    def test_gcloud_login_and_defaults(self):
        self.user.write(self.LOGIN, self.login("refresh-secret"))
        self.discover(place=("--provider", "gcp"))
        self.user.write(self.LOGIN, self.login("bearer-secret-revoked"))
        self.assertIn("invalid_grant", self.discover(status=1))

    def test_external_account_that_acts_as_a_service_account(self):
        source = {"file": self.user.write("identity", {"value": "ci-identity"}),
                  "format": {"type": "json", "subject_token_field_name": "value"}}
        self.user.write(self.LOGIN, {
            "type": "external_account", "audience": "//pool", "credential_source": source,
            "token_url": self.cloud.url + "/token",
            "service_account_impersonation_url": self.cloud.url + "/runner:generateAccessToken"})
        self.discover()
        self.assertEqual(len(self.cloud.tokens), 2)

    def test_gcloud_gives_the_tokens_of_rarer_kinds(self):
        self.install("gcloud", self.cloud.issue_token())
        for login in ({"type": "impersonated_service_account"},
                      {"type": "external_account", "credential_source": {"executable": {}}}):
            self.user.write(self.LOGIN, login)
            self.discover()
        self.assertEqual(self.asked(), ["auth application-default print-access-token"] * 2)

    def test_instance_identity(self):
        self.user.env["GCE_METADATA_HOST"] = self.cloud.url.removeprefix("http://")
        self.discover()

    def test_token_command(self):
        path = self.user.write("token", self.cloud.issue_token() + "\n")
        self.discover("--token-command", f"cat {path}")

    def test_a_broken_key_is_not_quoted(self):
        self.user.write(self.LOGIN, json.dumps(self.cloud.service_account()).replace("\\n", '"', 1))
        self.assertIn("not valid JSON", self.discover(status=1))


class TestAzure(CredentialsTest):
    def setUp(self):
        self.sign_up(Azure, "AZURE_CLIENT_SECRET")

    def test_says_how_to_give_some(self):
        self.assertIn("az login", self.discover(status=1))
        self.user.env["AZURE_CLIENT_SECRET"] = "bearer-secret-wrong"
        self.assertIn("invalid_client", self.discover(status=1))

    def test_workload_identity(self):
        self.user.env["AZURE_FEDERATED_TOKEN_FILE"] = self.user.write("token", "ci-identity")
        self.discover()

    def test_managed_identity(self):
        self.user.env["AZURE_POD_IDENTITY_AUTHORITY_HOST"] = self.cloud.url
        self.discover()

    def test_rarer_identities_are_left_to_az_and_never_taken_for_the_machines(self):
        self.user.env["AZURE_POD_IDENTITY_AUTHORITY_HOST"] = self.cloud.url
        for name, flag in (("IDENTITY_ENDPOINT", "--identity"),
                           ("AZURE_CLIENT_CERTIFICATE_PATH", "--service-principal")):
            self.user.env[name] = "given"
            self.assertIn(f"az login {flag}", self.discover(status=1))
        self.assertEqual(self.cloud.requests, [])

    def test_the_command_lines_login(self):
        del self.user.env["AZURE_SUBSCRIPTION_ID"]
        subscriptions = [{"id": "other"}, {"id": "sub", "isDefault": True}]
        self.user.write(".azure/azureProfile.json",
                        "\ufeff" + json.dumps({"subscriptions": subscriptions}))
        self.install("az", self.cloud.issue_token())
        self.discover()


class TestTransport(CredentialsTest):
    def elsewhere(self):
        """Another origin, and the requests that reach it."""
        received = []
        server = Server(lambda request: received.append(request) or Reply(200, {}))
        self.addCleanup(server.close)
        return server.url, received

    def test_tls_is_verified(self):
        self.sign_up(Aws)
        certificate, key = self.user.folder / "certificate.pem", self.user.folder / "key.pem"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes",
                        "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1",
                        "-out", certificate, "-keyout", key], check=True, capture_output=True)
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        for provider in CLOUDS:
            with self.subTest(provider.name):
                self.sign_up(provider, tls=tls)
                self.assertIn("certificate", self.discover(status=1))
                self.assertEqual(self.cloud.requests, [])
                self.discover("--endpoint-ca", certificate)

    def test_only_loopback_goes_without_tls(self):
        self.sign_up(Aws)
        # It names this machine, yet is no loopback address.
        endpoint = self.cloud.url.replace("127.0.0.1", "0.0.0.0")
        self.assertIn("https://", self.discover("--endpoint", endpoint, status=2))
        self.assertEqual(self.cloud.requests, [])

    def test_no_redirect_is_followed(self):
        for provider in CLOUDS:
            with self.subTest(provider.name):
                self.sign_up(provider)
                url, received = self.elsewhere()
                self.cloud.handle = lambda request: Reply(307, Location=url)
                self.assertIn("307", self.discover(status=1))
                self.assertEqual(received, [])

    def test_a_link_to_another_origin_gets_no_token(self):
        self.sign_up(Azure)
        self.cloud.add_bystander({})
        self.cloud.page_size = 1
        self.cloud.links_to, received = self.elsewhere()
        self.assertIn("gets no token", self.discover(status=1))
        self.assertEqual(received, [])

    def test_a_page_that_is_not_the_apis_is_no_empty_list(self):
        self.sign_up(Aws)
        for body in "<html><p>Log in</p></html>", "", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>':
            self.cloud.handle = lambda request: Reply(200, body)
            self.assertRegex(self.discover(status=1), "has no reservationSet|not a reply")
