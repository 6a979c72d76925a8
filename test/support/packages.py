"""A clone of the checkout, and the Debian package."""

from installation import ROOT, run


def clone_checkout(folder):
    """A clone of a repository that holds the checkout as it is now, committed or not."""
    origin = folder / "origin.git"
    git = ["git", "--git-dir", origin, "--work-tree", ROOT]
    run("git", "init", "--bare", origin)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-m", "-")
    run("git", "clone", origin.as_uri(), folder / "clone")
    return folder / "clone"


def build_deb(source, major):
    """A quick build, without tests or optimisation. Returns the package for that PostgreSQL."""
    run("dpkg-buildpackage", "--build=binary", "--no-sign", "--build-profiles=nocheck", cwd=source,
        DEB_BUILD_OPTIONS="nocheck noopt noautodbgsym parallel=2", COPT="-g0 -O0",
        PG_UPDATECONTROL="yes")
    [package] = source.parent.glob(f"postgresql-{major}-pg-snowflake_*.deb")
    return package
