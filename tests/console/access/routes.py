"""Who may use each route. A new route, method or form needs a line here.

`{name}` in a path or a value stands for that object of the scene, in `test_routes.py`. Keywords are
the form, or the JSON body. Whoever is allowed gets `status`: by default 200, or 303 from a form.
Anyone else is refused, and where the path names what they may not see, told that it does not exist.
"""

from dataclasses import dataclass

# The insider and the outsider hold every role but service: on the scene's agent, and on another.
SEERS = {"viewer", "approver", "operator", "auditor", "admin", "insider"}
READERS = SEERS - {"viewer"}
APPROVERS = {"approver", "insider"}
OPERATORS = {"operator", "admin", "insider"}
ADMINS = {"admin"}
AUDITORS = {"auditor"}
ACCOUNTS = SEERS | {"outsider", "service", "no role"}
ANYONE = ACCOUNTS | {"nobody"}

SEEN_BY = dict.fromkeys(["task", "approval", "intent", "schedule", "question"], SEERS) | {
    "token": ADMINS,
    "remote": SEERS | {"service"},
}
"""For others, a path with one of these is a 404."""


@dataclass(frozen=True)
class Case:
    method: str
    path: str
    allowed: set[str]
    status: int
    exceptions: dict[str, int]
    data: dict[str, object]


def case(request, allowed, /, status=None, exceptions=None, **data):
    method, path = request.split()
    is_form = method == "POST" and not path.startswith("/api/")
    return Case(method, path, allowed, status or (303 if is_form else 200), exceptions or {}, data)


def api(request, allowed, /, *arguments, **data):
    return case(request.replace(" ", " /api/v1"), allowed, *arguments, **data)


WHY = {"reason": "Checked."}
VOTE = {"digest": "{digest}", **WHY}
VERDICT = {"attempt": 1, "verdict": "fail", **WHY}
KEYED = {"agent": "{agent}", "key": "another", "name": "go"}
NEW_GRANT = {"role": "auditor", "agent": "{agent}"}
OLD_GRANT = {"role": "viewer", "agent": "{agent}"}
HOOK = {"name": "another", "url": "{receiver}", "format": "standard"}

ENTRANCES = [
    case("GET /accounts/login/", ANYONE, 302, {"nobody": 200}),
    case("POST /accounts/login/", ANYONE, 302, {"nobody": 200}),
    case("GET /accounts/login/code/", ANYONE, 302),
    case("POST /accounts/login/code/", ANYONE, 302),
    case("GET /accounts/logout/", ACCOUNTS),
    case("POST /accounts/logout/", ANYONE, 302),
    case("GET /accounts/password/", ACCOUNTS, 409),  # None of them has a password.
    case("POST /accounts/password/", ACCOUNTS, 409, {"nobody": 302}),
    case("GET /accounts/oidc/login/", ANYONE, 404),  # No provider is set.
    case("GET /accounts/oidc/callback/", ANYONE, 404),
    case("GET /welcome/{account}/wrong/", ANYONE, 404),
    case("POST /welcome/{account}/wrong/", ANYONE, 404),
    case("GET /setup/wrong/", ANYONE, 409),
    case("POST /setup/wrong/", ANYONE, 409),
    # A session is no way in. tests/console/mcp/test_protocol.py tries the tokens.
    *(case(f"POST /mcp/{{agent}}{slash}", ANYONE, 401) for slash in ("", "/")),
    api("GET /schema", ANYONE),
    api("GET /nothing", ANYONE, 404),
]

