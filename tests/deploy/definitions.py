"""The fields and rules that Kueue's and Volcano's definitions have for the objects that netplace
writes, after Kueue's apis/kueue/v1beta2 and Volcano's topology.volcano.sh_hypernodes.yaml. The API
server enforces them; optional fields that netplace never sets are left out, so it refuses those."""

DOMAIN = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
NAME = {"type": "string", "maxLength": 253, "pattern": f"^{DOMAIN}$"}
LABEL = {"type": "string", "maxLength": 316,
         "pattern": f"^({DOMAIN}/)?([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]$"}


def one_of(*words):
    return {"type": "string", "enum": words}


def record(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


def array(items, **limits):
    return {"type": "array", "items": items, **limits}


def ruled(schema, *rules):
    return {**schema, "x-kubernetes-validations": [{"rule": rule} for rule in rules]}


def definition(group, version, kind, plural, spec):
    return {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": f"{plural}.{group}"},
            "spec": {"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural},
                     "versions": [{"name": version, "served": True, "storage": True,
                                   "schema": {"openAPIV3Schema": record(spec=spec)}}]}}


MEMBER = record(type=one_of("Node", "HyperNode"), selector=record(exactMatch=record(name=NAME)))
LEVELS = ruled(
    array(record(nodeLabel=LABEL), minItems=1, maxItems=16), "self == oldSelf",
    "self.all(one, self.exists_one(other, other == one))",
    "self.all(one, one.nodeLabel != 'kubernetes.io/hostname' || one == self[size(self) - 1])")
# "Exists" takes no value.
TOLERATION = record(key={"type": "string"}, operator=one_of("Exists"),
                    effect=one_of("NoSchedule", "PreferNoSchedule", "NoExecute"))
FLAVOR = ruled(record(
    nodeLabels={"type": "object", "additionalProperties": {"type": "string"},
                "minProperties": 1, "maxProperties": 8},
    tolerations=array(TOLERATION, maxItems=8), topologyName=NAME), "self == oldSelf")

DEFINITIONS = [
    definition("topology.volcano.sh", "v1alpha1", "HyperNode", "hypernodes",
               record(tier={"type": "integer", "minimum": 0}, members=array(MEMBER, minItems=1))),
    definition("kueue.x-k8s.io", "v1beta2", "Topology", "topologies", record(levels=LEVELS)),
    definition("kueue.x-k8s.io", "v1beta2", "ResourceFlavor", "resourceflavors", FLAVOR),
]
