"""Numbers in the ordinary local notations, as Babel reads them.

The person's own notation is not known: a browser's language does not tell how a pasted amount was
written. So the text is read in each notation, and accepted only if all that can read it agree.
"""

import contextlib
import re
import unicodedata
from decimal import Decimal, localcontext

from babel import numbers

# One locale for each way of writing 1234.5: 1,234.5, 1.234,5, 1 234,5, 1 234.5 and 1'234.5. Then
# India's groups of two, and the Arabic separators.
_LOCALES = ("en", "de", "fr", "xh", "de_CH", "en_IN", "ar_EG")
_LONGEST = 120
# Babel ends by calling Decimal(), which would also take "NaN", "1_000" and "1e9".
_DIGITS = re.compile(r"[.,]?[0-9]+([., '\u066b\u066c][0-9]+)*")
# Typographic and full-width forms of the sign and the separators.
_SAME = str.maketrans("\u2212\u2013\uff0d\u2019\uff0e\uff0c", "---'.,")


def readings(typed: str) -> list[Decimal]:
    """Return each number that the text could mean, the largest first."""
    visible = (c for c in typed.translate(_SAME) if unicodedata.category(c) != "Cf")
    text = " ".join("".join(str(unicodedata.decimal(c, c)) for c in visible).split())
    digits = (text[1:] if text.startswith(("+", "-")) else text).lstrip()
    if len(digits) > _LONGEST or not _DIGITS.fullmatch(digits):
        return []
    found = set()
    for locale in _LOCALES:
        group = numbers.get_group_symbol(locale, numbering_system="default")
        # Babel knows one character for each locale's separator, and keyboards have several.
        local = digits.replace(" " if group.isspace() else group.translate(_SAME), group)
        with contextlib.suppress(numbers.NumberFormatError), localcontext(prec=2 * _LONGEST):
            found.add(numbers.parse_decimal(local, locale, True, numbering_system="default"))
    ordered = sorted(found, reverse=True)
    return [number.copy_negate() if number and text[0] == "-" else number for number in ordered]


def write(number: Decimal) -> str:
    """Write a number so that it has only one reading. 1.125 gains a zero for that."""
    text = f"{number:f}"
    return f"{text}0" if len(readings(text)) > 1 else text


def spaced(number: Decimal) -> str:
    """Write a number for people. A space between thousands is taken for a point by nobody."""
    return f"{number:,f}".replace(",", "\u202f")