WORK = [
    case("GET /", ACCOUNTS),
    *(case(f"GET /{name}/", SEERS | {"outsider"}) for name in ("tasks", "approvals", "intents")),
    case("GET /tasks/{task}/", SEERS),
    case("POST /tasks/{task}/", OPERATORS, action="kill"),
    case("POST /tasks/{task}/", OPERATORS, action="signal", signal="go"),
    case("POST /tasks/{task}/", OPERATORS | APPROVERS, 409, action="right"),
    *(case(f"{method} /fields/reading/", ACCOUNTS, 400) for method in ("GET", "POST")),
    case("GET /tasks/new/", OPERATORS | {"outsider"}),
    case("POST /tasks/new/?agent={agent}", OPERATORS, 400, {"outsider": 400}, title="No input"),
    case("GET /tasks/bulk/", OPERATORS | {"outsider"}, action="kill", task="{task}"),
    case("POST /tasks/bulk/", OPERATORS | {"outsider"}, 200, action="kill", task="{task}", **WHY),
    *(case(f"GET /tasks/{{task}}/events/1/{name}/", SEERS) for name in ("details", "state")),
    case("GET /tasks/{task}/events/1/conversation/", SEERS, 400),
    case("GET /tasks/{task}/fork/", OPERATORS),
    *(case(f"{method} /tasks/{{task}}/events/2/fork/", OPERATORS) for method in ("GET", "POST")),
    *(case(f"{method} /tasks/{{task}}/retry/", OPERATORS, 409) for method in ("GET", "POST")),
    case("GET /tasks/{task}/parts/{part}/", READERS),
    case("GET /tasks/{task}/parts/{part}.txt", READERS),
    case("GET /approvals/{approval}/", SEERS),
    case("POST /approvals/{approval}/", APPROVERS, action="approve", **VOTE),
    case("GET /approvals/{approval}/edit/", APPROVERS),
    case("POST /approvals/{approval}/edit/", APPROVERS, **VOTE, **{"argument 1": "another"}),
    case("GET /intents/{intent}/", SEERS),
    case("POST /intents/{intent}/", OPERATORS, **VERDICT),
    case("POST /intents/{intent}/", OPERATORS, 409, action="acknowledge", **WHY),
    *(api(f"GET /{name}", ACCOUNTS) for name in ("agents", "tasks", "approvals", "intents")),
    api("POST /tasks", OPERATORS | {"service"}, 201, agent="{agent}", input={"order": "another"}),
    api("GET /tasks/{task}", SEERS),
    api("GET /tasks/{task}/events", SEERS),
    api("POST /tasks/{task}/kill", OPERATORS),
    api("POST /tasks/{task}/pause", OPERATORS),
    api("POST /tasks/{task}/resume", OPERATORS, 409),
    api("POST /tasks/{task}/cancel", OPERATORS),
    api("PATCH /tasks/{task}", OPERATORS, stage="review"),
    api("GET /tasks/{task}/state?seq=1", SEERS),
    api("GET /tasks/{task}/model-call?seq=1", SEERS, 400),
    api("POST /tasks/{task}/budget", OPERATORS, calls=10**9),
    api("POST /tasks/{task}/judge", OPERATORS | APPROVERS, 409, right=True),
    api("POST /tasks/{task}/signals", OPERATORS, name="go"),
    api("POST /tasks/{task}/interrupt", OPERATORS, message="Be brief."),
    api("GET /tasks/{task}/fork?seq=2", OPERATORS),
    api("POST /tasks/{task}/fork", OPERATORS, 201, seq=2),
    *(api(f"{method} /tasks/{{task}}/retry", OPERATORS, 409) for method in ("GET", "POST")),
    api("POST /tasks/bulk", OPERATORS | {"outsider"}, action="resume", tasks=["{task}"], **WHY),
    api("POST /signals", OPERATORS | {"service"}, 201, **KEYED, input={"order": "another"}),
    api("GET /stages", ACCOUNTS),
    api("GET /approvals/{approval}", SEERS),
    api("POST /approvals/{approval}/approve", APPROVERS, **VOTE),
    api("POST /approvals/{approval}/reject", APPROVERS, **VOTE),
    api("POST /approvals/{approval}/edit", APPROVERS, **VOTE, changes={"order": "another"}),
    api("GET /intents/{intent}", SEERS),
    api("POST /intents/{intent}/resolve", OPERATORS, **VERDICT),
    api("POST /intents/{intent}/acknowledge", OPERATORS, 409, **WHY),
]

