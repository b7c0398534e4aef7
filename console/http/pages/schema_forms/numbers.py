"""Numbers in any ordinary local notation. One that has two readings is refused, never guessed."""

import re
import unicodedata
from decimal import Decimal

from console.http.pages.schema_forms.notation import BadInput, quoted, tidy

_ARABIC_POINT, _ARABIC_GROUP = "\u066b", "\u066c"
_LONGEST = 400
_SIGNED = re.compile(r"\((?P<owed>.+)\)|(?P<minus>-)? ?(?P<plain>[^-+]+)|(?P<after>[^-+]+)-")
_SCIENTIFIC = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?[eE][-+]?[0-9]{1,3}")
_TWO_READINGS = re.compile(r"([1-9][0-9]{0,2})[.,]([0-9]{3})")
# Digits are grouped in threes, or in twos before the last three as in India.
_NUMBER = re.compile(
    rf"""(?P<whole>[0-9]*
          | [1-9][0-9]{{0,2}} (?P<threes>[.,\ '{_ARABIC_GROUP}]) [0-9]{{3}} ((?P=threes)[0-9]{{3}})*
          | [1-9][0-9]? (?P<twos>,) ([0-9]{{2}},)+ [0-9]{{3}})
         ((?P<point>[.,{_ARABIC_POINT}]) (?P<fraction>[0-9]+))?""",
    re.VERBOSE,
)


def read(typed: str) -> Decimal:
    text = re.sub(r"(?<=[0-9])[.,]--?$", "", tidy(typed))  # A price such as 12.-
    if len(text) <= _LONGEST and _SCIENTIFIC.fullmatch(text):
        return Decimal(text.replace(",", "."))
    if any(unicodedata.category(c) == "Sc" or c in "%\u066a" for c in text):
        raise BadInput(f"{quoted(typed)} has a currency or a unit. Give the number alone.")
    signed = _SIGNED.fullmatch(re.sub(r"^\+(?!-)", "", text)) if len(text) <= _LONGEST else None
    if signed is None:
        raise _no_number(typed)
    digits = (signed["owed"] or signed["plain"] or signed["after"]).strip()
    sign = "" if signed["plain"] and not signed["minus"] else "-"
    if either := _TWO_READINGS.fullmatch(digits):
        whole, rest = sign + either[1], either[2]
        small = f"{whole}.{rest}".rstrip("0").rstrip(".")
        raise BadInput(
            f"{quoted(typed)} can be read in two ways, since some places group thousands with that "
            f"mark and others begin decimals with it. Write {whole}{rest} or "
            f"{small + '0' * (not rest.endswith('0'))}."
        )
    number = _NUMBER.fullmatch(digits)
    if not (digits and number) or (
        number["point"] and number["point"] in (number["threes"], number["twos"])
    ):
        raise _no_number(typed)
    whole = re.sub("[^0-9]", "", number["whole"]) or "0"
    return Decimal(f"{sign}{whole}.{number['fraction'] or ''}")


def read_whole(typed: str) -> int:
    number = read(typed)
    if number != number.to_integral_value():
        raise BadInput(f"{quoted(typed)} is not a whole number.")
    return int(number)


def _no_number(typed: str) -> BadInput:
    return BadInput(f"{quoted(typed)} is not a number. Write it like 1234.50 or 1 234,50.")
