"""Values, each with the exact text that it is stored as."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

from tests.sdk.codec.samples import (
    PARIS,
    Access,
    Currency,
    Customer,
    Line,
    Point,
)

HERE = "tests.sdk.codec.samples"
VECTORS = [
    (
        {"b": [None, True, 2**53, -0.0], "a": "é\0"},
        '{"b":[null,true,9007199254740992,-0.0],"a":"é\\u0000"}',
    ),
    (2**53 + 1, '{"$":"int","v":"9007199254740993"}'),
    (-(2**2000), '{"$":"int","v":"-0x1' + "0" * 500 + '"}'),
    (float("-inf"), '{"$":"float","v":"-inf"}'),
    (float("nan"), '{"$":"float","v":"nan"}'),
    ("\ud83d\ude00", '{"$":"str","v":"7aC97biA"}'),
    (b"\0\xff", '{"$":"bytes","v":"AP8="}'),
    (Decimal("250.00"), '{"$":"decimal","v":"250.00"}'),
    (Decimal("-sNaN7"), '{"$":"decimal","v":"-sNaN7"}'),
    (UUID(int=1), '{"$":"uuid","v":"00000000-0000-0000-0000-000000000001"}'),
    (date(2024, 2, 29), '{"$":"date","v":"2024-02-29"}'),
    (time(9, 30, tzinfo=UTC), '{"$":"time","v":"09:30:00+00:00"}'),
    (
        datetime(2024, 10, 27, 2, 30, tzinfo=PARIS, fold=1),
        '{"$":"datetime","zone":"Europe/Paris","fold":1,"v":"2024-10-27T02:30:00+01:00"}',
    ),
    (-timedelta(days=1, seconds=2.5), '{"$":"timedelta","v":"-P1DT2.500000S"}'),
    ((1,), '{"$":"tuple","v":[1]}'),
    ({2, 1}, '{"$":"set","v":[1,2]}'),
    (frozenset(), '{"$":"frozenset","v":[]}'),
    ({"$": 1, 2: 3}, '{"$":"dict","v":[["$",1],[2,3]]}'),
    (Currency.EUR, f'{{"$":"enum","class":"{HERE}:Currency","name":"EUR","v":"eur"}}'),
    (Access(3), f'{{"$":"enum","class":"{HERE}:Access","name":"READ|WRITE","v":3}}'),
    (Point(1, 2), f'{{"$":"namedtuple","class":"{HERE}:Point","v":{{"x":1,"y":2}}}}'),
    (Line(1), f'{{"$":"dataclass","class":"{HERE}:Line","v":{{"total":1}}}}'),
    (
        Customer(fullName="Ada", vip=True),
        f'{{"$":"model","class":"{HERE}:Customer","unset":["tier"],"extra":{{"vip":true}},'
        '"v":{"name":"Ada","tier":1}}',
    ),
]
