"""AWS against moto, which checks signatures with botocore.

Its instances' addresses are invented, so --rsh is `false`: nothing ever connects to them."""

import json
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

from tests.cloud.harness import NO_CLOUD, Aws, CloudTest
from tests.cloud.mocks.aws import listed
from tests.support import conda
from tests.support.isolation import isolate_network

moto = None
SET_UP = """
import base64, boto3, json
iam, ec2 = boto3.client("iam"), boto3.client("ec2")
iam.create_user(UserName="runner")
iam.put_user_policy(UserName="runner", PolicyName="all", PolicyDocument=json.dumps(
    {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]}))
ec2.create_launch_template(LaunchTemplateName="gpu", LaunchTemplateData={
    "ImageId": "ami-12c6146b", "InstanceType": "p4d.24xlarge",
    "UserData": base64.b64encode(b"#!/bin/sh\\necho hello").decode()})
ec2.run_instances(ImageId="ami-12c6146b", MinCount=2, MaxCount=2, TagSpecifications=[
    {"ResourceType": "instance", "Tags": [{"Key": "team", "Value": "a b&c=\\u00e9"}]}])
key = iam.create_access_key(UserName="runner")["AccessKey"]
print(json.dumps({"AWS_ACCESS_KEY_ID": key["AccessKeyId"],
                  "AWS_SECRET_ACCESS_KEY": key["SecretAccessKey"]}))
"""
STATES = """
import boto3, json
print(json.dumps([one["State"]["Name"] for group in
                  boto3.client("ec2").describe_instances()["Reservations"]
                  for one in group["Instances"]]))
"""


def setUpModule():
    global moto
    moto = conda.install("moto", "moto_server", "moto", "flask", "flask-cors", "python=3.12")
    isolate_network()


class TestModel(CloudTest):
    def strangers(self, user, calls):
        checker = [moto / "python", Path(__file__).with_name("ec2_model.py")]
        return json.loads(subprocess.check_output(checker, env=user.env, text=True,
                                                  input=json.dumps(calls)))

    def test_the_adapter_and_its_mock_use_only_the_names_of_ec2s_model(self):
        user = self.customer(Aws)
        cloud, handle, calls = user.cloud, user.cloud.handle, []

        def record(request):
            reply = handle(request)
            calls.append((request.form, reply.body))
            return reply
        cloud.handle, cloud.page_size, cloud.lasting_parts = record, 2, True
        cloud.template.update(metadataOptions={"httpTokens": "required"}, networkInterfaceSet=[{
            "networkCardIndex": 0, "interfaceType": "efa", "groupSet": ({"groupId": "sg-1"},),
            "ipv4PrefixSet": [{"ipv4Prefix": "10.0.0.0/28"}],
            "ipv6AddressesSet": [{"ipv6Address": "::2"}],
            "privateIpAddressesSet": [{"privateIpAddress": "10.0.0.2", "primary": False}]}])
        spec = user.write("spec.json", {"Ipv6Addresses": [{"Ipv6Address": "::3"}]})
        user.run(*user.acquire(), "--template", "gpu:7", "--instance-subnet", "subnet-1",
                 "--key-name", "me", "--zone", "us-east-1a", "--capacity-reservation", "cr-1",
                 "--placement-group", "pg-0123456789abcdef0", "--launch-spec", spec)
        user.run("release", user.lease())
        cloud.template = {}
        user.run(*user.acquire_as_the_manual_does())
        interfaces = listed(cloud.alive()[0].more["form"], "NetworkInterface")
        self.assertEqual([(one["SubnetId"], one["SecurityGroupId.1"]) for one in interfaces],
                         [("subnet-0123", "sg-0123")] * 33)
        self.assertEqual(len({form["Action"] for form, _ in calls}), 11)
        calls.append(({"Action": "RunInstances", "Version": "", "Subnet": ""}, "<a><b/></a>"))
        self.assertEqual(self.strangers(user, calls), ["Reservation: b", "RunInstances: Subnet"])


class TestMoto(CloudTest):
    def boto(self, script):
        return json.loads(subprocess.check_output([moto / "python", "-c", script],
                                                  env=self.user.env))

    def start_moto(self):
        with socket.create_server(("127.0.0.1", 0)) as finder:
            port = finder.getsockname()[1]
        server = subprocess.Popen([moto / "moto_server", "-H", "127.0.0.1", "-p", str(port)],
                                  env={**self.user.env, **NO_CLOUD}, stdout=subprocess.DEVNULL,
                                  stderr=subprocess.DEVNULL)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        while server.poll() is None:
            with socket.socket() as trial:
                if trial.connect_ex(("127.0.0.1", port)) == 0:
                    return f"http://127.0.0.1:{port}"
            time.sleep(0.1)
        self.fail("moto did not start")

    def setUp(self):
        self.user = self.customer(Aws)
        self.user.env.update(AWS_EC2_METADATA_DISABLED="true", AWS_DEFAULT_REGION="us-east-1")
        self.user.reach = "--rsh", "false"
        self.user.env["AWS_ENDPOINT_URL"] = url = self.start_moto()
        self.user.env.update(self.boto(SET_UP))
        check_signatures = urllib.request.Request(url + "/moto-api/reset-auth", b"0",
                                                  {"Content-Type": "text/plain"})
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(check_signatures).close()

    def test_a_lease_from_launch_to_gc(self):
        user, place = self.user, Aws.place
        user.cloud.launch = "--template", "gpu"
        user.run(*user.acquire(), "--dry-run")
        self.assertIn("3 instances are held", user.fail_a_probe("--hold", "2s", nodes=3, spare=0))
        user.run("acquire", "--resume", status=1)
        self.assertEqual(self.boto(STATES), ["running"] * 5)
        lease, = user.json("list")["leases"]
        self.assertEqual([one["kept"] for one in lease["instances"]], [False] * 3)
        found = user.json("discover", *place, "--tag", "team=a b&c=\u00e9")["hosts"]
        self.assertEqual(len(found), 2)

        user.cloud.launch = "--image", "ami-12c6146b", "--instance-type", "p4d.24xlarge"
        user.outwait(2)
        user.fail_a_probe(nodes=2, spare=0)
        user.lose_store()
        released = user.json("gc", *place)["released"]
        self.assertEqual({one["id"] for one in released if one["kind"] == "instance"},
                         {one["id"] for one in lease["instances"]})
        newer, = user.json("list", *place)["leases"]
        user.run("release", newer["id"], *place)
        self.assertEqual(sorted(self.boto(STATES)), ["running"] * 2 + ["terminated"] * 5)

        user.env["AWS_SECRET_ACCESS_KEY"] += "x"
        self.assertIn("AuthFailure", user.run("list", *place, status=1).stderr)
