"""What each cloud is asked to launch, the timer that comes with it, and what is left behind."""

import base64
import email
import gzip
import os
import pty
import subprocess
import time

from tests.cloud.harness import Aws, Azure, CloudTest, Gcp, hosts_in
from tests.cloud.mocks.account import DEADLINE, KEPT, LEASE
from tests.cloud.mocks.aws import listed
from tests.cloud.mocks.azure import refusal

# Each `sleep` moves on to the next line of readings, "KEPT DEADLINE", where "-" is a failed read.
STAND_INS = {
    "sleep": '[ -s readings ] && head -n 1 readings >now && sed -i 1d readings',
    "curl": """read -r kept deadline <now
               answer=session
               case $* in *-kept) answer=$kept ;; *-deadline) answer=$deadline ;; esac
               [ "$answer" != - ] && printf %s "$answer" """,
    "poweroff": "cat now >>powered-off",
}


class LaunchTest(CloudTest):
    provider = None

    def setUp(self):
        self.user = self.customer(self.provider)
        self.cloud = self.user.cloud

    def launch(self, *more):
        """The first machine."""
        self.message = self.user.fail_a_probe(*more, nodes=1)
        return self.cloud.alive()[-2]

    def refused(self, *more, status=2):
        message = self.user.run(*self.user.acquire(), *more, status=status).stderr
        self.assertEqual((self.cloud.machines, self.user.json("list")["leases"]), ({}, []))
        return message

    def powers_off(self, script, *readings):
        """Runs the script as an instance would, with a stand-in for the metadata service."""
        for name, body in STAND_INS.items():
            os.chmod(self.user.write(f"bin/{name}", f"#!/bin/sh\n{body}\n"), 0o700)
        self.user.write("readings", "".join(f"{line}\n" for line in readings))
        self.user.write("powered-off", "")
        os.chmod(self.user.write("script", script), 0o700)
        # The background loop inherits the pipe, which closes when it ends.
        subprocess.run(["sh", "-c", "./script 3>&1"], check=True, cwd=self.user.folder, timeout=60,
                       env={"PATH": f"{self.user.folder}/bin:{os.defpath}"}, stdout=subprocess.PIPE)
        return (self.user.folder / "powered-off").read_text() != ""

    def check_timer(self, script):
        future = int(time.time()) + 3600
        self.assertTrue(self.powers_off(script, f"false {future}", "- -", "false 1"))
        for readings in ([f"false {future}"], ["true 1"], ["chosen 1", "false 1"], ["- 1"],
                         ["false -"], ["false soon"], ["<html> 1"], ["false " + "9" * 30]):
            self.assertFalse(self.powers_off(script, *readings), readings)


