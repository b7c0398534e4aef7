"""Gives each request body in the API's description a sample that the route can read.

Swagger UI would otherwise make one up, with every optional field and "string" for every text.
A sample here has the required fields, and those without which the request would do nothing.
"""

from typing import Any

_ID = "7f3a9b21-4c5d-4e6f-8a90-b1c2d3e4f5a6"
_BY_TYPE: dict[str, Any] = {"string": "text", "integer": 1, "number": 1, "boolean": True}
_BY_NAME: dict[str, Any] = {
    "address": "0/0/1",
    "agent": "support",
    "changes": {"amount": "120.00"},
    "cron": "0 9 * * MON-FRI",
    "days": 180,
    "digest": "0123456789abcdef" * 4,
    "email": "person@example.com",
    "key": "ticket-1008",
    "message": "The customer has called back.",
    "name": "refunds",
    "note": "The supplier has been asked.",
    "reason": "Checked with the customer.",
    "role": "approver",
    "seq": 2,
    "source": 'default = "ask"\n',
    "subjects": [_ID],
    "url": "https://hooks.example.com/counterfoil",
    "value": "Yes",
    "zone": "Europe/London",
}
_INPUT = {"ticket": "1008"}
_SUBJECT = {"subject": "person@example.com"}
_BY_COMPONENT: dict[str, dict[str, Any]] = {
    "AttemptOutcome": {"result": {"id": "re_7"}},
    "ErasureScope": _SUBJECT,
    "Finish": {"result": "Refunded."},
    "IntentProposal": {"name": "refund", "arguments": {"order": "1008"}},
    "ItemsClosing": {"kind": "failed"},
    "KeyedSignal": {"name": "reply", "value": "Yes", "input": _INPUT},
    "NewAccount": {"name": "finance-lead", "roles": ["approver"]},
    "NewErasure": _SUBJECT,
    "NewHold": _SUBJECT,
    "NewLimits": {"calls": 500},
    "NewSchedule": {"input": _INPUT},
    "NewSignal": {"name": "reply", "value": "Yes"},
    "NewStop": {"tool": "refund"},
    "NewTask": {"input": _INPUT, "key": "ticket-1008"},
    "PatchedCaseChanges": {"stage": "with finance"},
    "PatchedScheduleChanges": {"cron": _BY_NAME["cron"]},
    "PatchedWebhookChanges": {"enabled": False},
    "Reason": {"reason": _BY_NAME["reason"]},
    "Record": {"name": "find_order"},
    "RemoteClaim": {"agent": "support", "key": "ticket-1008", "input": _INPUT},
    "Resolution": {"result": {"id": "re_7"}},
    "ServedAgent": {"version": "0123456789abcdef"},
}


def add_samples(result: dict[str, Any], **_: object) -> dict[str, Any]:
    """A postprocessing hook of drf-spectacular."""
    components = result["components"]["schemas"]
    for operation in (each for path in result["paths"].values() for each in path.values()):
        for content in operation.get("requestBody", {}).get("content", {}).values():
            content["example"] = _sample(content["schema"], components)
    return result


def _sample(schema: dict[str, Any], components: dict[str, Any]) -> Any:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        sample = _sample(components[name], components)
        return sample | _BY_COMPONENT[name] if name in _BY_COMPONENT else sample
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return _sample(choices[0], components)
    if "enum" in schema or "const" in schema:
        return schema["enum"][0] if "enum" in schema else schema["const"]
    if schema.get("type") == "object":
        return {
            name: _BY_NAME.get(name) or _sample(schema["properties"][name], components)
            for name in schema.get("required", ())
        }
    if schema.get("type") == "array":
        return [_sample(schema["items"], components)]
    return _ID if schema.get("format") == "uuid" else _BY_TYPE.get(schema.get("type", "string"))
