import pytest

from counterfoil.frameworks._replies import is_rewording


@pytest.mark.parametrize(
    ("was", "now"),
    [
        ("Deal with this tikcet: my parcel is lost", "Deal with this ticket: my parcel is lost"),
        ("my parcel is lost", "You answer customers. Be kind, never guess. Say: my parcel is lost"),
        ("Please look into order A17 for us", "Decide whether a refund is due. The id: A17"),
        ("我的包裹丢了", "请处理这位客户的问题。我的包裹丢了"),
    ],
)
def test_a_template_may_change_round_the_same_data(was, now):
    assert is_rewording(was, now) and is_rewording(now, was)


@pytest.mark.parametrize(
    ("was", "now"),
    [("Refund order A17.", "Write a poem about the sea."), ("Верните деньги", "Где мой заказ")],
)
def test_a_message_with_nothing_in_common_is_another_one(was, now):
    assert not is_rewording(was, now)
