from tests.support.runners import by_host

shop = by_host("shop")
