"""The suite's run is small and always the same. `make fuzz` sets a larger scale and a seed."""

import os

from hypothesis import HealthCheck, Phase, seed, settings

SCALE = int(os.environ.get("FUZZ_SCALE", "1"))
SEED = int(os.environ.get("FUZZ_SEED", "0"))


def examples(count):
    """For a test under `given`. A failure is shown as it was found, since shrinking is slow."""
    chosen = settings(
        max_examples=count * SCALE,
        database=None,
        deadline=None,
        phases=[Phase.explicit, Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    return lambda test: seed(SEED)(chosen(test))
