"""Azure's scale sets in Uniform mode, its tags API and its token services."""

import hashlib
import uuid
from urllib.parse import urlencode

from tests.cloud.mocks.account import KEPT, Account, Reply

SETS = "/subscriptions/sub/resourceGroups/lab/providers/Microsoft.Compute/virtualMachineScaleSets"
SECRET = "azure~secret-for-tests-only"


def refusal(status, code, message="refused", **headers):
    return Reply(status, {"error": {"code": code, "message": message}}, **headers)


class Azure(Account):
    name = "azure"
    shows_vm_ids = True  # the field is optional
    secrets = (SECRET, "bearer-secret-")
    place = ("--provider", "azure", "--resource-group", "lab")
    launch = ("--region", "eastus", "--image", "microsoft-dsvm:ubuntu-hpc:2204:latest",
              "--instance-type", "Standard_ND96isr_H100_v5", "--instance-subnet", "/subnets/gpu")

    def __init__(self, *arguments, **more):
        super().__init__(*arguments, **more)
        self.sets = {}
        self.operations = {}
        self.quota = 10**6
        self.links_to = self.url

    def environment(self):
        return {"AZURE_RESOURCE_MANAGER_URL": self.url, "AZURE_AUTHORITY_HOST": self.url,
                "AZURE_SUBSCRIPTION_ID": "sub", "AZURE_TENANT_ID": "tenant",
                "AZURE_CLIENT_ID": "client", "AZURE_CLIENT_SECRET": SECRET}

    def is_kept(self, machine):
        name, number = machine.id.split("_")
        tags = self.sets[name]["tags"]
        mark = hashlib.sha256(f"{number}/{machine.more['vm']}".encode()).hexdigest()[:10]
        return tags[KEPT] == "true" and not any(
            mark in tags[f"netplace-spare-vms-{i}"].split()
            for i in range(int(tags.get("netplace-spare-tags", 0))))

    def add(self, *arguments, **more):
        return super().add(*arguments, vm=str(uuid.uuid4()), **more)

    def throttle(self, request):
        return refusal(429, "TooManyRequests", Retry_After=0)

    def add_bystander(self, tags, host="127.9.9.9"):
        name = f"other{next(self.numbers)}"
        self.sets[name] = {"name": name, "tags": dict(tags), "sku": {"name": "D2"}, "next": 1,
                           "properties": {"provisioningState": "Succeeded"}}
        machine = self.add(name + "_0", {}, host, bystander=True)
        machine.tags, machine.hidden, machine.booting = self.sets[name]["tags"], 0, 0
        return machine

    def members(self, name):
        return [machine for machine in self.machines.values()
                if machine.id.startswith(name + "_") and machine.state != "ended"]

    def end(self, machine):
        if machine.more.get("failed"):
            machine.state = "ended"
        super().end(machine)
        name = machine.id.split("_")[0]
        if not self.members(name):
            self.leftovers[name] = self.sets[name]

    def grant(self, form):
        assert (form["grant_type"], form["client_id"]) == ("client_credentials", "client")
        assert form["scope"] == "https://management.azure.com/.default"
        if form.get("client_secret") != SECRET and form.get("client_assertion") != "ci-identity":
            return Reply(401, {"error": "invalid_client",
                               "error_description": f"bad secret {form.get('client_secret')}"})
        return Reply(200, {"access_token": self.issue_token(), "expires_in": 3599})

    def handle(self, request):
        if request.path == "/tenant/oauth2/v2.0/token":
            return self.grant(request.form)
        if request.path == "/metadata/identity/oauth2/token":
            assert request.headers["Metadata"] == "true" and request.query["resource"]
            return Reply(200, {"access_token": self.issue_token(), "expires_in": "3599"})
        if not self.accepts_token(request.headers["Authorization"].removeprefix("Bearer ")):
            return refusal(401, "ExpiredAuthenticationToken")
        assert request.query["api-version"]
        if request.path in self.operations:
            return self.poll(request.path)
        if request.path.endswith("/validate"):
            return self.validate(request.json["properties"]["template"])
        assert request.path.startswith(SETS)
        name, _, rest = request.path[len(SETS) + 1:].partition("/")
        if not name:
            return self.paged(request, list(map(self.describe_set, self.sets)))
        if name not in self.sets and request.method != "PUT":
            return refusal(404, "ResourceNotFound")
        return {
            ("GET", ""): lambda name, _: Reply(200, self.describe_set(name)),
            ("PUT", ""): self.put, ("PATCH", ""): self.scale, ("DELETE", ""): self.delete_set,
            ("GET", "virtualMachines"): self.list_members, ("POST", "delete"): self.delete_members,
            ("GET", "networkInterfaces"): self.list_nics,
            ("GET", "publicipaddresses"): self.list_public,
            ("PATCH", "providers/Microsoft.Resources/tags/default"): self.merge_tags,
        }[request.method, rest](name, request)

    def paged(self, request, items):
        page, token = self.page(items, request.query.get("$skiptoken"))
        query = urlencode({**request.query, "$skiptoken": token})
        link = f"{self.links_to}{request.path}?{query}" if token else None
        return Reply(200, {"value": page, "nextLink": link})

    def started(self, status, header="Azure_AsyncOperation", error=None):
        path = f"/operations/{next(self.numbers)}"
        self.operations[path] = {"polls": self.slow, "error": error, "header": header}
        return Reply(status, **{header: f"{self.links_to}{path}?api-version=2022-08-01"})

    def poll(self, path):
        operation = self.operations[path]
        operation["polls"] -= 1
        if operation["header"] == "Location":
            return Reply(202 if operation["polls"] >= 0 else 200)
        if operation["polls"] >= 0:
            return Reply(200, {"status": "InProgress"})
        return Reply(200, {"status": "Failed" if operation["error"] else "Succeeded",
                           "error": operation["error"]})

    def describe_set(self, name):
        model = self.sets[name]
        shown = {key: value for key, value in model.items() if key != "next"}
        return {"location": "eastus", **shown,
                "sku": {**model["sku"], "capacity": len(self.members(name))}}

    def check_quota(self, request):
        if request.json["sku"]["capacity"] > self.quota:
            raise refusal(409, "OperationNotAllowed", "it would exceed the approved Cores quota")

    def validate(self, template):
        model, = template["resources"]
        assert SETS.endswith(model["type"]) and model["apiVersion"] and model["name"]
        if model["sku"]["capacity"] <= self.quota:
            return self.started(202, "Location")
        return Reply(400, {"error": {"code": "InvalidTemplateDeployment", "details": [
            {"code": "QuotaExceeded", "message": "it would exceed the approved Cores quota"}]}})

    def put(self, name, request):
        self.check_quota(request)
        model = request.json
        assert model["location"] and model["properties"]["upgradePolicy"]["mode"]
        assert model["properties"]["overprovision"] is False
        assert model["properties"]["orchestrationMode"] == "Uniform"
        self.sets.setdefault(name, {"name": name, "next": 0, "tags": {}})
        self.sets[name]["tags"].clear()
        self.sets[name]["tags"].update(model.pop("tags"))
        self.sets[name].update(model)
        return self.scale(name, request)

    def scale(self, name, request):
        """What cannot be allocated stays in the set, as a failed member."""
        self.check_quota(request)
        model, capacity = self.sets[name], request.json["sku"]["capacity"]
        assert capacity >= len(self.members(name)), "Azure would choose which members end"
        error = None
        for _ in range(capacity - len(self.members(name))):
            failed = not self.hosts
            machine = self.add(f"{name}_{model['next']}", {}, "none" if failed else None,
                               failed=failed)
            machine.tags = model["tags"]
            model["next"] += 1 + model["next"] % 2
            error = {"code": "AllocationFailed", "message": "no capacity"} if failed else None
        self.leftovers.pop(name, None)
        model["properties"]["provisioningState"] = "Failed" if error else "Succeeded"
        return self.started(201, error=error)

    def merge_tags(self, name, request):
        assert request.json["operation"] == "Merge"
        tags = self.sets[name]["tags"]
        tags.update(request.json["properties"]["tags"])
        assert len(tags) <= 50 and all(len(value) <= 256 for value in tags.values())
        return Reply(200, {"properties": {"tags": tags}})

    def delete_members(self, name, request):
        members = {machine.id: machine for machine in self.members(name)}
        ids = [f"{name}_{number}" for number in request.json["instanceIds"]]
        if not ids or not set(ids) <= set(members):
            return refusal(400, "InvalidParameter", "not an active instance ID")
        if any(members[id].more.get("protected") for id in ids):
            return refusal(409, "ScopeLocked")
        for id in ids:
            self.end(members[id])
        return self.started(202)

    def delete_set(self, name, request):
        for machine in self.members(name):
            self.end(machine)
        del self.sets[name]
        self.leftovers.pop(name, None)
        return self.started(202, "Location")

    def describe(self, machine):
        state = ("Failed" if machine.more.get("failed") else
                 "Creating" if machine.more["starting"] else "Succeeded")
        power = "starting" if state != "Succeeded" else machine.state
        view = {"statuses": [{"code": f"ProvisioningState/{state.lower()}"},
                             {"code": f"PowerState/{power}"}], "platformFaultDomain": 0,
                "placementGroupId": machine.more.get("topology", [None])[0]}
        return {"name": machine.id, "instanceId": machine.id.split("_")[1], "location": "eastus",
                "properties": {"provisioningState": state, "instanceView": view,
                               **({"vmId": machine.more["vm"]} if self.shows_vm_ids else {})}}

    def list_members(self, name, request):
        assert request.query["$expand"] == "instanceView"
        visible = self.listing(self.members(name), "$skiptoken" not in request.query)
        return self.paged(request, list(map(self.describe, visible)))

    def nic_id(self, machine):
        return f"{SETS}/{machine.id.replace('_', '/virtualMachines/')}/networkInterfaces/nic"

    def list_nics(self, name, request):
        assert request.query["api-version"] == "2018-10-01"
        return self.paged(request, [
            {"id": self.nic_id(machine), "properties": {"primary": primary, "ipConfigurations": [
                {"properties": {"primary": True, "privateIPAddress": address}}]}}
            for machine in self.members(name) if not machine.more.get("failed")
            for primary, address in ((True, machine.host), (False, "127.8.8.8"))])

    def list_public(self, name, request):
        return self.paged(request, [
            {"id": self.nic_id(machine) + "/ipConfigurations/a/publicIPAddresses/p",
             "properties": {"ipAddress": machine.more["public"]}}
            for machine in self.members(name) if "public" in machine.more])
