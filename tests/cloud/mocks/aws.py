"""EC2, STS and the metadata services, after botocore's service models."""

import hashlib
import hmac
import re
from urllib.parse import quote
from xml.sax.saxutils import escape

from tests.cloud.mocks.account import KEPT, Account, Reply

KEY_ID, SECRET = "AKIATESTONLY", "aws/secret+for-tests-only"


def xml(value):
    if isinstance(value, dict):
        return "".join(f"<{name}>{xml(inner)}</{name}>" for name, inner in value.items()
                       if inner is not None)
    if isinstance(value, list):
        return "".join(f"\n  <item>{xml(inner)}</item>" for inner in value)
    if isinstance(value, tuple):
        return "".join(map(xml, value))
    return str(value).lower() if isinstance(value, bool) else escape(str(value))


def refusal(status, code, message="refused"):
    errors = {"Errors": {"Error": {"Code": code, "Message": message}}, "RequestID": "1"}
    return Reply(status, xml({"Response": errors}))


def listed(form, name):
    """The members of a numbered list: values, or forms of their own."""
    items = []
    while True:
        prefix = f"{name}.{len(items) + 1}"
        inner = {key[len(prefix) + 1:]: value for key, value in form.items()
                 if key.startswith(prefix + ".")} if prefix not in form else form[prefix]
        if not inner:
            return items
        items.append(inner)


def tags_of(form):
    return {tag["Key"]: tag.get("Value", "") for tag in listed(form, "Tag")}


def tag_set(tags):
    return [{"key": key, "value": value} for key, value in tags.items()]


def signature(request, secret, scope, names):
    lines = [request.method, quote(request.path), "",
             *(f"{name}:{request.headers[name]}" for name in names), "", ";".join(names),
             hashlib.sha256(request.body).hexdigest()]
    digest = hashlib.sha256("\n".join(lines).encode()).hexdigest()
    key = ("AWS4" + secret).encode()
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, digest])
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


