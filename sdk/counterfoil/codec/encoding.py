"""Values to stored bytes, with a check that they can be read back."""

from counterfoil._errors import UnreadableValue, UnstorableValue
from counterfoil.codec.decoding import decode
from counterfoil.codec.faults import RESTORE
from counterfoil.codec.writer import FieldWriter, Writer


def encode(value: object) -> bytes:
    """Compact UTF-8 JSON that `decode` can read. Raises UnstorableValue and nothing else."""
    return _encode(value, Writer())


def encode_fields_only(value: object) -> bytes:
    """The form that business keys are spelt from, which can never change.

    It leaves out attributes that are not fields, and knows none of the types in `library`.
    """
    return _encode(value, FieldWriter())


def _encode(value: object, writer: Writer) -> bytes:
    data = writer.to_bytes(value)
    if writer.must_read_back:
        try:
            decode(data)
        except UnreadableValue as error:
            # We have just written these bytes, so drop the advice to restore an older class.
            why = str(error).removesuffix(f" {RESTORE}")
            raise UnstorableValue(
                "Cannot store the value, because it could not be read back. "
                f"Convert that part to plain data. ({why})"
            ) from error
    return data
