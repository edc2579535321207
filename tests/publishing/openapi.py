"""GitHub's published description of its REST API, as the judge of requests and answers."""

import json
import os
import re
from functools import cache
from pathlib import Path

import pytest
from msgspec import inspect
from openapi_schema_validator import OAS30Validator

_PLAIN = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}
_READ_AS = {
    "string": inspect.StrType,
    "integer": inspect.IntType,
    "boolean": inspect.BoolType,
    "array": inspect.ListType,
    "object": (inspect.StructType, inspect.DictType),
}


@cache
def description():
    if not (path := os.environ.get("SODA_GITHUB_OPENAPI")):
        pytest.skip("set SODA_GITHUB_OPENAPI to api.github.com.json, of npm's @octokit/openapi")
    return json.loads(Path(path).read_bytes(), object_hook=_with_null_listed)


def _with_null_listed(node):
    """GitHub's nullable enums do not list null, as the validator would have them do."""
    if node.get("nullable") is True and "enum" in node:
        node["enum"].append(None)
    return node


def resolved(node):
    if "$ref" in node:
        _, _, section, name = node["$ref"].split("/")
        return resolved(description()["components"][section][name])
    return node


def validate(value, schema):
    OAS30Validator({**schema, "components": description()["components"]}).validate(value)


class Operation:
    """The one that a request calls, once that request has been found valid."""

    def __init__(self, method, path, query, body):
        matches = [
            (template, found.groupdict(), item[method.lower()])
            for template, item in description()["paths"].items()
            if method.lower() in item and template.count("/") == path.count("/")
            if template.split("/")[1] == path.split("/")[1]
            if (found := re.fullmatch(re.sub(r"{(\w+)}", r"(?P<\1>[^/]+)", template), path))
        ]
        assert matches, f"GitHub has no {method} {path}"
        _, self.arguments, self._spec = min(matches, key=lambda match: len(match[1]))
        self.id = self._spec["operationId"]
        assert not self._spec.get("deprecated"), self.id
        self._check_parameters({"path": self.arguments, "query": query})
        assert bool(body) == ("requestBody" in self._spec), self.id
        if body:
            schema = self._spec["requestBody"]["content"]["application/json"]["schema"]
            validate(body, schema)
            assert set(body) <= set(schema["properties"]), self.id

    def _check_parameters(self, given):
        known = {(one["in"], one["name"]): one for one in map(resolved, self._spec["parameters"])}
        for place, values in given.items():
            for name, text in values.items():
                schema = known[place, name]["schema"]
                validate(int(text) if schema.get("type") == "integer" else text, schema)
        for (place, name), parameter in known.items():
            assert name in given[place] or not parameter.get("required"), f"{self.id}: {name}"

    def schema(self, status):
        response = resolved(self._spec["responses"][str(status)])
        return response["content"]["application/json"]["schema"]

    def answer(self, status, facts):
        value = _filled(self.schema(status), facts)
        validate(value, self.schema(status))
        return value


def _filled(schema, facts=None):
    """The facts, with the least that the schema allows for all else: null wherever it may be."""
    schema = resolved(schema)
    if facts is None and schema.get("nullable"):
        return None
    if options := schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf"):
        return _filled(options[-1], facts)
    if isinstance(facts, list):
        return [_filled(schema["items"], item) for item in facts]
    if schema.get("type") == "object":
        facts, properties = facts or {}, schema.get("properties", {})
        names = {*schema.get("required", ()), *facts}
        return {name: _filled(properties[name], facts.get(name)) for name in names}
    return facts if facts is not None else schema.get("enum", [_PLAIN[schema["type"]]])[0]


def check_readable(shape, schema):
    """Every answer that the schema allows decodes as `shape`, and has each field that we read."""
    _check(inspect.type_info(shape), schema, "the answer")


def _check(ours, schema, where):
    schema = resolved(schema)
    if options := schema.get("oneOf") or schema.get("anyOf"):
        for option in options:
            _check(ours, option, where)
        return
    choices = ours.types if isinstance(ours, inspect.UnionType) else (ours,)
    assert not schema.get("nullable") or inspect.NoneType() in choices, f"{where} may be null"
    fitting = [one for one in choices if isinstance(one, _READ_AS[schema["type"]])]
    assert fitting, f"{where} is of type {schema['type']}"
    if isinstance(fitting[0], inspect.ListType):
        _check(fitting[0].item_type, schema["items"], f"{where}[]")
    for field in getattr(fitting[0], "fields", ()):
        name = f"{where}.{field.name}"
        assert field.name in schema["properties"], f"{name} does not exist"
        assert not field.required or field.name in schema.get("required", ()), f"{name} is optional"
        _check(field.type, schema["properties"][field.name], name)
