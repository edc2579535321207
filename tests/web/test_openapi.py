"""The description of the API."""

import jsonschema
import pytest
from openapi_spec_validator import validate

from soda_state.commands.base import KINDS
from soda_state.web.app import create_app


@pytest.fixture
def description(http):
    return http.get("/openapi.json").json()


def test_it_is_valid_and_lists_every_route(description):
    validate(description)
    paths = description["paths"]
    described = {(method.upper(), path) for path in paths for method in paths[path]}
    served = {
        (method, route.path.replace("{kind}", "run.list"))
        for route in create_app(None, None, None).routes
        for method in getattr(route, "methods", set()) - {"HEAD"}
    }
    assert served - described == {("GET", "/")}  # The page is no part of the API.


def test_it_offers_every_kind_but_those_for_this_machine(description):
    for kind, request in KINDS.items():
        is_offered = f"/projects/{{project}}/{kind}" in description["paths"]
        assert is_offered != (request.internal or request.local_only), kind


def test_real_requests_and_answers_fit_it(http, client, description):
    def check(value, part):
        schema = part["content"]["application/json"]["schema"]
        whole = {**schema, "components": description["components"]}
        jsonschema.Draft202012Validator(whole).validate(value)

    for kind, args, status in [
        ("run.pause", {}, "default"),
        ("run.start", {"spec_content": "Build it", "config": {"a": 1}}, "200"),
        ("input.add", {"type": "pause"}, "200"),
        ("journal.list", {"limit": 5}, "200"),
        ("project.status", {}, "200"),
    ]:
        operation = description["paths"][f"/projects/{{project}}/{kind}"]["post"]
        check(args, operation["requestBody"])
        check(http.post(f"/projects/demo/{kind}", json=args).json(), operation["responses"][status])
    with pytest.raises(jsonschema.ValidationError):
        check({"surprise": 1}, operation["requestBody"])