class TestAws(LaunchTest):
    provider = Aws

    def parts(self, machine):
        data = base64.b64decode(machine.more["form"]["UserData"])
        return [(part.get_content_type(), part.get_payload(decode=True))
                for part in email.message_from_bytes(data).walk() if not part.is_multipart()]

    def test_the_timer_ends_only_a_candidate_past_its_deadline(self):
        machine = self.launch()
        (kind, script), = self.parts(machine)
        self.assertEqual((kind, machine.more["shutdown"]), ("text/cloud-boothook", "terminate"))
        self.check_timer(script.decode())

    def test_a_template_keeps_its_user_data_tags_and_metadata_options(self):
        config = b"#cloud-config\npackages: [htop]\n"
        self.cloud.template.update(
            userData=base64.b64encode(config).decode(),
            metadataOptions={"state": "applied", "httpTokens": "required"},
            tagSpecificationSet=[{"resourceType": "instance",
                                  "tagSet": [{"key": "team", "value": "llm"}]}])
        machine = self.launch("--template", "gpu:7")
        form = machine.more["form"]
        self.assertEqual(self.parts(machine)[1], ("text/plain", config))
        self.assertEqual((machine.tags["team"], form["LaunchTemplate.Version"]), ("llm", "7"))
        self.assertEqual({key: value for key, value in form.items() if "Metadata" in key},
                         {"MetadataOptions.HttpTokens": "required",
                          "MetadataOptions.InstanceMetadataTags": "enabled"})

    def test_user_data_of_every_kind_arrives_whole(self):
        path = self.user.folder / "data"
        path.write_bytes(packed := gzip.compress(b"#!/bin/sh\n"))
        self.assertEqual(self.parts(self.launch("--user-data", path))[1],
                         ("application/x-gzip", packed))
        path.write_text('Content-Type: multipart/mixed; boundary="b"\n\n--b\n'
                        'Content-Type: text/x-shellscript\n\necho\n--b--\n')
        self.assertEqual(self.parts(self.launch("--user-data", path))[1],
                         ("text/x-shellscript", b"echo"))
        path.write_text("# Bottlerocket\n[settings]\n")
        machine = self.launch("--user-data", path)
        self.assertEqual(base64.b64decode(machine.more["form"]["UserData"]), path.read_bytes())
        self.assertEqual(machine.more["shutdown"], "stop")
        self.assertIn("keep costing until netplace cloud gc", self.message)

    def test_flags_and_passed_through_settings(self):
        spec = self.user.write("spec.json", {
            "NetworkInterfaces": [{"InterfaceType": "efa", "DeviceIndex": 0}], "MaxCount": 99,
            "BlockDeviceMappings": [{"Ebs": {"VolumeSize": 500, "Encrypted": True}}]})
        form = self.launch("--launch-spec", spec, "--instance-subnet", "subnet-1", "--no-timer",
                           "--security-group", "sg-1", "--security-group", "sg-2",
                           "--placement-group", "close", "--capacity-reservation", "cr-1"
                           ).more["form"]
        self.assertLessEqual({
            "NetworkInterface.1.InterfaceType": "efa", "NetworkInterface.1.SubnetId": "subnet-1",
            "NetworkInterface.1.SecurityGroupId.2": "sg-2", "Placement.GroupName": "close",
            "BlockDeviceMapping.1.Ebs.VolumeSize": "500",
            "BlockDeviceMapping.1.Ebs.Encrypted": "true",
            "CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId":
                "cr-1",
            "MinCount": "1", "MaxCount": "2"}.items(), form.items())
        self.assertFalse({"SubnetId", "UserData"} & set(form))

    def test_an_efa_template_takes_the_subnet_of_a_capacity_block(self):
        groups = {"groupId": "sg-1"}, {"groupId": "sg-2"}
        self.cloud.template["networkInterfaceSet"] = [
            {"networkCardIndex": card, "interfaceType": "efa-only" if card else "efa",
             "subnetId": "subnet-old", "groupSet": groups, "ipv6AddressesSet": [],
             "enaSrdSpecification": {"enaSrdEnabled": True}} for card in range(32)]
        self.assertIn("public address", self.refused("--template", "gpu", "--host-address=public"))
        form = self.launch("--template", "gpu", "--instance-subnet", "subnet-1").more["form"]
        self.assertEqual(listed(form, "NetworkInterface")[31], {
            "NetworkCardIndex": "31", "InterfaceType": "efa-only", "SubnetId": "subnet-1",
            "SecurityGroupId.1": "sg-1", "SecurityGroupId.2": "sg-2",
            "EnaSrdSpecification.EnaSrdEnabled": "true"})

    def test_a_dry_run_tells_of_a_training_instance_that_would_get_no_efa(self):
        dry_run = *self.user.acquire(), "--dry-run", "--instance-type", "p5.48xlarge"
        self.assertIn("p5.48xlarge no EFA", self.user.run(*dry_run).stderr)
        self.cloud.template["networkInterfaceSet"] = [{"interfaceType": "efa"}]
        self.assertNotIn("EFA", self.user.run(*dry_run, "--template", "gpu").stderr)

    def test_user_data_with_parts_gets_the_timer_beside_them(self):
        path = self.user.write("data", 'MIME-Version: 1.0\nContent-Type: multipart/mixed;\n'
                                       ' boundary="//"\n\n--//\n'
                                       'Content-Type: application/node.eks.aws\n\na: b\n--//--\n')
        data = base64.b64decode(self.launch("--user-data", path).more["form"]["UserData"])
        timer, config = email.message_from_bytes(data).get_payload()
        self.assertEqual((config.get_content_type(), config.get_payload()),
                         ("application/node.eks.aws", "a: b"))
        self.check_timer(timer.get_payload())

    def test_a_persistent_spot_request_is_refused(self):
        spec = self.user.write("spec.json", {
            "InstanceMarketOptions": {"SpotOptions": {"SpotInstanceType": "persistent"}}})
        self.assertIn("one-time", self.refused("--launch-spec", spec))
        self.cloud.template["instanceMarketOptions"] = {
            "spotOptions": {"spotInstanceType": "persistent"}}
        self.assertIn("one-time", self.refused("--template", "gpu"))

    def test_groups_by_id_and_lists_with_two_names(self):
        spec = self.user.write("spec.json", {
            "Ipv6Addresses": [{"Ipv6Address": "::2"}],
            "SecondaryInterfaces": [{"PrivateIpAddresses": [{"PrivateIpAddress": "10.0.0.1"}]}]})
        form = self.launch("--launch-spec", spec, "--placement-group", "pg-0123456789abcdef0",
                           "--capacity-reservation", "arn:aws:resource-groups:ours").more["form"]
        self.assertLessEqual({
            "Ipv6Address.1.Ipv6Address", "SecondaryInterface.1.PrivateIpAddress.1.PrivateIpAddress",
            "Placement.GroupId", "CapacityReservationSpecification.CapacityReservationTarget."
            "CapacityReservationResourceGroupArn"}, set(form))

    def test_a_second_round_waits_for_room_in_a_full_reservation(self):
        del self.cloud.hosts[3:]
        self.cloud.slow = 3
        self.user.run(*self.user.acquire(2, 1), "--rounds", "2")
        self.assertEqual((len(self.cloud.ours()), len(self.cloud.alive())), (4, 2))

    def test_a_capacity_block_keeps_its_spares(self):
        self.user.run(*self.user.acquire(), "--capacity-reservation", "cr-1", "--capacity-block")
        self.assertEqual(list(map(self.cloud.is_kept, self.cloud.alive())), [True] * 3)

    def test_gc_deletes_the_volumes_and_nics_of_candidates_only(self):
        self.cloud.lasting_parts, self.cloud.slow = True, 2
        self.user.run(*self.user.acquire(), "--hold", "1s")
        lease, kept = self.user.lease(), self.cloud.alive()
        self.cloud.end(kept[0])
        self.user.fail_a_probe("--hold", "1s")
        self.user.outwait(1)
        self.user.run("gc")
        self.assertEqual(set(self.cloud.leftovers), set(self.cloud.parts_of(kept[0])))
        self.user.run("release", lease)
        self.assertEqual(set(self.cloud.leftovers), {f"vol-{m.more['number']}" for m in kept})

    def test_the_watchdog_stays_for_the_volumes_that_spares_leave(self):
        self.cloud.lasting_parts, self.cloud.slow, self.user.watched = True, 2, True
        self.user.run(*self.user.acquire(), "--hold", "6s")
        self.assertTrue(self.user.wait_for(lambda: not self.user.watchdogs()))
        self.assertEqual((len(self.cloud.alive()), self.cloud.leftovers), (2, {}))

    def test_every_page_of_the_topology_gives_hints_and_an_ultraserver_is_a_domain(self):
        self.cloud.page_size = 2
        for i in range(5):
            machine = self.cloud.add_bystander({"team": "llm"}, f"127.0.5.{i}")
            machine.more.update(topology=["a"], ultraserver="cb-1" if i else None)
        lines = self.user.run("discover", *self.cloud.place, "--tag", "team=llm").stdout
        self.assertEqual((lines.count("topology-1=a"), lines.count("nvlink-domain=cb-1")), (5, 4))

    def test_many_changes_go_in_waves_so_that_throttling_outlasts_none(self):
        ended = self.cloud.add_bystander({})
        ended.state, tags = "ended", {LEASE: "np-0123456789ab", KEPT: "false", DEADLINE: "1"}
        self.cloud.parts = {f"vol-{i}": {"tags": tags, "on": ended, "lasts": True}
                            for i in range(250)}
        self.cloud.leftovers = dict(self.cloud.parts)
        handle, waiting, counts = self.cloud.handle, set(), []

        def throttle_each_once(request):
            if "VolumeId" not in request.form:
                return handle(request)
            waiting.symmetric_difference_update([request.body])
            counts.append(len(waiting))
            return self.cloud.throttle(request) if request.body in waiting else handle(request)
        self.cloud.handle = throttle_each_once
        self.user.run("gc", *self.cloud.place)
        self.assertEqual(self.cloud.leftovers, {})
        self.assertLessEqual(max(counts), 100)
        self.assertIn("RunInstances limit",
                      self.user.run(*self.user.acquire(1001), "--dry-run").stderr)

    def test_bad_input_launches_nothing(self):
        protected = self.user.write("spec.json", {"DisableApiTermination": True})
        self.assertIn("termination protection", self.refused("--launch-spec", protected))
        broken = self.user.write("spec.json", '{"password": hunter2}')
        self.assertNotIn("hunter2", self.refused("--launch-spec", broken))
        self.assertIn("no such template", self.refused("--template", "typo", status=1))
        self.assertIn("takes no --project", self.refused("--project", "lab"))
        self.assertIn("cannot be the name", self.refused("--region", "example.com/"))
        self.assertIn("at most 4096", self.refused("--spare", "4294967295"))
        self.assertIn("no program", self.refused("--rsh", "no-such-program"))
        self.refused("--pp", "7", "--pipeline-bytes", "1GiB")
        self.refused("--hold", "0")

    def test_asks_on_a_terminal(self):
        for answer, count in ("\n", 0), ("yes\n", 3):
            typist, terminal = pty.openpty()
            os.write(typist, answer.encode())
            arguments = [word for word in self.user.acquire() if word != "--yes"]
            process = self.user.start(*arguments, "--quiet", stdin=terminal, stderr=terminal)
            self.user.finish(process, 0 if count else 1)
            self.assertIn(b"up to 3 instances", os.read(typist, 4096))
            self.assertEqual(len(self.cloud.ours()), count)
            os.close(typist)
            os.close(terminal)

    def test_a_chosen_instance_that_ends_is_never_handed_out(self):
        def end_one(request, applied):
            if applied and b"=chosen" in request.body:
                self.cloud.end(next(m for m in self.cloud.alive() if m.tags[KEPT] == "chosen"))
            return True
        self.cloud.watch = end_one
        self.assertIn("ended just as", self.user.run(*self.user.acquire(3, 1), status=1).stderr)
        self.cloud.watch = lambda request, applied: True
        hosts = hosts_in(self.user.run("acquire", "--resume", "--rounds", "2").stdout)
        self.assertEqual((len(hosts), sorted(hosts)), (3, self.user.hosts_alive()))


