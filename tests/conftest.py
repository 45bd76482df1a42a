import os
import shutil
import sys
from pathlib import Path

import pytest
from helpers import TINY
from hypothesis import settings

from tadbench import harness
from tadbench.datasets.synthetic.sample import generate

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")
if sys.platform == "linux":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
# Tests run side by side, and threads that spin while they wait would take the cores from one another.
os.environ["OMP_WAIT_POLICY"] = "PASSIVE"


def pytest_collection_modifyitems(items):
    """Start the long trainings first, so that none is left running alone at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("slow"))


@pytest.fixture(scope="session")
def reference():
    """Other people's labels, results and video, which this project does not carry."""
    if not os.environ.get("TADBENCH_REFERENCE_DATA"):
        pytest.skip("TADBENCH_REFERENCE_DATA is not set")
    return Path(os.environ["TADBENCH_REFERENCE_DATA"]).resolve()


@pytest.fixture(scope="session")
def small_sample(tmp_path_factory):
    """Two training and two test videos in THUMOS14's layout."""
    folder = tmp_path_factory.mktemp("sample")
    generate("thumos14", folder, scale=0.1)
    return folder


@pytest.fixture(scope="session")
def tiny_run(small_sample, tmp_path_factory):
    """A finished run, which tests must copy before they change it."""
    return harness.reproduce("thumos14", small_sample, recipe=TINY, out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def copy(tiny_run, tmp_path):
    """That run, to change."""
    return shutil.copytree(tiny_run.folder, tmp_path / "run")
