"""Prints the names in some EC2 calls that botocore's service model does not have. The calls come
on standard input, as a JSON list of [form, reply]. It needs a Python with botocore."""

import json
import sys
from xml.etree import ElementTree

import botocore.session


def wire_name(name, shape):
    """As the ec2 protocol spells a member in a request."""
    located = shape.serialization.get("name", name)
    return shape.serialization.get("queryName", located[0].upper() + located[1:])


def takes(shape, path):
    if shape.type_name == "list":
        return bool(path) and path[0].isdigit() and takes(shape.member, path[1:])
    if shape.type_name != "structure":
        return not path
    return any(path[:1] == [wire_name(name, member)] and takes(member, path[1:])
               for name, member in shape.members.items())


def strangers(shape, element):
    inner = {"": shape.member} if shape.type_name == "list" else getattr(shape, "members", {})
    known = {member.serialization.get("name", name): member for name, member in inner.items()}
    for child in element:
        tag = child.tag.rpartition("}")[2]
        yield from strangers(known[tag], child) if tag in known else [f"{shape.name}: {tag}"]


def check(calls):
    model = botocore.session.get_session().get_service_model("ec2")
    for form, reply in calls:
        operation = model.operation_model(form.pop("Action"))
        del form["Version"]
        yield from (f"{operation.name}: {key}" for key in form
                    if not takes(operation.input_shape, key.split(".")))
        if operation.output_shape:
            yield from strangers(operation.output_shape, ElementTree.fromstring(reply))


if __name__ == "__main__":
    print(json.dumps(sorted(set(check(json.load(sys.stdin))))))
