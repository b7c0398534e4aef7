"""The --mcp file, as people and their editors save it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from ledger.errors import StartupError
from workers.gateway import config, listing
from workers.gateway.credentials import Scrubber

KEY = "ghp_16C7e42F292c6912E7710c838347Ae178B4a"
SAVED_BY_AN_EDITOR = """{
  // The folder is shared.
  "servers": {
    "My Files (work)": {
      "type": "stdio",
      "command": "sh",
      "args": ["~/notes", "${workspaceFolder}", "http://localhost/*a*/", 8080, "$HOME",],
      "env": {"TOKEN": "${env:TEST_KEY}", "DEBUG": true, "MODE": "${TEST_UNSET:-production}"},
      "autoApprove": [], "timeout": 60000, "cwd": null, "disabledTools": ["delete"],
    },
    /* Not now. */
    "old": {"command": "gone", "disabled": true},
    "crm": {"serverUrl": "http://localhost/mcp", "headers": {"Authorization": "Bearer $TEST_KEY"}},
  },
}"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)

    def read(content):
        file = tmp_path / "mcp.json"
        if isinstance(content, dict):
            content = json.dumps({"mcpServers": {"shop": content}})
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return config.read(str(file))

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_reads_what_other_clients_accept(read, tmp_path, encoding):
    files, crm = read(SAVED_BY_AN_EDITOR.replace("\n", "\r\n").encode(encoding))
    assert (files.name, files.transport, crm.transport) == ("My-Files-work", "stdio", "http")
    arguments = [f"{Path.home()}/notes", str(tmp_path), "http://localhost/*a*/", "8080", "$HOME"]
    assert files.command == ["sh", *arguments]
    assert files.env == {"TOKEN": KEY, "DEBUG": "true", "MODE": "production"}
    assert crm.headers == {"Authorization": f"Bearer {KEY}"}
    assert files.serves("read") and not files.serves("delete")
    assert files.secrets == crm.secrets == {KEY} and KEY not in repr(files)


def with_tool(**settings):
    return {"command": "sh", "counterfoil": {"tools": {"pay": settings}}}


@pytest.mark.parametrize(
    ("content", "why"),
    [
        ("", "line 1, column 1"),
        ('{"mcpServers": {\n"a": {"command": "C:\\x"}}}', "line 2.*backslash twice"),
        ("{\u201cmcpServers\u201d: {}}", "straight quotes"),
        ('{"mcpServers": {"a": {}, "a": {}}}', "duplicate"),
        ('{"mcpServers": {"a b": {"command": "sh"}, "a.b": {}}}', "both be served as a-b"),
        ('{"shop": {"command": "sh"}}', "needs the form"),
        ('{"mcpServers": {"caf\xe9": {"command": "sh"}}}'.encode("cp1252"), "UTF-8"),
        ({}, 'either "command" or "url"'),
        ({"command": f"npx -y server {KEY}"}, 'no program npx …. Put its arguments in "args"'),
        ({"command": "sh", "args": KEY}, "args must be a valid list"),
        ({"command": "sh", "env": {"A": "${TEST_UNSET}"}}, "TEST_UNSET is not set"),
        ({"command": "sh", "env": {"A": "${input:key}"}}, "nobody can be asked"),
        ({"url": f"localhost/{KEY}"}, "starts with http"),
        ({"url": "http://localhost", "headers": {"A": f"{KEY}\nB: 1"}}, "HTTP does not allow"),
        ({"url": f"http://localhost/{KEY}", "type": "sse"}, "SSE transport.*is not supported"),
        ({"url": f"http://localhost/sse?key={KEY}"}, "SSE transport.*is not supported"),
        ({"command": "sh", "Counterfoil": {}}, 'go under "counterfoil"'),
        ({"command": "sh", "tools": {"pay": {}}}, 'go under "counterfoil"'),
        (with_tool(read_only=True), "Did you mean readOnly"),
        (with_tool(readOnly="no"), "readOnly must be a valid boolean"),
        (with_tool(key="order"), "names no argument"),
        (with_tool(refusals=[" "]), "refusals.0"),
        (with_tool(timeout="soon"), "not a duration"),
        (with_tool(readback={"tool": "find"}), "readback.found is missing"),
    ],
)
def test_a_fault_is_named_without_quoting_a_credential(read, content, why):
    with pytest.raises(StartupError, match=why) as raised:
        read(content)
    assert KEY not in str(raised.value)


def test_credentials_are_blanked_and_other_settings_are_not(read):
    env = {
        "DB": "postgresql://app:hunter%402@localhost/orders",
        "API_KEY": "short-one",
        "OPAQUE": "a1b2c3d4e5f6a7b8c9d0e1f2",
        "HEADERS": '{"Authorization": "Bearer from-json"}',
        "KEY_FILE": "/etc/shop/key.pem",
        "USE_AUTH": "true",
        "STAGE": "production",
    }
    args = ["--token", "after-a-flag", "--api-key=joined", "mcp-server-s3-buckets-tools"]
    [server] = read({"command": "sh", "args": args, "env": env})
    secret = "hunter@2 short-one a1b2c3d4e5f6a7b8c9d0e1f2 from-json after-a-flag joined"
    plain = "/etc/shop/key.pem true production orders mcp-server-s3-buckets-tools"
    blanked = Scrubber(server.secrets).value({"a": [secret], "b": plain})
    assert blanked == {"a": [" ".join(["[secret]"] * 6)], "b": plain}


@pytest.mark.parametrize(
    ("word", "secret"),
    [
        ("eyJhbGciOiJub25lIn0.eyJyb2xlIjoic2hvcCJ9.c2lnbmVk",) * 2,
        ("Authorization: Token open-sesame", "open-sesame"),
        ("authorization: bearer open-sesame", "open-sesame"),
        ("http://localhost/mcp?api_key=open%2Fsesame", "open/sesame"),
    ],
)
def test_a_credential_is_known_however_an_argument_spells_it(read, word, secret):
    [server] = read({"command": "sh", "args": [word]})
    said = Scrubber(server.secrets).message(f"Token or bearer {secret} has expired.")
    assert said == "Token or bearer [secret] has expired."


@pytest.mark.parametrize(
    ("settings", "settle"), [({}, 60), ({"timeout": "10m"}, 600), ({"settle": 5}, 5)]
)
def test_absent_is_by_default_not_believed_while_a_call_may_still_run(read, settings, settle):
    [server] = read(with_tool(**settings))
    tool = listing.define(server, {"name": "pay", "inputSchema": {"type": "object"}})
    assert tool["behaviour"]["settle"] == settle


def test_nothing_but_a_gateways_worker_imports_the_mcp_library():
    code = """
import sys
from console import startup
startup.load_django()
import console.cli.commands.launch, console.cli.commands.processes, console.urls
sys.exit("mcp" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
