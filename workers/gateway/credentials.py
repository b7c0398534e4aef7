"""Tells an upstream's credentials from its other settings, and blanks them in what it says.

Blanking every setting would corrupt results that mention a folder or a word such as "production".
So a value counts if its name or its look says that it is a credential.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any
from urllib.parse import unquote

from counterfoil.hosting import SecretMatcher

_SECRET_NAME = re.compile(
    r"(?:key|token|secrets?|pass(?:word|wd|phrase)?|pwd|credentials?|auth(?:orization)?|cookie"
    r"|(?<![a-z])(?:pat|jwt|sig|signature|bearer))(?![a-z])",
    re.IGNORECASE,
)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=-]{20,}", re.ASCII)
_LOCATION = re.compile(r"\.{0,2}/|\w[\w+.-]*://")
_PASSWORD_IN_URL = re.compile(r"://[^/:@\s]*:([^/\s]+)@")
_PARAMETER_IN_URL = re.compile(r"""[?&]([\w.-]+)=([^&#\s"']+)""")
_JWT = re.compile(r"eyJ[\w-]+\.[\w-]+\.[\w-]+", re.ASCII)
_SCHEME = re.compile(r"(?:bearer|basic|token|bot|api-?key|key) +", re.IGNORECASE)
_ASSIGNMENT = re.compile(
    rf"""([\w-]+)["']?(?:=|: ?)["']?((?:{_SCHEME.pattern})?[^\s&;,"']+)""", re.IGNORECASE
)


def find(
    words: Sequence[str],
    env: Mapping[str, str],
    headers: Mapping[str, str],
    variables: Mapping[str, str],
) -> frozenset[str]:
    """`words` are the command or the URL, and `variables` those that the file used."""
    flags = [(flag, value) for flag, value in pairwise(words) if re.fullmatch(r"-[\w-]+", flag)]
    named = [*env.items(), *headers.items(), *variables.items(), *flags]
    found: set[str] = set()
    for text in (*words, *env.values(), *headers.values()):
        found.update(_inside(text))
        named += _ASSIGNMENT.findall(text)
        for name, value in _PARAMETER_IN_URL.findall(text):
            named += [(name, value), (name, unquote(value))]
    for name, value in named:
        scheme = _SCHEME.match(value := value.strip())
        value = value[scheme.end() :] if scheme else value
        is_switch = value.startswith("-") or value.lower() in ("true", "false", "none")
        if _SECRET_NAME.search(name) and not (is_switch or _is_location(value)):
            found.add(value)
    # People keep a header's value in a variable because it is secret, whatever they call it.
    found.update(v for v in variables.values() if any(v in header for header in headers.values()))
    return frozenset(value for value in found if value)


def _is_location(value: str) -> bool:
    """Whether it is a path or a URL. A key in base64 may start with a slash too."""
    return bool(_LOCATION.match(value)) and not re.fullmatch(r"/[A-Za-z0-9+/]{20,}=*", value)


def _inside(text: str) -> Iterator[str]:
    """The passwords in any URLs, and whatever looks like a generated key."""
    for password in _PASSWORD_IN_URL.findall(text):
        yield from (password, unquote(password))
    yield from _JWT.findall(text)
    if "://" in text or not _LOCATION.match(text):
        for piece in re.split(r"""[\s/?&:@"']|=(?=[^=])""", text):
            # A package's name, such as "mcp-server-s3-buckets", has no long run like a key's.
            if _RANDOM.fullmatch(piece) and re.search(r"[A-Za-z0-9]{12}", piece):
                yield piece


class Scrubber:
    def __init__(self, secrets: Collection[str]) -> None:
        self._matcher = SecretMatcher(secrets) if secrets else None

    def message(self, text: str) -> str:
        """Blank the secrets in an error, which may quote only a part of one."""
        return self._matcher.blank(text) if self._matcher else text

    def value(self, value: Any) -> Any:
        """Blank the secrets in JSON. Text that has no whole secret is left as it is."""
        if self._matcher is None:
            return value
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if isinstance(value, str) and self._matcher.is_in(value):
            return self._matcher.blank(value)
        return value
