"""The manual's examples for Google Cloud and Azure, with every call and every reply of the mock
held to the vendor's schema. test_moto.py does the same for AWS."""

import json

from tests.cloud import schemas
from tests.cloud.harness import Azure, CloudTest, Gcp, hosts_in
from tests.cloud.mocks.account import Request
from tests.cloud.mocks.azure import SETS

google = azure = None


def setUpModule():
    global google, azure
    google, azure = schemas.Google(), schemas.Azure()


class TestSchemas(CloudTest):
    def sign_up(self, provider, vendor):
        self.user = self.customer(provider)
        self.cloud, self.faults, self.calls = self.user.cloud, set(), set()
        handle = self.cloud.handle

        def check(request):
            reply = handle(request)
            if not request.path.endswith("/token"):
                self.calls.add((request.method, request.path.rpartition("/")[2]))
                self.faults.update(vendor.faults(request, reply.status,
                                                 json.loads(reply.body or "null")))
            return reply
        self.cloud.handle, self.cloud.page_size, self.cloud.slow = check, 2, 1

    def rent_and_release(self, *arguments):
        self.user.run(*arguments, "--dry-run")
        self.assertEqual(len(hosts_in(self.user.run(*arguments, "--rounds", "2").stdout)), 2)
        self.user.run("release", self.user.lease())

    def discover(self):
        self.cloud.add_bystander({"team": "llm"}).more.update(topology=["a"], public="127.0.6.1")
        self.user.run("discover", *self.cloud.place, "--tag", "team=llm", "--host-address=public")

    def test_google(self):
        self.sign_up(Gcp, google)
        self.cloud.reservations["ours"] = {"deploymentType": "DENSE",
                                           "resourcePolicies": {"policy": "close"}}
        self.rent_and_release(*self.user.acquire_as_the_manual_does())
        self.cloud.template["disks"].append({"autoDelete": False})
        self.rent_and_release(*self.user.acquire(), "--template", "gpu", "--instance-subnet", "gpu",
                              "--placement-group", "close")
        self.user.fail_a_probe("--host-address=public")
        self.discover()
        self.assertEqual(self.faults, set())
        self.assertLessEqual({"bulkInsert", "wait", "setLabels", "setMetadata", "setDiskAutoDelete",
                              "instances", "ours", "lab"}, {name for _, name in self.calls})
        wrong = Request("POST", "/compute/v1/projects/a/zones/b/instances/bulkInsert?validate=1",
                        {}, b'{"count": true, "zone": "b", "locationPolicy": {"targetShape": "X"}}')
        self.assertEqual(len(list(google.faults(wrong, 200, {"name": 1}))), 4)

    def test_azure(self):
        self.sign_up(Azure, azure)
        self.rent_and_release(*self.user.acquire_as_the_manual_does())
        self.user.fail_a_probe("--host-address=public", "--placement-group", "close", "--zone", "1",
                               "--user-data", self.user.write("data", "#!/bin/sh\n"),
                               "--instance-type", "Standard_D2s_v5", "--capacity-reservation", "r")
        self.discover()
        self.assertEqual(self.faults, set())
        self.assertLessEqual({"validate", "delete", "default", "virtualMachines",
                              "networkInterfaces", "publicipaddresses"},
                             {name for _, name in self.calls})
        wrong = Request("PUT", f"{SETS}/a?api-version=2022-08-01", {},
                        b'{"size": 1, "properties": {"upgradePolicy": {"mode": "Never"}}}')
        self.assertEqual(len(list(azure.faults(wrong, 400, None))), 3)
