"""The shape of a policy. docs/policy.md is its manual."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, model_validator

from approvals.policy import conditions
from approvals.policy.conditions import Condition
from counterfoil.hosting import MAX_SECONDS, NAME_PATTERN
from ledger.format import facts as f

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_IN_WORDS = " \u3000\u200c\u200d"
"""Spaces and joiners that ordinary writing needs, as in Japanese, Persian and Hindi."""


def _duration(value: object) -> float:
    written = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([smhd])\s*", str(value), re.ASCII)
    seconds = float(written[1]) * _UNITS[written[2]] if written else conditions.number(value)
    if seconds is None or not 0 < seconds <= MAX_SECONDS:
        raise ValueError(f'{_shown(value)} is not a duration such as "90s", "30m", "4h" or "7d"')
    return float(seconds)


def _amount(value: object) -> Decimal:
    if (amount := conditions.number(value)) is None or amount < 0:
        raise ValueError(f"{_shown(value)} is not a number of zero or more, without quotes")
    return amount


def _rule_name(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError(f"{_shown(value)} is not a name. Put it in quotes")
    if NAME_PATTERN.fullmatch(value):
        return value
    if not any(character.isalnum() for character in value) or len(value) > 100:
        raise ValueError("a rule's name needs a letter or a digit, and at most 100 characters")
    if value != value.strip(" \u3000"):
        raise ValueError(f"the name {value!r} begins or ends with a space. Remove that")
    for character in value:
        if character not in _IN_WORDS and unicodedata.category(character)[0] in "CZ":
            raise ValueError(f"the name {value!r} has a character that cannot be seen")
    return value


def _shown(value: object) -> str:
    return repr(value) if isinstance(value, str) else str(value)


def _matching(pattern: str, what: str) -> PlainValidator:
    def check(value: object) -> str:
        if not (isinstance(value, str) and re.fullmatch(pattern, value)):
            raise ValueError(f"{_shown(value)} is not {what}")
        return value

    return PlainValidator(check)


_one_or_many = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
_SPELLING = "of up to 100 letters, digits, dots, dashes or underscores"

Duration = Annotated[float, PlainValidator(_duration)]
Count = Annotated[int, Field(strict=True, ge=1, le=1_000_000)]
Switch = Annotated[bool, Field(strict=True)]
Name = Annotated[str, _matching(NAME_PATTERN.pattern, f"a name {_SPELLING}")]
Pattern = Annotated[str, _matching(r"[\w*][\w.*-]{0,99}", f"a name {_SPELLING}, or * for any")]
Path = Annotated[str, _matching(conditions.PATH, 'an argument, such as "amount" or "order.id"')]
Names = Annotated[tuple[Name, ...], _one_or_many]
Patterns = Annotated[tuple[Pattern, ...], _one_or_many]


def any_matches(patterns: Sequence[str], name: str) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


class TomlTable(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class StageSpec(TomlTable):
    quorum: Count = 1
    groups: Names = ()
    escalate_after: Duration | None = None
    escalate_to: Names = ()

    @model_validator(mode="after")
    def _check_stage(self) -> Self:
        if "groups" in self.model_fields_set and not self.groups:
            raise ValueError("groups is empty. Name a group, or leave it out to ask any approver")
        if bool(self.escalate_after) != bool(self.escalate_to):
            raise ValueError("escalation needs both escalate_after and escalate_to")
        if self.escalate_to and not self.groups:
            raise ValueError("escalate_to widens groups, so name the groups that are asked first")
        return self


class Cap(TomlTable):
    """A limit, within a window, on the sum of an argument or else on the number of calls."""

    sum: Path | None = None
    over: Annotated[Decimal, PlainValidator(_amount)]
    window: Duration
    per: Path | None = None


class Trip(TomlTable):
    in_doubt: Count
    window: Duration


_ONLY_FOR_ASK = {"expires", "editor_counts", "signed", "stages", *StageSpec.model_fields}


class Rule(StageSpec):
    name: Annotated[str, PlainValidator(_rule_name)]
    agent: Annotated[Patterns, Field(min_length=1)] = ("*",)
    tool: Annotated[Patterns, Field(min_length=1)] = ("*",)
    when: Annotated[
        tuple[Annotated[Condition, PlainValidator(Condition.parse)], ...], _one_or_many
    ] = ()
    cap: Cap | None = None
    trip: Trip | None = None
    then: Literal["allow", "ask", "deny", "stop"]
    stages: Annotated[tuple[StageSpec, ...], Field(min_length=1, max_length=20)] = ()
    expires: Duration | None = None
    editor_counts: Switch = False
    signed: Switch = False
    observe: Switch = False

    @model_validator(mode="after")
    def _check_rule(self) -> Self:
        given = self.model_fields_set
        if self.then != "ask" and (misplaced := given & _ONLY_FOR_ASK):
            raise ValueError(f'{min(misplaced)} means something only with then = "ask"')
        if self.stages and (misplaced := given & StageSpec.model_fields.keys()):
            raise ValueError(f"with stages, {min(misplaced)} belongs inside each stage")
        if self.cap and self.then == "allow":
            raise ValueError('a cap needs then = "ask" or "deny", for the calls that go over it')
        if bool(self.trip) != (self.then == "stop"):
            raise ValueError('trip and then = "stop" go together')
        if self.trip and (misplaced := given & {"agent", "when", "cap"}):
            raise ValueError(f"a trip stops a tool for every call, so it takes no {min(misplaced)}")
        return self

    def covers(self, agent: str, tool: str) -> bool:
        return any_matches(self.agent, agent) and any_matches(self.tool, tool)

    def holds(self, arguments: object) -> bool | None:
        """False if any condition is false. Otherwise None if any cannot be evaluated."""
        answers = {condition.holds(arguments) for condition in self.when}
        return False if False in answers else None if None in answers else True

    @cached_property
    def gate(self) -> f.Gate:
        fields: Any = StageSpec.model_fields.keys()
        stages = (f.Stage(**stage.model_dump(include=fields)) for stage in self.stages or [self])
        return f.Gate(
            stages=tuple(stages),
            expires=self.expires,
            editor_counts=self.editor_counts,
            signed=self.signed,
        )


class AgentLimit(TomlTable):
    tools: Patterns
    observe: Switch = False


class Policy(TomlTable):
    default: f.Effect = "allow"
    agent: dict[Name, AgentLimit] = {}
    rule: Annotated[tuple[Rule, ...], Field(max_length=1000)] = ()

    @cached_property
    def observing(self) -> list[tuple[str, Rule | AgentLimit]]:
        """What only observes: each such rule by its name, and each list of tools by its agent."""
        named: list[tuple[str, Rule | AgentLimit]] = [*self.agent.items()]
        named += [(rule.name, rule) for rule in self.rule]
        return [(name, terms) for name, terms in named if terms.observe]

    def groups(self) -> set[str]:
        stages = (stage for rule in self.rule for stage in rule.gate.stages)
        return {group for stage in stages for group in stage.groups + stage.escalate_to}
