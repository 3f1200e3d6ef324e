"""Compute Engine and Google's token services, after compute.proto and google-auth."""

import base64
import functools
import hashlib
import json
import re
import subprocess
import time
import uuid

from tests.cloud.mocks.account import KEPT, Account, Reply

PROJECT = "/compute/v1/projects/lab"
ZONE = PROJECT + "/zones/us-central1-a"
SHA256_DIGEST_INFO = bytes.fromhex("3031300d060960864801650304020105000420")


@functools.cache
def rsa_key():
    """A private key in PEM, and its modulus."""
    pem = subprocess.run(["openssl", "genrsa", "2048"], check=True, capture_output=True).stdout
    modulus = subprocess.check_output(["openssl", "rsa", "-noout", "-modulus"], input=pem)
    return pem.decode(), int(modulus.split(b"=")[1], 16)


def unpack(part):
    assert re.fullmatch(r"[\w-]+", part), "not unpadded base64url"
    return base64.urlsafe_b64decode(part + "==")


def verified_claims(jwt):
    """RSASSA-PKCS1-v1_5 by RFC 8017, in plain arithmetic that shares nothing with OpenSSL."""
    header, claims, signature = jwt.split(".")
    digest = SHA256_DIGEST_INFO + hashlib.sha256(f"{header}.{claims}".encode()).digest()
    expected = b"\0\1" + b"\xff" * (253 - len(digest)) + b"\0" + digest
    opened = pow(int.from_bytes(unpack(signature), "big"), 65537, rsa_key()[1])
    assert json.loads(unpack(header))["alg"] == "RS256"
    assert opened.to_bytes(256, "big") == expected
    return json.loads(unpack(claims))


def refusal(status, reason, message="refused"):
    return Reply(status, {"error": {"code": status, "message": message,
                                    "errors": [{"message": message, "reason": reason}]}})