class TestGcp(LaunchTest):
    provider = Gcp

    def test_the_timer_hands_over_to_the_templates_startup_script(self):
        self.cloud.template.update(labels={"team": "llm"}, metadata={"fingerprint": "f", "items": [
            {"key": "startup-script", "value": "echo 'ran' >theirs"}, {"key": "a", "value": "b"}]})
        machine = self.launch("--template", "gpu")
        self.assertEqual((machine.tags["team"], machine.more["metadata"]["a"]), ("llm", "b"))
        self.check_timer(machine.more["metadata"]["startup-script"])
        self.assertEqual((self.user.folder / "theirs").read_text(), "ran\n")

    def test_flags_and_passed_through_settings(self):
        spec = self.user.write("spec.json", {"instanceProperties": {"tags": {"items": ["probe"]}}})
        properties = self.launch("--launch-spec", spec, "--instance-subnet", "gpu",
                                 "--placement-group", "close", "--capacity-reservation", "ours"
                                 ).more["body"]["instanceProperties"]
        self.assertEqual(properties["networkInterfaces"],
                         [{"subnetwork": "regions/us-central1/subnetworks/gpu"}])
        self.assertEqual((properties["resourcePolicies"], properties["tags"]["items"],
                          properties["reservationAffinity"]["values"]),
                         (["close"], ["probe"], ["ours"]))

    def test_the_timer_never_displaces_the_projects_startup_script(self):
        self.cloud.project = {"commonInstanceMetadata": {"items": [
            {"key": "startup-script", "value": "echo 'ran' >theirs"},
            {"key": "startup-script-url", "value": "gs://lab/drivers"}]}}
        metadata = self.launch().more["metadata"]
        self.assertTrue(self.powers_off(metadata["startup-script"], "false 1"))
        self.assertEqual((self.user.folder / "theirs").read_text(), "ran\n")
        self.assertEqual(metadata["startup-script-url"], "gs://lab/drivers")
        self.cloud.project = None
        self.assertEqual(self.launch().more["metadata"], {})
        self.assertIn("no timer", self.message)

    def test_a_dense_reservation_binds_its_instances_and_keeps_the_spares(self):
        self.cloud.template["scheduling"] = {"automaticRestart": False}
        self.cloud.reservations["a4"] = {
            "deploymentType": "DENSE", "resourcePolicies": {"policy": "regions/r/policies/close"}}
        self.user.run(*self.user.acquire(), "--template", "gpu", "--capacity-reservation",
                      "projects/lab/reservations/a4/reservationBlocks/b1")
        self.assertEqual(list(map(self.cloud.is_kept, self.cloud.alive())), [True] * 3)
        properties = self.cloud.alive()[0].more["body"]["instanceProperties"]
        self.assertEqual((properties["resourcePolicies"], properties["scheduling"]), (["close"], {
            "provisioningModel": "RESERVATION_BOUND", "onHostMaintenance": "TERMINATE",
            "instanceTerminationAction": "DELETE", "automaticRestart": False}))

    def test_a_bare_name_finds_a_template_of_the_region(self):
        self.cloud.template_scope = "regions/us-central1"
        self.assertEqual(self.launch("--template", "gpu").more["body"]["sourceInstanceTemplate"],
                         "projects/lab/regions/us-central1/instanceTemplates/gpu")

    def test_a_dry_run_looks_up_what_the_launch_names(self):
        for flag in "--instance-type", "--instance-subnet", "--capacity-reservation":
            self.assertIn("404", self.refused("--dry-run", flag, "typo", status=2))
        self.assertIn("images/typo", self.refused("--dry-run", "--image", "global/images/typo"))

    def test_the_watchdog_tells_the_timer_of_a_label_that_was_set_by_hand(self):
        self.user.watched = True

        def keep_one(request, applied):
            if applied and request.path.endswith("/bulkInsert"):
                self.cloud.alive()[0].tags[KEPT] = "true"
            return True
        self.cloud.watch = keep_one
        self.launch("--hold", "4s")
        self.assertTrue(self.user.wait_for(lambda: not self.user.watchdogs()))
        self.assertEqual(list(map(self.cloud.timer_is_armed, self.cloud.alive())), [False])

    def test_asks_for_the_public_address_that_it_will_go_by(self):
        properties = self.launch("--host-address=public").more["body"]["instanceProperties"]
        self.assertEqual(properties["networkInterfaces"][0]["accessConfigs"],
                         [{"type": "ONE_TO_ONE_NAT"}])

    def test_gc_deletes_a_stopped_candidate_with_its_own_disks_only(self):
        self.cloud.template["disks"] += [{"autoDelete": False}, {"source": "the-dataset"}]
        self.launch("--template", "gpu", "--hold", "1s").state = "stopped"
        self.user.outwait(1)
        self.user.run("gc")
        self.assertEqual((self.cloud.alive(), self.cloud.leftovers), ([], {}))


