import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference():
    """Other people's labels, results and video, which this project does not carry."""
    if not os.environ.get("TADBENCH_REFERENCE_DATA"):
        pytest.skip("TADBENCH_REFERENCE_DATA is not set")
    return Path(os.environ["TADBENCH_REFERENCE_DATA"]).resolve()
