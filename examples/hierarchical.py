"""The hierarchical pattern: each level fans out to the next. Cancel and kill pass all the way."""

import counterfoil as cf

REGIONS = {"north": ["harbour", "hill"], "south": ["market"]}


@cf.step(retry=1)
def count_stock(store: str) -> int:
    return {"harbour": 12, "market": 30}[store]  # The hill store cannot be counted.


@cf.agent
def store_audit(store: str) -> int:
    return count_stock(store)


@cf.agent
def region_audit(stores: list[str]) -> dict:
    children = [cf.spawn(store_audit, store=store) for store in stores]
    counts = cf.join(children, return_errors=True)
    return {
        store: None if isinstance(count, cf.ChildFailed) else count
        for store, count in zip(stores, counts, strict=True)
    }


@cf.agent
def company_audit() -> dict:
    children = [cf.spawn(region_audit, stores=stores) for stores in REGIONS.values()]
    return dict(zip(REGIONS, cf.join(children), strict=True))
