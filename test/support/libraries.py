"""Other extensions: those that this PostgreSQL has, and the small ones of this folder."""

import subprocess
from pathlib import Path

import pytest

from cluster import PG_CONFIG


def has_extension(name):
    share = subprocess.check_output([PG_CONFIG, "--sharedir"], text=True).strip()
    return Path(share, "extension", f"{name}.control").exists()


def require_extension(name):
    """Skips the test unless this PostgreSQL has the extension."""
    if not has_extension(name):
        pytest.skip(f"this PostgreSQL does not have the extension {name}")


def build_library(name, folder):
    library = folder / f"{name}.so"
    include = subprocess.check_output([PG_CONFIG, "--includedir-server"], text=True).strip()
    subprocess.run(["cc", "-shared", "-fPIC", f"-I{include}", f"-I{include}/..", "-o", library,
                    Path(__file__).with_name(f"{name}.c")], check=True)
    return library
