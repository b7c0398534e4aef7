"""Reads the `mcpServers` file that MCP clients use, with our settings under `counterfoil`.

Keys that belong to other programs are passed over. No message quotes a value of the file that
could be a credential.
"""

import difflib
import os
import re
import shutil
import string
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import charset_normalizer
from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
)
from pydantic.alias_generators import to_camel

from approvals.policy.rules import Duration
from counterfoil import UnreadableValue, codec
from ledger.errors import StartupError
from workers.gateway import credentials

LONGEST_HOLD = 45.0
"""The longest that a request is kept open. The TypeScript client gives up after 60 seconds."""

_STRING = r'"(?:\\.|[^"\\\n])*"'
_COMMENT = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*[}}\]])")
_VARIABLE = re.compile(r"\$\{(?:env:)?([^{}:]+|input:[^{}]*)(?::-([^{}]*))?\}|\$([A-Z_][A-Z0-9_]*)")


def _fields_of(template: str) -> list[str]:
    """The arguments that a template such as "{order}:{item}" names."""
    named = (field for _, field, _, _ in string.Formatter().parse(template) if field is not None)
    return [re.split(r"[.\[]", field)[0] for field in named]


def _template(text: str) -> str:
    try:
        _fields_of(text)
    except ValueError:
        raise ValueError("has an unmatched brace. Write {{ or }} for a brace itself") from None
    return text


def _key(text: str) -> str:
    if not any(_fields_of(text)):
        raise ValueError('names no argument. Put one in braces, as in "{order}"')
    return text


