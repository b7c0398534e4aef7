"""Finds the validators in a pydantic core schema, and keeps them off values that are typed already.

A validator may change a value, as from euros to cents, or depend on the clock or the disk. Run a
second time, it would give another value or refuse one that it had accepted.
"""

from collections.abc import Callable, Collection, Iterator
from typing import Any

Node = dict[str, Any]
"""One schema in pydantic's tree of them. Its "type" says which kind it is."""

_CLASSES = ("model", "dataclass")
_WRAPPING_VALIDATORS = ("function-after", "function-before", "function-wrap")
_WITHOUT_INNER_TYPE = ("function-plain", "default")
_NOT_SCHEMAS = ("metadata", "serialization", "default", "expected", "members", "config")
# pydantic builds its own types out of validators. Only these of them are not safe to repeat.
_PYDANTICS_UNREPEATABLE = ("EncodedBytes.", "EncodedStr.", "PathType.")


class Arguments:
    """The core schema of a function's arguments, which is that of a TypedDict."""

    def __init__(self, schema: Any) -> None:
        shared = schema["type"] == "definitions"
        self._root: Node = schema["schema"] if shared else schema
        self._definitions: dict[str, Node] = (
            {node["ref"]: node for node in schema["definitions"]} if shared else {}
        )
        self._validators: dict[tuple[frozenset[str], bool], Any] = {}
        self.unrepeatable = self._having(_is_unrepeatable, within_classes=False)
        """The arguments that validation could change or refuse even when they are typed."""
        self.secret = self._having(_makes_a_secret, within_classes=True)

    def validator(self, keep: Collection[str], *, trust_all: bool) -> Any:
        """Build a validator that leaves alone the arguments in `keep`, and instances of models.

        With `trust_all`, no validator runs on any value that has its type already.
        """
        key = frozenset(keep), trust_all
        if key not in self._validators:
            fields = {
                name: field | {"schema": {"type": "any"}} if name in keep else field
                for name, field in self._root["fields"].items()
            }
            self._validators[key] = self._build(
                self._root | {"fields": fields}, lambda node: self._trusting(node, trust_all)
            )
        return self._validators[key]

    def _having(self, test: Callable[[Node], bool], *, within_classes: bool) -> frozenset[str]:
        return frozenset(
            name
            for name, field in self._root["fields"].items()
            if any(map(test, self._reachable(field, set(), within_classes)))
        )

    def _reachable(self, part: Any, seen: set[str], within_classes: bool) -> Iterator[Node]:
        if _is_node(part):
            yield part
            if (ref := part.get("schema_ref")) and ref not in seen:
                seen.add(ref)
                yield from self._reachable(self._definitions[ref], seen, within_classes)
            if within_classes or part["type"] not in _CLASSES:
                inner = [value for key, value in part.items() if key not in _NOT_SCHEMAS]
                yield from self._reachable(inner, seen, within_classes)
        elif isinstance(part, dict | list | tuple):
            for value in part.values() if isinstance(part, dict) else part:
                yield from self._reachable(value, seen, within_classes)

    def _build(self, root: Node, change: Callable[[Node], Node]) -> Any:
        from pydantic_core import SchemaValidator, core_schema

        shared = [_rewrite(node, change) for node in self._definitions.values()]
        return SchemaValidator(core_schema.definitions_schema(_rewrite(root, change), shared))

    def _trusting(self, node: Node, trust_all: bool) -> Node:
        from pydantic_core import ValidationError, core_schema

        is_wanted = trust_all or _is_validator_of_a_class(node)
        if not (is_wanted and _is_unrepeatable(node)) or node["type"] in _WITHOUT_INNER_TYPE:
            return node
        inner: Any = {key: value for key, value in node.items() if key != "ref"}
        types_only = self._build(inner, _without_validators)

        def unless_typed(value: Any, validate: Callable[[Any], Any]) -> Any:
            try:
                typed = types_only.validate_python(value, strict=False)
            except ValidationError:
                return validate(value)
            return typed if typed is value or typed == value else validate(value)

        return dict(
            core_schema.no_info_wrap_validator_function(unless_typed, inner, ref=node.get("ref"))
        )


def is_repeatable(adapter: Any) -> bool:
    """Whether validation that left a value unchanged is certain to do so again."""
    whole = {"type": "typed-dict", "fields": {"value": {"schema": adapter.core_schema}}}
    definitions = adapter.core_schema.get("definitions", [])
    schema = {"type": "definitions", "schema": whole, "definitions": definitions}
    return not Arguments(schema).unrepeatable


def _rewrite(part: Any, change: Callable[[Node], Node]) -> Any:
    """A copy with each node changed, innermost first. The insides of classes are left alone."""
    if _is_node(part):
        if part["type"] not in _CLASSES:
            part = {k: v if k in _NOT_SCHEMAS else _rewrite(v, change) for k, v in part.items()}
        return change(part)
    if isinstance(part, dict):
        return {key: _rewrite(value, change) for key, value in part.items()}
    if type(part) in (list, tuple):
        return type(part)(_rewrite(value, change) for value in part)
    return part


def _without_validators(node: Node) -> Node:
    """A node that checks only the type."""
    ref = {"ref": node["ref"]} if "ref" in node else {}
    if node["type"] in _CLASSES:
        return {"type": "is-instance", "cls": node["cls"]} | ref
    if node["type"] in (*_WRAPPING_VALIDATORS, "json") and _is_unrepeatable(node):
        inner: Node = node.get("schema") or {"type": "any"}
        return inner | ref
    return {key: value for key, value in node.items() if key != "now_op"}


def _is_node(part: object) -> bool:
    return isinstance(part, dict) and isinstance(part.get("type"), str)


def _function(node: Node) -> tuple[str, str]:
    """The module and the name of the function that a node calls, if it calls one."""
    function = node.get("function")
    if isinstance(function, dict):
        function = function["function"]
    function = getattr(function, "func", function)  # It may be a partial.
    return getattr(function, "__module__", None) or "", getattr(function, "__qualname__", "")


def _is_unrepeatable(node: Node) -> bool:
    if node["type"].startswith("function-"):
        module, name = _function(node)
        return not module.startswith("pydantic.") or name.startswith(_PYDANTICS_UNREPEATABLE)
    if node.get("revalidate_instances", "never") != "never":
        return True
    return node["type"] == "json" or "now_op" in node or "default_factory" in node


def _is_validator_of_a_class(node: Node) -> bool:
    """Whether it is a class's outermost `model_validator`, which holds the class's ref."""
    inner = node
    while inner["type"] in _WRAPPING_VALIDATORS:
        inner = inner["schema"]
    return "ref" in node and inner["type"] in _CLASSES


def _makes_a_secret(node: Node) -> bool:
    from pydantic import SecretBytes, SecretStr

    cls = node.get("cls")
    if isinstance(cls, type) and issubclass(cls, SecretStr | SecretBytes):
        return True
    module, name = _function(node)
    return module == "pydantic.types" and name.startswith("Secret.")
