"""Turns what Schemathesis generates into requests that get past the first check, and sends them."""

import copy
import random
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.core.failures import FailureGroup
from schemathesis.specs.openapi import checks

from tests.system.fuzz.effort import SCALE, SEED, examples

CHECKS = [
    not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
AWKWARD = {
    "string": [
        *("\0", "a\ud800", "", " ", "\n", "²", "%_\\", "x" * 3000, "9" * 30, "NaN", "1e999999"),
        *("0001-01-01", "9999-12-31", "0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"),
    ],
    "integer": [0, -1, 2**31, 2**63, 10**40],
    "number": [0, -1, 1e-320, 1e308, 10**400],
    "boolean": [True, False],
    "null": [None],
}
ANY = [value for values in AWKWARD.values() for value in values] + [[], {}, {"$": "decimal"}]


class Trial:
    """One operation. `send` takes a case and parts of a request, and returns the response."""

    def __init__(self, operation, send, components):
        self.operation, self._send, self._components = operation, send, components
        self.statuses, self.faults = Counter(), {}
        self._dice = random.Random(f"{SEED} {operation.label}")

    def run(self, known, real):
        """`known` are requests that work, and `real` the values that exist, by field."""
        modes = st.one_of(self.operation.as_strategy(mode) for mode in GenerationMode)

        @examples(3)
        @given(modes)
        def generated(case):
            good = self._dice.choice(known)
            made = {"query": case.query or {}, "body": case.body}
            if self._dice.random() < 0.1:
                self.check(good | made | {"path_parameters": case.path_parameters or {}})
            self.check(good | {part: _with_real(value, real) for part, value in made.items()})
            for part, value in made.items():
                if isinstance(value, dict) and value:
                    name = self._dice.choice(sorted(value))
                    self.check(_changed(good, (part, name), value[name]))

        for good in known:
            self.check(good)
        generated()
        changes = [(good, *change) for good in known for change in self._awkward(good)]
        for good, place, value in self._dice.sample(changes, min(len(changes), 4 * SCALE**2)):
            self.check(_changed(good, place, value))

    def check(self, request):
        case, response = self._send(self.operation, request)
        self.statuses[response.status_code] += 1
        try:
            case.validate_response(response, checks=CHECKS)
        except FailureGroup as group:
            titles = "; ".join(f"{f.title} {f.message}"[:300] for f in group.exceptions)
            self.faults.setdefault(titles, ascii(request)[:600])

    def _awkward(self, good):
        """Each place in a request, with each value of its type that tends to be mishandled."""
        described = self.operation.definition.raw
        for parameter in described.get("parameters", ()):
            if part := {"query": "query", "path": "path_parameters"}.get(parameter["in"]):
                for place, value in self._values((part, parameter["name"]), parameter["schema"]):
                    if value not in ("", "a\ud800", None):  # A URL cannot hold those.
                        yield place, value
        for content in described.get("requestBody", {}).get("content", {}).values():
            yield from self._values(("body",), content["schema"])
        for name, member in good.get("body", {}).items():  # Its schema may take any value.
            for inner, own in member.items() if isinstance(member, dict) else ():
                values = ([value] if isinstance(own, list) else value for value in ANY)
                yield from ((("body", name, inner), value) for value in values)

    def _values(self, place, schema):
        if name := schema.get("$ref", "").rpartition("/")[2]:
            schema = self._components[name]
        if "anyOf" in schema:
            for option in schema["anyOf"]:
                yield from self._values(place, option)
        elif "properties" in schema:
            for name, field in schema["properties"].items():
                yield from self._values((*place, name), field)
        elif schema.get("type") == "array":
            for inner, value in self._values((), schema.get("items", {})):
                yield place, [_changed({}, inner, value) if inner else value]
        elif schema.get("type") == "object":
            yield from ((place, {"order": value}) for value in ANY)
            yield from ((place, {name: "1"}) for name in AWKWARD["string"])
        else:
            values = schema.get("enum") or AWKWARD.get(schema.get("type"), ANY)
            yield from ((place, value) for value in values)


def _changed(request, place, value):
    holder = changed = copy.deepcopy(request)
    for name in place[:-1]:
        if not isinstance(holder.get(name), dict):
            holder[name] = {}
        holder = holder[name]
    holder[place[-1]] = value
    return changed


def _with_real(value, real):
    if not isinstance(value, dict):
        return value
    return {name: real.get(name, own) if own else own for name, own in value.items()}