_ITEM = "/attention/doubt/{intent}"
_ANY_OPERATOR = OPERATORS | {"outsider"}
_ANSWERERS = APPROVERS | {"operator"}
PEOPLE = [
    case("POST /", ACCOUNTS, 409, kind="doubt", subject="{intent}", **WHY),
    case(f"GET {_ITEM}/", SEERS),
    case(f"POST {_ITEM}/", OPERATORS, action="claim"),
    case(f"POST {_ITEM}/", OPERATORS, action="note", note="Looking."),
    case("POST /approvals/{approval}/", APPROVERS, action="request_changes", **VOTE),
    case("GET /questions/", SEERS | {"outsider"}),
    case("GET /questions/{question}/", SEERS),
    case("POST /questions/{question}/", _ANSWERERS, answer="3"),
    case("POST /intents/{intent}/", OPERATORS, 409, action="check"),
    case("GET /agents/{agent}/tools/", ACCOUNTS, 302),
    case("POST /agents/{agent}/tools/", ADMINS, 404, action="read", tool="absent", version="1"),
    case("GET /intents/bulk/", ACCOUNTS, 302),
    case(
        "POST /intents/bulk/",
        _ANY_OPERATOR,
        200,
        action="fail",
        call="{intent} 1",
        confirm=1,
        **WHY,
    ),
    *(api(f"GET /{name}", ACCOUNTS) for name in ("attention", "attention/counts", "questions")),
    api(f"GET {_ITEM}", SEERS),
    api(f"POST {_ITEM}/claim", OPERATORS),
    api(f"POST {_ITEM}/release", OPERATORS, 409),
    api(f"POST {_ITEM}/notes", OPERATORS, note="Looking."),
    api(f"POST {_ITEM}/close", OPERATORS, 409, **WHY),
    api("POST /attention/close", ACCOUNTS, kind="doubt", subjects=["{intent}"], **WHY),
    api("POST /approvals/{approval}/request-changes", APPROVERS, **VOTE),
    api("GET /questions/{question}", SEERS),
    api("POST /questions/{question}/answer", _ANSWERERS, value=3),
    api("GET /intents/{intent}/similar", SEERS),
    api("POST /intents/{intent}/check", OPERATORS, 409),
    api("POST /intents/bulk", _ANY_OPERATOR, action="check", intents=[{"id": "{intent}"}]),
]

# A stop that is not theirs to see is answered like one that is not in force.
_UNSEEN_STOP = {"outsider": 409, "service": 404, "no role": 404}
POLICY = [
    *(case(f"GET /policy/{version}", ADMINS | AUDITORS) for version in ("", "0/", "0.toml")),
    case("GET /policy/edit/", ADMINS),
    case("POST /policy/edit/", ADMINS, 200, action="try", policy="# A draft"),
    case("GET /stops/", SEERS | {"outsider"}),
    case("POST /stops/", OPERATORS, action="engage", agent="{agent}", **WHY),
    case("POST /stops/", OPERATORS - {"insider"}, action="engage", **WHY),
    api("GET /policy", ADMINS | AUDITORS),
    *(api(f"GET /policy/{name}", ADMINS | AUDITORS) for name in ("versions", "observations")),
    *(api(f"POST /policy{verb}", ADMINS, source="# A draft") for verb in ("", "/check", "/try")),
    api("GET /stops", ACCOUNTS),
    api("POST /stops", OPERATORS, agent="{agent}", **WHY),
    api("POST /stops/{stop}/lift", OPERATORS, 200, _UNSEEN_STOP),
]

NOTIFICATIONS = [
    case("GET /notifications/", ADMINS),
    case("POST /notifications/", ADMINS, retry="{delivery}"),
    case("GET /notifications/webhooks/new/", ADMINS),
    case("POST /notifications/webhooks/new/", ADMINS, 200, **HOOK),
    case("GET /notifications/webhooks/{webhook}/", ADMINS),
    case("POST /notifications/webhooks/{webhook}/", ADMINS, action="remove"),
    api("GET /webhooks", ADMINS),
    api("POST /webhooks", ADMINS, 201, **HOOK),
    *(api(f"{method} /webhooks/{{webhook}}", ADMINS) for method in ("GET", "PATCH", "DELETE")),
    api("POST /webhooks/{webhook}/rekey", ADMINS),
    api("POST /webhooks/{webhook}/test", ADMINS),
    api("GET /mail/settings", ADMINS),
    api("PATCH /mail/settings", ADMINS, summaries=False),
    api("POST /mail/test", ADMINS, 409),  # The admin has no address.
    api("GET /deliveries", ADMINS),
    api("GET /deliveries/{delivery}", ADMINS),
    api("POST /deliveries/{delivery}/retry", ADMINS),
]

