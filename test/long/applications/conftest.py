import pytest

pytest.register_assert_rewrite("deployment")

from cluster import PRELOADED  # noqa: E402
from deployment import HOST, Deployment  # noqa: E402


@pytest.fixture
def site(fleet, tmp_path):
    """A new server that preloads the library, and a folder for an application's files."""
    return Deployment(fleet.blank({**PRELOADED, "listen_addresses": HOST}).init().start(), tmp_path)