def fingerprint(value):
    return hashlib.sha1(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


class Gcp(Account):
    name = "gcp"
    place = ("--provider", "gcp", "--zone", "us-central1-a")
    launch = ("--image", "global/images/gpu", "--instance-type", "a3-highgpu-8g")

    def __init__(self, *arguments, **more):
        super().__init__(*arguments, **more)
        self.operations = {}
        self.request_ids = {}
        self.template = {"machineType": "a3-highgpu-8g", "disks": [{"autoDelete": True}]}
        self.template_scope = "global"
        self.project = {}
        self.reservations = {"ours": {}}
        self.secrets = (rsa_key()[0].splitlines()[1], "bearer-secret-")

    def service_account(self):
        return {"type": "service_account", "project_id": "lab", "private_key": rsa_key()[0],
                "client_email": "runner@lab.example", "token_uri": self.url + "/token"}

    def environment(self):
        key = self.folder / "google-key.json"
        key.write_text(json.dumps(self.service_account()))
        return {"GOOGLE_APPLICATION_CREDENTIALS": str(key),
                "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": self.url + "/compute/v1/"}

    def is_kept(self, machine):
        return machine.tags[KEPT] == "true"

    def timer_is_armed(self, machine):
        return machine.more["metadata"].get(KEPT) == "false"

    def throttle(self, request):
        if not request.path.startswith(PROJECT):
            return Reply(503, "{}")
        return refusal(403, "rateLimitExceeded")

    def grant(self, form):
        if form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer":
            claims = verified_claims(form["assertion"])
            assert claims["iss"] == "runner@lab.example"
            assert "googleapis.com/auth/" in claims["scope"]
            assert claims["aud"] == "https://oauth2.googleapis.com/token"
            assert claims["iat"] <= time.time() < claims["exp"] <= claims["iat"] + 3600
        elif form["grant_type"] == "urn:ietf:params:oauth:grant-type:token-exchange":
            assert form["subject_token"] == "ci-identity" and form["audience"] == "//pool"
        elif (form["grant_type"], form["refresh_token"]) != ("refresh_token", "refresh-secret"):
            return Reply(400, {"error": "invalid_grant",
                               "error_description": "bad token " + form["refresh_token"]})
        return Reply(200, {"access_token": self.issue_token(), "expires_in": 3599})

    def handle(self, request):
        if request.path == "/token":
            return self.grant(request.form)
        if request.path == "/computeMetadata/v1/instance/service-accounts/default/token":
            assert request.headers["Metadata-Flavor"] == "Google"
            return Reply(200, {"access_token": self.issue_token(), "expires_in": 3599})
        if not self.accepts_token(request.headers["Authorization"].removeprefix("Bearer ")):
            return refusal(401, "authError")
        if request.path.endswith(":generateAccessToken"):
            assert request.json["scope"]
            return Reply(200, {"accessToken": self.issue_token()})
        if "/instanceTemplates/" in request.path:
            return (Reply(200, {"properties": self.template})
                    if request.path == f"{PROJECT}/{self.template_scope}/instanceTemplates/gpu"
                    else refusal(404, "notFound", "no such template"))
        if re.search("/(machineTypes|images|networks|subnetworks)/", request.path):
            name = request.path.rpartition("/")[2]
            return refusal(404, "notFound") if name == "typo" else Reply(200, {"name": name})
        if request.path == PROJECT:
            return Reply(200, self.project) if self.project is not None else refusal(403, "denied")
        if request.path.startswith(ZONE + "/reservations/"):
            found = self.reservations.get(request.path.rpartition("/")[2])
            return refusal(404, "notFound") if found is None else Reply(200, found)
        assert request.method == "GET" or request.headers["Content-Length"] or not request.body
        assert request.path.startswith(ZONE)
        kind, *rest = request.path[len(ZONE) + 1:].split("/")
        if kind == "operations":
            assert (request.method, rest[1]) == ("POST", "wait")
            return self.wait(self.operations[rest[0]])
        return self.change(request, *rest) if rest else self.list(request.query)

    def wait(self, operation):
        operation["polls"] -= 1
        if operation["polls"] >= 0:
            return Reply(200, {"name": operation["name"], "status": "RUNNING"})
        return Reply(200, {"name": operation["name"], "status": "DONE", **operation["result"]})

    def change(self, request, name, method="delete"):
        key = uuid.UUID(request.query["requestId"])
        if key not in self.request_ids:
            if name == "bulkInsert":
                result = self.bulk_insert(request.json)
            elif name not in self.machines or self.machines[name].state == "ended":
                raise refusal(404, "notFound")
            else:
                assert request.method == ("DELETE" if method == "delete" else "POST")
                result = getattr(self, method)(self.machines[name], request) or {}
            operation = {"name": f"operation-{next(self.numbers)}", "result": result,
                         "polls": 1 + self.slow}
            self.operations[operation["name"]] = self.request_ids[key] = operation
        return self.wait(self.request_ids[key])

    def bulk_insert(self, body):
        names, given = list(body["perInstanceProperties"]), body["instanceProperties"]
        inherited = self.template if "sourceInstanceTemplate" in body else {}
        properties = {**inherited, **given}
        assert int(body["count"]) == len(names) and "/" not in properties["machineType"]
        assert all(re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name) for name in names)
        assert all(re.fullmatch(r"[a-z0-9_-]{0,63}", text)
                   for label in properties["labels"].items() for text in label)
        for name in properties.get("reservationAffinity", {}).get("values", ()):
            reservation = self.reservations[name.split("reservations/")[-1].split("/")[0]]
            bound = properties.get("scheduling", {}).get("provisioningModel") == "RESERVATION_BOUND"
            if bound != (reservation.get("deploymentType") == "DENSE"):
                raise refusal(400, "invalid", "wrong provisioning model for the reservation")
        if any(name in self.machines for name in names):
            raise refusal(409, "alreadyExists")
        if len(self.hosts) < int(body["minCount"]):
            return {"httpErrorStatusCode": 503, "error": {"errors": [
                {"code": "ZONE_RESOURCE_POOL_EXHAUSTED", "message": "no capacity"}]}}
        names = names[:len(self.hosts)]
        for name in names:
            items = properties.get("metadata", {}).get("items", [])
            disks = [{"source": f"{ZONE}/disks/{disk.get('source', f'{name}-{i}')}",
                      "deviceName": f"disk-{i}", "autoDelete": disk.get("autoDelete", False)}
                     for i, disk in enumerate(properties["disks"])]
            self.add(name, properties["labels"], body=body, disks=disks,
                     scheduling=properties.get("scheduling", {}),
                     metadata={item["key"]: item["value"] for item in items})
        status = {"zones/us-central1-a": {"status": "DONE", "createdVmCount": len(names)}}
        return {"instancesBulkInsertOperationMetadata": {"perLocationStatus": status}}

    def setLabels(self, machine, request):
        if request.json["labelFingerprint"] != fingerprint(machine.tags):
            raise refusal(412, "conditionNotMet")
        machine.tags = request.json["labels"]

    def setMetadata(self, machine, request):
        if request.json["fingerprint"] != fingerprint(machine.more["metadata"]):
            raise refusal(412, "conditionNotMet")
        machine.more["metadata"] = {item["key"]: item["value"] for item in request.json["items"]}

    def setDiskAutoDelete(self, machine, request):
        disk, = (d for d in machine.more["disks"] if d["deviceName"] == request.query["deviceName"])
        assert machine.id in disk["source"], "a disk of the user's"
        disk["autoDelete"] = request.query["autoDelete"] == "true"

    def delete(self, machine, request):
        if machine.more.get("protected"):
            raise refusal(400, "invalid", "deletion protection is on")
        self.end(machine)
        for disk in machine.more.get("disks", ()):
            if not disk["autoDelete"] and machine.id in disk["source"]:
                self.leftovers[disk["source"]] = disk

    def describe(self, machine):
        metadata = machine.more.get("metadata", {})
        tiers = dict(zip(("cluster", "block", "subblock"), machine.more.get("topology", ())))
        return {
            "name": machine.id, "id": "1234567890123456789", "zone": self.url + ZONE,
            "status": "STAGING" if machine.more["starting"] else
                      {"running": "RUNNING", "stopped": "TERMINATED"}[machine.state],
            "machineType": ZONE + "/machineTypes/a3-highgpu-8g",
            "labels": machine.tags, "labelFingerprint": fingerprint(machine.tags),
            "metadata": {"fingerprint": fingerprint(metadata),
                         "items": [{"key": key, "value": metadata[key]} for key in metadata]},
            "networkInterfaces": [{"networkIP": machine.host,
                                   "accessConfigs": [{"natIP": machine.more.get("public")}]}],
            "disks": machine.more.get("disks", []),
            "scheduling": machine.more.get("scheduling", {}),
            "resourceStatus": {"physicalHostTopology": {**tiers, "host": "h"}} if tiers else {},
        }

    def list(self, query):
        term = r'\(?labels\.([\w-]+)(?::\*| = "([\w-]*)")\)? ?'
        assert re.fullmatch(f"({term})+", query["filter"]) and int(query["maxResults"]) <= 500
        terms = [found.groups() for found in re.finditer(term, query["filter"])]
        chosen = [m for m in self.machines.values() if m.state != "ended" and
                  all(key in m.tags and value in (None, m.tags[key]) for key, value in terms)]
        page, token = self.page(self.listing(chosen, "pageToken" not in query),
                                query.get("pageToken"))
        reply = {"items": list(map(self.describe, page)), "nextPageToken": token}
        return Reply(200, {name: value for name, value in reply.items() if value})