ACCESS = [
    case("GET /security/", ACCOUNTS),
    case("POST /security/", ACCOUNTS, action="add_token", days="7"),
    case("GET /security/totp/", ACCOUNTS),
    case("POST /security/totp/", ACCOUNTS, 400, code="wrong"),
    case("GET /security/passkeys/", ACCOUNTS),
    case("POST /security/passkeys/", ACCOUNTS, 400, action="add"),
    case("GET /accounts/", ADMINS),
    case("POST /accounts/", ADMINS, action="add", name="another"),
    case("GET /accounts/{account}/", ADMINS),
    case("POST /accounts/{account}/", ADMINS, action="grant", **NEW_GRANT),
    case("GET /groups/", ADMINS),
    case("POST /groups/", ADMINS, action="add", name="another"),
    case("GET /groups/{group}/", ADMINS),
    case("POST /groups/{group}/", ADMINS, action="delete"),
    case("GET /tokens/", ADMINS),
    case("POST /tokens/", ADMINS, action="revoke_token", token="{token}"),
    case("GET /roles/", ADMINS | AUDITORS),
    api("GET /me", ACCOUNTS),
    api("GET /roles", ADMINS | AUDITORS),
    api("GET /accounts", ADMINS),
    api("POST /accounts", ADMINS, 201, name="another"),
    api("GET /accounts/{account}", ADMINS),
    api("PATCH /accounts/{account}", ADMINS, email="another@example.com"),
    api("POST /accounts/{account}/grant", ADMINS, **NEW_GRANT),
    api("POST /accounts/{account}/revoke", ADMINS, **OLD_GRANT),
    api("POST /accounts/{account}/deactivate", ADMINS),
    api("POST /accounts/{account}/reactivate", ADMINS, 409),
    api("POST /accounts/{account}/password-link", ADMINS),
    api("POST /accounts/{account}/reset-totp", ADMINS, 409),
    api("POST /accounts/{account}/reset-passkeys", ADMINS, 409),
    api("GET /sign-in", ADMINS),
    api("PATCH /sign-in", ADMINS, totp_required=True),
    api("GET /groups", ADMINS),
    api("POST /groups", ADMINS, 201, name="another"),
    api("GET /groups/{group}", ADMINS),
    api("DELETE /groups/{group}", ADMINS),
    api("POST /groups/{group}/grant", ADMINS, **NEW_GRANT),
    api("POST /groups/{group}/revoke", ADMINS, **OLD_GRANT),
    api("PUT /groups/{group}/members/{account}", ADMINS),
    api("DELETE /groups/{group}/members/{account}", ADMINS, 409),
    api("GET /tokens", ACCOUNTS),
    api("POST /tokens", ADMINS, 201, account="{account}"),
    api("GET /tokens/{token}", ADMINS),
    api("POST /tokens/{token}/revoke", ADMINS),
]