class Aws(Account):
    name = "aws"
    secrets = (SECRET, "bearer-secret-")
    place = ("--provider", "aws", "--region", "us-east-1")
    launch = ("--image", "ami-1", "--instance-type", "p5.48xlarge")

    def __init__(self, *arguments, **more):
        super().__init__(*arguments, **more)
        self.keys = {KEY_ID: SECRET}
        self.launches = {}
        self.template = {"imageId": "ami-2"}
        self.parts = {}
        self.lasting_parts = False
        self.assumed = []

    def environment(self):
        return {"AWS_ENDPOINT_URL": self.url, "AWS_ACCESS_KEY_ID": KEY_ID,
                "AWS_SECRET_ACCESS_KEY": SECRET}

    def is_kept(self, machine):
        return machine.tags[KEPT] == "true"

    def timer_is_armed(self, machine):
        return machine.tags[KEPT] == "false" or machine.more["shutdown"] == "terminate"

    def throttle(self, request):
        return refusal(503, "RequestLimitExceeded")

    def session(self, token_name="SessionToken"):
        key_id = f"ASIA{next(self.numbers)}"
        self.keys[key_id] = SECRET + key_id
        return {"Version": 1, "AccessKeyId": key_id, "SecretAccessKey": self.keys[key_id],
                token_name: self.issue_token(), "Expiration": "2999-01-01T00:00:00Z"}

    def authenticate(self, request, service):
        found = re.fullmatch(r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), ?SignedHeaders=(\S+), ?"
                             r"Signature=(\w+)", request.headers.get("Authorization", ""))
        key_id, scope, names, claimed = found.groups()
        assert scope == f"{request.headers['x-amz-date'][:8]}/us-east-1/{service}/aws4_request"
        assert {"host", "x-amz-date"} <= set(names.split(";"))
        token = request.headers.get("X-Amz-Security-Token")
        if claimed != signature(request, self.keys.get(key_id, ""), scope, names.split(";")):
            raise refusal(401, "AuthFailure", f"wrong signature over x-amz-security-token:{token}")
        if key_id != KEY_ID and not self.accepts_token(token):
            raise refusal(400, "RequestExpired")
        return key_id

    def handle(self, request):
        if request.path != "/":
            return self.credentials(request)
        action = request.form["Action"]
        if action.startswith("AssumeRole"):
            return self.assume_role(request, action)
        self.authenticate(request, "ec2")
        assert request.form["Version"] == "2016-11-15"
        result = xml(getattr(self, action)(request.form))
        return Reply(200, f'<?xml version="1.0" encoding="UTF-8"?>\n<{action}Response xmlns='
                          f'"http://ec2.amazonaws.com/doc/2016-11-15/">{result}</{action}Response>')

    def credentials(self, request):
        roles = "/latest/meta-data/iam/security-credentials/"
        if (request.method, request.path) == ("PUT", "/latest/api/token"):
            assert request.headers["X-aws-ec2-metadata-token-ttl-seconds"]
            return Reply(200, "imds-session")
        if request.path.startswith(roles):
            assert request.headers["X-aws-ec2-metadata-token"] == "imds-session"
            assert request.path in (roles, roles + "role")
            return Reply(200, "role\n" if request.path == roles else self.session("Token"))
        assert request.path == "/container" and request.headers["Authorization"] == "pod-identity"
        return Reply(200, self.session("Token"))

    def assume_role(self, request, action):
        who = request.form.get("WebIdentityToken") or self.authenticate(request, "sts")
        assert request.form["Version"] == "2011-06-15" and request.form["RoleSessionName"]
        self.assumed.append((who, request.form["RoleArn"]))
        result = {f"{action}Result": {"Credentials": self.session()}}
        return Reply(200, xml({f"{action}Response": result}))

    def RunInstances(self, form):
        if form.get("DryRun") == "true":
            raise refusal(412, "DryRunOperation")
        token = form["ClientToken"]
        assert len(token) <= 64
        if ("SubnetId" in form or "SecurityGroupId.1" in form) and (
                listed(form, "NetworkInterface") or "networkInterfaceSet" in self.template):
            raise refusal(400, "InvalidParameterCombination", "the interfaces must hold these")
        if token not in self.launches:
            ending = sum(m.more.get("shutting_down", 0) > 0 for m in self.ours())
            if len(self.hosts) - ending < int(form["MinCount"]):
                raise refusal(500, "InsufficientInstanceCapacity", "no capacity")
            count = min(int(form["MaxCount"]), len(self.hosts) - ending)
            self.launches[token] = form, [self.run_one(form) for _ in range(count)]
        first, machines = self.launches[token]
        if first != form:
            raise refusal(400, "IdempotentParameterMismatch")
        return {"instancesSet": [{"instanceId": machine.id} for machine in machines]}

    def run_one(self, form):
        tags = {one["ResourceType"]: tags_of(one) for one in listed(form, "TagSpecification")}
        number = next(self.numbers)
        machine = self.add(f"i-{number:017x}", tags.get("instance", {}), form=form, number=number,
                           shutdown=form.get("InstanceInitiatedShutdownBehavior", "stop"))
        for prefix, kind in ("vol", "volume"), ("eni", "network-interface"):
            self.parts[f"{prefix}-{number}"] = {"tags": dict(tags.get(kind, {})), "on": machine,
                                                "lasts": self.lasting_parts}
        return machine

    def end(self, machine):
        if machine.state != "ended":
            machine.more["shutting_down"] = 1 + self.slow
        super().end(machine)
        for id in self.parts_of(machine):
            if self.parts[id]["lasts"]:
                self.leftovers[id] = self.parts[id]
            else:
                del self.parts[id]

    def parts_of(self, machine):
        ids = (f"{prefix}-{machine.more.get('number')}" for prefix in ("vol", "eni"))
        return [id for id in ids if id in self.parts]

    def matches(self, form, tags):
        for one in listed(form, "Filter"):
            values = [re.sub(r"\\(.)", r"\1", value) for value in listed(one, "Value")]
            if one["Name"] == "tag-key" and not set(values) & set(tags):
                return False
            if one["Name"] != "tag-key" and tags.get(one["Name"].split("tag:")[1]) not in values:
                return False
        return True

    def describe(self, machine):
        state = "pending" if machine.more.get("starting") else machine.state
        if machine.state == "ended":
            state = "shutting-down" if machine.more.get("shutting_down", 0) > 0 else "terminated"
        parts = {id[:3]: id for id in self.parts_of(machine)}
        return {
            "instanceId": machine.id, "instanceState": {"code": 0, "name": state},
            "networkInterfaceSet": [{"networkInterfaceId": parts.get("eni"),
                                     "privateIpAddress": "127.8.8.8"}],
            "blockDeviceMapping": [{"ebs": {"volumeId": parts.get("vol")}}],
            "privateIpAddress": machine.host, "ipAddress": machine.more.get("public"),
            "instanceType": "p5.48xlarge", "tagSet": tag_set(machine.tags),
            "instanceLifecycle":
                machine.more.get("form", {}).get("InstanceMarketOptions.MarketType"),
            "placement": {"availabilityZone": "us-east-1a", "groupName": ""},
        }

    def DescribeInstances(self, form):
        assert 5 <= int(form["MaxResults"]) <= 1000
        chosen = self.machines.values()
        for machine in chosen if "NextToken" not in form else ():
            machine.more["shutting_down"] = machine.more.get("shutting_down", 0) - 1
        chosen = [machine for machine in chosen if self.matches(form, machine.tags)]
        visible = self.listing(chosen, "NextToken" not in form)
        page, token = self.page(visible, form.get("NextToken"))
        halves = [half for half in (page[::2], page[1::2]) if half]
        return {"reservationSet": [{"instancesSet": list(map(self.describe, half))}
                                   for half in halves], "nextToken": token}

    def DescribeInstanceTopology(self, form):
        ids = listed(form, "InstanceId")
        assert 0 < len(ids) <= 100 and "MaxResults" not in form
        page, token = self.page(ids[::-1], form.get("NextToken"))
        return {"nextToken": token, "instanceSet": [
            {"instanceId": id, "networkNodeSet": list(self.machines[id].more.get("topology", ())),
             "capacityBlockId": self.machines[id].more.get("ultraserver")}
            for id in page]}

    def DescribeLaunchTemplateVersions(self, form):
        if form.get("LaunchTemplateName", form.get("LaunchTemplateId")) not in ("gpu", "lt-1"):
            raise refusal(400, "InvalidLaunchTemplateName.NotFoundException", "no such template")
        assert len(listed(form, "LaunchTemplateVersion")) == 1
        return {"launchTemplateVersionSet": [{"launchTemplateData": self.template}]}

    def attached(self, part):
        return part["on"].state != "ended" or part["on"].more.get("shutting_down", 0) > 0

    def describe_parts(self, form, prefix):
        for id, part in self.parts.items():
            if id.startswith(prefix) and self.matches(form, part["tags"]):
                attachment = {"instanceId": part["on"].id, "deleteOnTermination": not part["lasts"]}
                attached = self.attached(part)
                yield id, attachment if attached else None, {
                    "status": "in-use" if attached else "available",
                    "tagSet": tag_set(part["tags"])}

    def DescribeVolumes(self, form):
        return {"volumeSet": [{"volumeId": id, "attachmentSet": [on] if on else [], **rest}
                              for id, on, rest in self.describe_parts(form, "vol")]}

    def DescribeNetworkInterfaces(self, form):
        return {"networkInterfaceSet": [{"networkInterfaceId": id, "attachment": on, **rest}
                                        for id, on, rest in self.describe_parts(form, "eni")]}

    def delete_part(self, id):
        if id not in self.parts:
            raise refusal(400, "InvalidVolume.NotFound")
        assert not self.attached(self.parts[id])
        del self.parts[id], self.leftovers[id]
        return {"return": True}

    def DeleteVolume(self, form):
        return self.delete_part(form["VolumeId"])

    def DeleteNetworkInterface(self, form):
        return self.delete_part(form["NetworkInterfaceId"])

    def known(self, ids):
        assert 0 < len(ids) <= 1000
        if not all(id in self.machines or id in self.parts for id in ids):
            raise refusal(400, "InvalidInstanceID.NotFound")
        return ids

    def CreateTags(self, form):
        for id in self.known(listed(form, "ResourceId")):
            tags = self.machines[id].tags if id in self.machines else self.parts[id]["tags"]
            tags.update(tags_of(form))
        return {"return": True}

    def ModifyInstanceAttribute(self, form):
        machine = self.machines[self.known([form["InstanceId"]])[0]]
        machine.more["shutdown"] = form["InstanceInitiatedShutdownBehavior.Value"]
        return {"return": True}

    def TerminateInstances(self, form):
        machines = [self.machines[id] for id in self.known(listed(form, "InstanceId"))]
        if any(machine.more.get("protected") for machine in machines):
            raise refusal(400, "OperationNotPermitted", "termination protection is on")
        for machine in machines:
            self.end(machine)
        return {"instancesSet": [{"instanceId": machine.id} for machine in machines]}
