"""Google's and Azure's published schemas, and what in a call departs from them.

Google's is the discovery document. Azure's is read from the models of Microsoft's generated client,
and put in the same form."""

import ast
import json
import re
import warnings

from tests.support import conda, debian

TYPES = {"string": str, "boolean": bool, "integer": int, "number": (int, float), "array": list,
         "object": dict, "any": object}


def faults(schemas, schema, value, path):
    if "$ref" in schema:
        schema = schemas[schema["$ref"]]
    # Google's JSON takes a 64-bit number in quotes or not.
    kind = (str, int) if schema.get("format") == "int64" else TYPES[schema["type"]]
    if value is None:
        return
    if not isinstance(value, kind):
        yield f"{path} is no {schema['type']}"
    elif value not in schema.get("enum", [value]):
        yield f"{path} cannot be {value}"
    elif schema["type"] == "array":
        for item in value:
            yield from faults(schemas, schema["items"], item, path)
    elif schema["type"] == "object":
        yield from (f"{path} lacks {name}" for name in schema.get("needs", ()) if name not in value)
        for name, item in value.items():
            inner = schema.get("properties", {}).get(name, schema.get("additionalProperties"))
            yield from (faults(schemas, inner, item, f"{path}.{name}") if inner
                        else [f"{path} has no {name}"])


class Google:
    def __init__(self):
        folder = conda.fetch("google", "google-api-python-client")
        document = json.loads(next(folder.rglob("compute.v1.json")).read_text())
        self.schemas = document["schemas"]
        self.methods = [method for resource in document["resources"].values()
                        for method in resource["methods"].values()]

    def faults(self, request, status, reply):
        path = request.path.removeprefix("/compute/v1/")
        method = next((one for one in self.methods if one["httpMethod"] == request.method and
                       re.fullmatch(re.sub(r"{\w+}", "[^/]+", one["flatPath"]), path)), None)
        if method is None:
            yield f"there is no {request.method} {path}"
            return
        name, parameters = method["id"], method["parameters"]
        yield from (f"{name} takes no {key}" for key in request.query if key not in parameters)
        yield from (f"{name} needs {key}" for key, one in parameters.items() if one.get("required")
                    and one["location"] == "query" and key not in request.query)
        if request.body:
            yield from faults(self.schemas, method["request"], request.json, name)
        if status == 200:
            yield from faults(self.schemas, method["response"], reply, f"the reply to {name}")


def assigned(definition):
    return {one.targets[0].id: ast.literal_eval(one.value) for one in definition.body
            if isinstance(one, ast.Assign)}


def azure_type(name):
    plain = {"str": "string", "iso-8601": "string", "duration": "string", "bool": "boolean",
             "int": "integer", "long": "integer", "float": "number", "object": "any"}
    if name[0] == "[":
        return {"type": "array", "items": azure_type(name[1:-1])}
    if name[0] == "{":
        return {"type": "object", "additionalProperties": azure_type(name[1:-1])}
    return {"type": plain[name]} if name in plain else {"$ref": name}


def azure_model(definition, enums):
    fields, schema = assigned(definition), {"type": "object", "properties": {}}
    hints = {one.arg: ast.unparse(one.annotation) for one in ast.walk(definition)
             if isinstance(one, ast.arg) and one.annotation}
    for attribute, wire in fields.get("_attribute_map", {}).items():
        *outer, name = re.split(r"(?<!\\)\.", wire["key"])
        holder, kind = schema, azure_type(wire["type"])
        for step in outer:
            holder = holder["properties"].setdefault(step, {"type": "object", "properties": {}})
        enum = re.search(r"Union\[str, '(?:_models\.)?(\w+)'", hints.get(attribute, ""))
        holder["properties"][name] = (
            {**kind, "enum": enums[enum[1]]} if enum and wire["type"] == "str" else kind)
        if fields.get("_validation", {}).get(attribute, {}).get("required"):
            holder.setdefault("needs", []).append(name)
    return schema


def azure_models(folder):
    def classes(pattern):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of the escapes in its comments
            tree = ast.parse(next(folder.glob(pattern)).read_text())
        return [one for one in tree.body if isinstance(one, ast.ClassDef)]
    enums = {one.name: list(assigned(one).values()) for one in classes("*_enums.py")}
    return {one.name: azure_model(one, enums) for one in classes("_models_py3.py")}


class Azure:
    CLIENTS = {"2022-08-01": "compute/v2022_08_01", "2018-10-01": "network/v2018_10_01",
               "2021-04-01": "resource/resources/v2021_04_01"}
    SET = ".*/Microsoft.Compute/virtualMachineScaleSets/[^/]+"
    # The models of each call's body and reply.
    CALLS = [
        ("GET .*/virtualMachineScaleSets", None, "VirtualMachineScaleSetListResult"),
        (f"GET {SET}", None, "VirtualMachineScaleSet"),
        (f"PUT {SET}", "VirtualMachineScaleSet", "VirtualMachineScaleSet"),
        (f"PATCH {SET}", "VirtualMachineScaleSetUpdate", "VirtualMachineScaleSet"),
        (f"DELETE {SET}", None, None),
        (f"POST {SET}/delete", "VirtualMachineScaleSetVMInstanceRequiredIDs", None),
        (f"GET {SET}/virtualMachines", None, "VirtualMachineScaleSetVMListResult"),
        (f"GET {SET}/networkInterfaces", None, "NetworkInterfaceListResult"),
        (f"GET {SET}/publicipaddresses", None, "PublicIPAddressListResult"),
        (f"PATCH {SET}/providers/Microsoft.Resources/tags/default", "TagsPatchResource",
         "TagsResource"),
        ("POST .*/Microsoft.Resources/deployments/[^/]+/validate", "Deployment", None),
        ("GET /operations/.*", None, None),
    ]

    def __init__(self):
        root = debian.unpack("python3-azure",
                             *(f"*/mgmt/{client}/models/*" for client in self.CLIENTS.values()))
        self.schemas = {version: azure_models(next(root.rglob(f"{client}/models")))
                        for version, client in self.CLIENTS.items()}

    def faults(self, request, status, reply):
        (sent, received), = (models for call, *models in self.CALLS
                             if re.fullmatch(call, f"{request.method} {request.path}"))
        schemas = self.schemas[request.query["api-version"]]
        if sent:
            yield from faults(schemas, {"$ref": sent}, request.json, sent)
        if received and status < 300:
            yield from faults(schemas, {"$ref": received}, reply, received)
        if sent == "Deployment":
            model, = request.json["properties"]["template"]["resources"]
            yield from faults(self.schemas[model.pop("apiVersion")],
                              {"$ref": "VirtualMachineScaleSet"}, model, "the template")
