"""The stock and the suppliers' prices. Any part has them, made up and always the same."""

import random


def in_stock(part: str) -> int:
    return random.Random(part).randrange(0, 50, 10)


def price(supplier: str, part: str) -> str:
    cents = random.Random(part).randrange(400, 2000)
    cents += random.Random(f"{supplier} {part}").randrange(-150, 150)
    return f"{cents // 100}.{cents % 100:02}"