_ANY_AUDITOR = AUDITORS | {"insider", "outsider"}
_NOT_THEIRS = {"insider": 404, "outsider": 404}
AUDIT = [
    *(
        case(f"GET /audit/{page}", ADMINS | _ANY_AUDITOR)
        for page in ("", "calls/", "unmatched/", "integrity/")
    ),
    *(api(f"GET /register{route}", ADMINS | _ANY_AUDITOR) for route in ("", "/calls")),
    case("POST /audit/integrity/", _ANY_AUDITOR, action="export"),
    case("POST /audit/integrity/", ADMINS | AUDITORS, action="check"),
    case("POST /audit/integrity/", ADMINS, 409, action="close", alarm="{export}", **WHY),
    case("GET /audit/exports/{export}/bundle.zip", AUDITORS, 409, _NOT_THEIRS),
    case("GET /audit/search/", ADMINS | _ANY_AUDITOR),
    case("GET /audit/retention/", ADMINS | AUDITORS),
    case("POST /audit/retention/", ADMINS, action="retain", agent="{agent}", days="30"),
    case("POST /audit/retention/", ADMINS, action="hold", kind="task", name="{task}", **WHY),
    case("POST /audit/retention/", ADMINS, 409, action="release", hold="{export}", **WHY),
    case("GET /audit/erase/", ADMINS),
    case("POST /audit/erase/", ADMINS, 200, kind="task", name="{task}"),
    case("POST /audit/erase/", ADMINS, 409, kind="task", name="{task}", **VOTE),
    api("GET /log/search", ADMINS | _ANY_AUDITOR),
    api("GET /log/system", ADMINS | AUDITORS),
    *(api(f"GET /{name}", ADMINS | AUDITORS) for name in ("retention", "holds", "erasures")),
    api("POST /retention", ADMINS, agent="{agent}", days=30),
    api("POST /holds", ADMINS, task="{task}", **WHY),
    api("POST /holds/{export}/release", ADMINS, 409, **WHY),
    api("POST /erasures/preview", ADMINS, task="{task}"),
    api("POST /erasures", ADMINS, 409, task="{task}", **VOTE),
    case("GET /audit/events/", ADMINS | AUDITORS),
    case("GET /audit/events/1/", ADMINS | AUDITORS),
    case("GET /tasks/{task}/events/1/", SEERS),
    api("GET /checkpoint", ACCOUNTS),
    api("GET /tasks/{task}/proof?seq=1", SEERS),
    api("GET /log/proof?seq=1", ADMINS | AUDITORS),
    api("GET /log/consistency?old=1", ACCOUNTS),
    api("GET /log/events", _ANY_AUDITOR),
    api("GET /alarms", ADMINS | AUDITORS),
    api("POST /alarms/{export}/close", ADMINS, 409, **WHY),
    api("GET /checks", ADMINS | AUDITORS),
    api("POST /checks", ADMINS | AUDITORS, 201),
    api("GET /checks/{export}", ADMINS | AUDITORS, 404),
    api("GET /exports", _ANY_AUDITOR),
    api("POST /exports", _ANY_AUDITOR, 201),
    api("POST /exports", AUDITORS | {"insider"}, 201, {"outsider": 400}, agents=["{agent}"]),
    api("GET /exports/{export}", AUDITORS, 200, _NOT_THEIRS),
    api("GET /exports/{export}/download", AUDITORS, 409, _NOT_THEIRS),
]

_NOT_THEIR_AGENT = dict.fromkeys(["outsider", "service", "no role"], 404)
TIMING = {"name": "another", "cron": "0 0 29 2 *"}
FLEET = [
    *(
        case(f"GET /{path}/", SEERS | {"outsider"})
        for path in ("agents", "schedules", "health", "health/retry_rate")
    ),
    case("GET /agents/{agent}/", SEERS, 200, _NOT_THEIR_AGENT),
    case("POST /agents/{agent}/", ADMINS, 409, _NOT_THEIR_AGENT),
    api("DELETE /agents/{agent}", ADMINS, 409),
    case("GET /tool-names/", ADMINS),
    case("POST /tool-names/", ADMINS, 400),
    case("GET /agents/{agent}/schedule/", OPERATORS),
    case("POST /agents/{agent}/schedule/", OPERATORS, 400, **TIMING),
    case("GET /schedules/{schedule}/", SEERS),
    case("POST /schedules/{schedule}/", OPERATORS, action="pause"),
    case("GET /reference/", ACCOUNTS),
    case("GET /reference/workers/", ACCOUNTS, 302),
    case("GET /metrics", ANYONE, 401),  # It takes a token, and no cookie.
    *(
        api(f"GET /{path}", ACCOUNTS)
        for path in ("workers", "backlogs", "schedules", "health", "health/completion_rate/tasks")
    ),
    api("GET /agents/{agent}", SEERS, 200, _NOT_THEIR_AGENT),
    api(
        "POST /schedules",
        OPERATORS,
        201,
        **TIMING,
        agent="{agent}",
        zone="UTC",
        input={"order": "1"},
    ),
    api("GET /schedules/{schedule}", SEERS),
    api("PATCH /schedules/{schedule}", OPERATORS, zone="Asia/Tokyo"),
    api("DELETE /schedules/{schedule}", OPERATORS),
    api("POST /schedules/{schedule}/pause", OPERATORS),
    api("POST /schedules/{schedule}/resume", OPERATORS, 409),
]