class TestAzure(LaunchTest):
    provider = Azure

    def test_flags_and_passed_through_settings(self):
        profile = {"osProfile": {"adminUsername": "me", "adminPassword": "bearer-secret-password"}}
        spec = self.user.write("spec.json", {"properties": {"virtualMachineProfile": profile}})
        machine = self.launch("--launch-spec", spec, "--placement-group", "close")
        model = self.cloud.sets[machine.tags[LEASE]]["properties"]
        self.assertTrue(model["singlePlacementGroup"])
        self.assertRegex(model["proximityPlacementGroup"]["id"],
                         "/lab/.*/proximityPlacementGroups/close")
        self.assertEqual(model["virtualMachineProfile"]["osProfile"]["adminUsername"], "me")
        self.assertIn("keep costing until netplace cloud gc", self.message)
        self.user.assert_no_secret()

    def test_infiniband_keeps_its_placement_group_and_gets_a_fast_nic(self):
        self.assertIn("InfiniBand", self.refused("--capacity-reservation", "ours"))
        model = self.cloud.sets[self.launch("--host-address=public").tags[LEASE]]["properties"]
        nic, = model["virtualMachineProfile"]["networkProfile"]["networkInterfaceConfigurations"]
        self.assertTrue(nic["properties"]["enableAcceleratedNetworking"])
        self.assertIn("publicIPAddressConfiguration",
                      nic["properties"]["ipConfigurations"][0]["properties"])
        self.launch("--instance-type", "Standard_D2s_v5", "--capacity-reservation", "ours")

    def test_a_dry_run_has_azure_check_the_scale_set(self):
        self.cloud.quota = 1
        self.assertIn("Cores quota", self.refused("--dry-run", status=3))

    def test_a_size_that_a_region_has_run_out_of_is_no_room(self):
        handle = self.cloud.handle
        self.cloud.handle = lambda request: (
            refusal(409, "SkuNotAvailable") if request.method == "PUT"
            and request.json["sku"]["capacity"] > 4 else handle(request))
        self.assertIn("got 4 of the 7", self.user.run(*self.user.acquire(2, 5)).stderr)

    def test_asks_for_fewer_spares_under_a_quota(self):
        self.cloud.quota = 5
        self.assertIn("got 4 of the 7", self.user.run(*self.user.acquire(2, 5)).stderr)

    def test_gc_leaves_members_that_the_user_adds_later(self):
        self.user.run(*self.user.acquire(), "--hold", "1s")
        first = self.cloud.alive()[0]
        self.cloud.add(first.tags[LEASE] + "_2000", first.tags)
        self.user.lose_store()
        self.user.outwait(1)
        self.assertEqual(self.user.json("gc", *self.cloud.place)["released"], [])