def _as_text(value: object) -> object:
    """People write a port or a switch without quotes."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


Text = Annotated[str, BeforeValidator(_as_text)]
Phrase = Annotated[str, Field(pattern=r"\S")]
Template = Annotated[Phrase, AfterValidator(_template)]


class _Ours(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, alias_generator=to_camel)


class Readback(_Ours):
    tool: str
    arguments: dict[str, Any] = {}
    found: Template
    absent: Template | None = None


class ToolSettings(_Ours):
    read_only: StrictBool | None = None
    idempotent: StrictBool | None = None
    key: Annotated[Template, AfterValidator(_key)] | None = None
    key_lifetime: Duration | None = None
    readback: Readback | None = None
    refusals: Annotated[
        tuple[Phrase, ...], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)
    ] = ()
    timeout: Duration | None = None
    settle: Duration | None = None


class Settings(_Ours):
    timeout: Duration = 60
    hold: Annotated[float, Field(ge=0, le=LONGEST_HOLD)] = 4
    """Under the 5 seconds for which a bare httpx client waits."""
    expires: Duration = 86_400
    repeat_window: Duration = 600
    tools: dict[str, ToolSettings] = {}


class _Entry(BaseModel):
    """One server, under each spelling that a well-known client uses."""

    command: str | None = None
    args: list[Text] = []
    env: dict[str, Text] = {}
    cwd: str | None = None
    url: str | None = Field(None, validation_alias=AliasChoices("url", "serverUrl", "httpUrl"))
    headers: dict[str, Text] = {}
    type: str = Field("", validation_alias=AliasChoices("type", "transport", "transportType"))
    excluded: list[str] = Field([], validation_alias=AliasChoices("disabledTools", "excludeTools"))
    included: list[str] | None = Field(None, validation_alias="includeTools")
    counterfoil: Settings = Settings()


@dataclass(frozen=True, repr=False)
class Server:
    """It has no repr, since that would show its credentials."""

    name: str
    transport: Literal["stdio", "http"]
    settings: Settings
    command: list[str] = field(default_factory=list)
    env: Mapping[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str = ""
    headers: Mapping[str, str] = field(default_factory=dict)
    excluded: frozenset[str] = frozenset()
    included: frozenset[str] | None = None
    secrets: frozenset[str] = frozenset()

    def serves(self, tool: str) -> bool:
        return tool not in self.excluded and (self.included is None or tool in self.included)


class _Fault(Exception):
    pass


def read(file: str) -> list[Server]:
    path = Path(file).expanduser()
    try:
        return _servers(_parse(path.read_bytes()), path.resolve().parent)
    except OSError as error:
        raise StartupError(f"--mcp {file} cannot be read: {error.strerror}.") from None
    except _Fault as fault:
        raise StartupError(f"--mcp {file} cannot be used. {fault}") from None


def _parse(content: bytes) -> Any:
    match = charset_normalizer.from_bytes(content, cp_isolation=["utf_8", "utf_16"]).best()
    if match is None:
        raise _Fault("It is not Unicode text. Save it as UTF-8.")
    text = re.sub(r"\r\n?", "\n", str(match).lstrip("\ufeff"))
    # Editors allow comments and trailing commas here. Blanking them keeps the lines' numbers.
    for pattern in (_COMMENT, _TRAILING_COMMA):
        text = pattern.sub(lambda found: found[1] or re.sub(r"[^\n]", " ", found[0]), text)
    try:
        return codec.parse_json(text)
    except UnreadableValue as error:
        hint = ""
        if re.search("[\u201c\u201d]", text):
            hint = " Use straight quotes."
        elif "\xa0" in text:
            hint = " It has no-break spaces, as text from a web page may. Use plain ones."
        elif "escape" in str(error):
            hint = " Write each backslash twice."
        raise _Fault(f"{error}{hint}") from None


def _servers(document: Any, folder: Path) -> list[Server]:
    top = document if isinstance(document, dict) else {}
    entries = top.get("mcpServers", top.get("servers"))
    if not isinstance(entries, dict):
        raise _Fault('It needs the form {"mcpServers": {"NAME": {"command": …}}}.')
    if "counterfoil" in top:
        raise _Fault('Put "counterfoil" inside the server that it is for.')
    servers: dict[str, Server] = {}
    for given, entry in entries.items():
        if not isinstance(entry, dict):
            raise _Fault(f'Server {given!r} must be an object with "command" or "url".')
        if entry.get("disabled") in (True, "true") or entry.get("enabled") in (False, "false"):
            continue
        # A name goes into a URL, and a dot in it would make NAME.tool ambiguous.
        name = re.sub(r"[^\w-]+", "-", given).strip("-")
        if not 0 < len(name) <= 60:
            raise _Fault(f"Give server {given[:100]!r} a name of up to 60 letters or digits.")
        if name in servers:
            raise _Fault(f"Two servers would both be served as {name}. Rename one.")
        try:
            servers[name] = _server(name, _validated(entry), folder)
        except _Fault as fault:
            raise _Fault(f"Server {given!r}: {fault}") from None
    if not servers:
        raise _Fault("It has no server that is enabled.")
    return list(servers.values())


def _validated(entry: dict[str, Any]) -> _Entry:
    entry = {key: value for key, value in entry.items() if value is not None}
    for key, value in entry.items():
        # Passing over one of these would silently drop a guard or a credential.
        is_misspelt = key != "counterfoil" and _closest(key, ["counterfoil"])
        if is_misspelt or (key == "tools" and isinstance(value, dict)):
            raise _Fault(f'Counterfoil\'s settings go under "counterfoil", not under {key!r}.')
        if key == "envFile":
            raise _Fault('"envFile" is not read. Export its variables, and name them in "env".')
    try:
        return _Entry.model_validate(entry)
    except ValidationError as error:
        faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise _Fault(_explain(faults[0])) from None


def _closest(word: str, choices: list[str]) -> str | None:
    by_fold = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word.casefold(), by_fold, n=1, cutoff=0.75)
    return by_fold[close[0]] if close else None


def _explain(fault: Any) -> str:
    path = [str(part) for part in fault["loc"]]
    where = ".".join(path)
    if fault["type"] == "extra_forbidden":
        by_depth: dict[int, type[_Ours]] = {2: Settings, 4: ToolSettings}
        table = by_depth.get(len(path), Readback)
        keys = [to_camel(name) for name in table.model_fields]
        close = _closest(path[-1], keys)
        advice = f"Did you mean {close}?" if close else f"The keys there are: {', '.join(keys)}."
        return f"there is no setting {where}. {advice}"
    if fault["type"] == "missing":
        return f"{where} is missing."
    if fault["type"] == "value_error":
        return f"{where}: {fault['ctx']['error']}."
    if fault["type"] == "model_type":
        return f"{where} must be an object."
    return f"{where} {re.sub('^(Input|String) should', 'must', fault['msg'])}."


def _server(name: str, entry: _Entry, folder: Path) -> Server:
    if bool(entry.command) == bool(entry.url):
        raise _Fault('give it either "command" or "url".')
    used: dict[str, str] = {}

    def expand(text: str, *, bare: bool = False) -> str:
        return _VARIABLE.sub(lambda found: _value(found, folder, used, bare=bare), text)

    env = {key: expand(value, bare=True) for key, value in entry.env.items()}
    headers = {key: expand(value, bare=True).strip() for key, value in entry.headers.items()}
    url, command, cwd = expand(entry.url or "").strip(), [], None
    transport: Literal["stdio", "http"] = "stdio"
    if entry.command:
        command = [_with_home(expand(word)) for word in (entry.command.strip(), *entry.args)]
        cwd = _with_home(expand(entry.cwd)) if entry.cwd else None
        _check_command(command[0], cwd, env)
    else:
        _check_address(url, headers)
        # Its client reports no failure to send, so every fault would leave a call in doubt.
        if entry.type.lower() == "sse" or (not entry.type and urlsplit(url).path.endswith("/sse")):
            raise _Fault(
                "the HTTP+SSE transport, which MCP has deprecated, is not supported. Give the "
                'address of its Streamable HTTP, which often ends in /mcp, with "type": "http".'
            )
        transport = "http"
    return Server(
        name,
        transport,
        entry.counterfoil,
        command,
        env,
        cwd,
        url,
        headers,
        frozenset(entry.excluded),
        None if entry.included is None else frozenset(entry.included),
        credentials.find([*command, url], env, headers, used),
    )


def _value(found: re.Match[str], folder: Path, used: dict[str, str], *, bare: bool) -> str:
    """`used` collects the variables. A `bare` $NAME counts only if set: it may be a password."""
    name, default = found[1] or found[3], found[2]
    if found[3] and not (bare and name in os.environ):
        return found[0]
    if name.startswith("input:"):
        raise _Fault(f"nobody can be asked for {found[0]}. Use a variable, as in ${{API_KEY}}.")
    if name == "workspaceFolder":
        return str(folder.parent if folder.name in (".vscode", ".cursor") else folder)
    if name == "userHome":
        return str(Path.home())
    if value := os.environ.get(name):
        used[name] = value
        return value
    if default is None and name not in os.environ:
        raise _Fault(f"the variable {name} is not set. Set it, or write ${{{name}:-DEFAULT}}.")
    return default or ""


def _with_home(word: str) -> str:
    return f"{Path.home()}{word[1:]}" if word == "~" or word.startswith("~/") else word


def _check_command(program: str, cwd: str | None, env: Mapping[str, str]) -> None:
    if cwd and not Path(cwd).is_dir():
        raise _Fault(f"its cwd, {cwd}, is not a folder.")
    path = str(Path(cwd or ".", program).absolute()) if "/" in program else program
    if not shutil.which(path, path=env.get("PATH")):
        first, *rest = program.split() or [""]
        advice = 'Put its arguments in "args".' if rest else "Install it, or give its whole path."
        raise _Fault(f"there is no program {first}{' …' if rest else ''}. {advice}")


def _check_address(url: str, headers: Mapping[str, str]) -> None:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise _Fault("its url must be an address that starts with http:// or https://.")
    for key, value in headers.items():
        if not (re.fullmatch(r"[\w.-]+", key, re.ASCII) and re.fullmatch(r"[ -~]*", value)):
            raise _Fault(f"its header {key[:60]!r} has a character that HTTP does not allow.")