HOLDER = {"holder": "{holder}"}
CALL = {**HOLDER, "address": "0/0/1", "name": "look"}
RUNNER = {"runner": "{holder}"}
CHILD = {**HOLDER, "runner": {"id": "{holder}"}}
_SEE_BUT_NOT_RUN = dict.fromkeys(SEERS, 403)
REMOTE = [
    api("POST /remote/claim", {"service"}, **HOLDER, agent="{agent}", key="another"),
    *(
        api(f"POST /remote/{{remote}}/{name}", {"service"}, status, _SEE_BUT_NOT_RUN, **body)
        for name, status, body in [
            ("heartbeat", 200, HOLDER),
            ("release", 200, HOLDER),
            ("record", 200, CALL),
            ("intent", 200, CALL),
            ("outcome", 400, {**HOLDER, "intent": "{holder}", "attempt": 1, "result": 1}),
            ("wait", 200, {**HOLDER, "tickets": [None]}),
            ("abandon", 200, {**HOLDER, "address": "0/0/1"}),
            ("readback", 200, HOLDER),
            ("undo", 200, HOLDER),
            ("finish", 200, HOLDER),
        ]
    ),
    # A remote task is no runner's, so even its own service does not find it.
    *(
        api(f"POST /remote/{{remote}}/{name}", set(), None, dict.fromkeys(ACCOUNTS, 404), **body)
        for name, body in [
            ("continue", CHILD),
            ("block", {**CHILD, "address": "0/0/1", "why": "Unreadable."}),
        ]
    ),
    *(
        api(f"POST /remote/runner/{name}", {"service"}, status, **body)
        for name, status, body in [
            ("join", 200, RUNNER),
            ("publish", 400, {**RUNNER, "definitions": [{"document": "[]", "module": "app"}]}),
            ("beat", 200, RUNNER),
            ("poll", 200, {**RUNNER, "agents": {"{agent}": 1}}),
            ("take", 200, {**CHILD, "agents": []}),
            ("lost", 200, {**RUNNER, **HOLDER, "cause": "worker_died"}),
            ("leave", 200, RUNNER),
        ]
    ),
]

_MATCHERS = {"operator", "auditor", "admin"}
_CHOICES = {"tool": "refund", "reference": "id=result", "amount": "gross=amount"}
_OTHER_CALL = {"intent": "{holder}", "attempt": 1}
STATEMENTS = [
    case("GET /audit/statements/", _MATCHERS),
    case("POST /audit/statements/", _MATCHERS, 400),
    case("GET /audit/statements/{match}/", _MATCHERS),
    case("POST /audit/statements/{match}/", _MATCHERS, **WHY),
    case("GET /audit/differences/{difference}/", _MATCHERS),
    case("POST /audit/differences/{difference}/", _MATCHERS, action="explain", **WHY),
    case("POST /audit/differences/{difference}/", _MATCHERS, 400, **_OTHER_CALL),
    api("GET /matches", _MATCHERS),
    api("POST /matches", _MATCHERS, 400, file="", **_CHOICES),
    api("GET /matches/{match}", _MATCHERS),
    api("POST /matches/{match}/explain", _MATCHERS, kind="only_in_statement", **WHY),
    api("GET /differences", _MATCHERS),
    api("GET /differences/{difference}", _MATCHERS),
    api("POST /differences/{difference}/explain", _MATCHERS, **WHY),
    api("POST /differences/{difference}/settle", _MATCHERS, 400, **_OTHER_CALL),
]

CASES = [*REMOTE, *FLEET, *ENTRANCES, *WORK, *PEOPLE, *POLICY, *NOTIFICATIONS, *ACCESS, *AUDIT]
CASES += STATEMENTS
