"""Tells mypy the type of each column that `columns_of` adds to a model.

django-stubs has already set Django up, so the columns are read from the real model.
"""

from django.apps import apps
from mypy.plugin import Plugin
from mypy.plugins.common import add_attribute_to_class
from mypy.types import AnyType, NoneType, TypeOfAny, UnionType

TYPES = {
    "TextField": "builtins.str",
    "BooleanField": "builtins.bool",
    "IntegerField": "builtins.int",
    "BigIntegerField": "builtins.int",
    "FloatField": "builtins.float",
    "DateTimeField": "datetime.datetime",
    "UUIDField": "uuid.UUID",
}


def declare_columns(context):
    for field in apps.get_model("ledger", context.cls.name)._meta.fields:
        if field.name == "id" or field.name in context.cls.info.names:
            continue
        if field.get_internal_type() == "JSONField":
            kind = AnyType(TypeOfAny.special_form)
        else:
            kind = context.api.named_type(TYPES[field.get_internal_type()])
            kind = UnionType([kind, NoneType()]) if field.null else kind
        add_attribute_to_class(context.api, context.cls, field.name, kind)


class ColumnsPlugin(Plugin):
    def get_class_decorator_hook(self, fullname):
        return declare_columns if fullname == "ledger.models.state.columns_of" else None


def plugin(version):
    return ColumnsPlugin
