# shellcheck shell=bash
# What the scripts share: Debian's packages, and a private PostgreSQL that has the extension.
#
# Sourcing this file moves to the top of the checkout and makes the folder $scratch, which is
# removed on exit. So a script must not end in `exec`.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

scratch=$(mktemp -d --tmpdir pg_snowflake-XXXXXX)
trap 'rm -rf "$scratch"' EXIT

# When root runs a script, the servers run as "nobody", who must be able to read what it installs.
umask 022
chmod 755 "$scratch"

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# Install those of the named packages that are missing.
install_packages() {
    local package missing=() as_root=()
    for package; do
        dpkg-query --show --showformat '${db:Status-Status}\n' "$package" 2>/dev/null |
            grep -x installed >/dev/null || missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    echo "Installing ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" scripts/install-packages "${missing[@]}"
}

# The compiler, and Debian's PostgreSQL unless PG_CONFIG names another. Arguments are more packages.
install_build_packages() {
    [[ ${PG_CONFIG:-} ]] || set -- postgresql postgresql-server-dev-all "$@"
    install_packages g++ make "$@"
}

# The stores' client libraries and GoogleTest: with these, every C++ file compiles.
install_library_packages() {
    install_build_packages libpq-dev libcurl4-openssl-dev nlohmann-json3-dev libzookeeper-st-dev \
        libhiredis-dev libssl-dev libgtest-dev "$@"
}

# All that the tests on real servers need. Arguments are more packages.
install_test_packages() {
    install_library_packages python3-psycopg python3-psycopg2 python3-pytest python3-pytest-xdist \
        python3-numpy git openssl etcd-server etcd-client zookeeper redis-server \
        python3-django python3-sqlalchemy python3-alembic ruby-activerecord ruby-pg \
        php-cli php-pgsql pgbouncer patroni python3-etcd python3-yaml pgbackrest rsync \
        prometheus prometheus-sql-exporter "$@"
}

# shellcheck disable=SC2034 # for scripts/lint and .ci/run
LINTERS=(clang-format clang-tidy flake8 mypy shellcheck)

build() {
    make --silent --jobs "$(nproc)" "$@"
}

# Of the PostgreSQL that the scripts build for.
major_version() {
    "${PG_CONFIG:-pg_config}" --version | sed --regexp-extended 's/^[^0-9]*([0-9]+).*/\1/'
}

# Make the named folder a copy of the checkout's source. What was built there before stays. A file
# gets a new time only when its text changes, so make rebuilds what it must and no more.
copy_checkout() {
    rsync --recursive --perms --checksum --delete --exclude .git --exclude-from .gitignore ./ "$1"
}

# Build the extension, install it into a copy of PostgreSQL under $scratch, and export that copy's
# PG_CONFIG. Call it once.
#
# PostgreSQL finds its folders relative to its programs, so a copy that keeps their paths works.
stage_installation() {
    local original=${PG_CONFIG:-pg_config} prefix=$scratch/postgresql folder
    install_build_packages

    echo "Building pg_snowflake for $("$original" --version)"
    build PG_CONFIG="$original" all

    for folder in bindir pkglibdir sharedir includedir includedir-server; do
        folder=$("$original" "--$folder")
        mkdir -p "$prefix$folder"
        cp --recursive --dereference --no-target-directory "$folder" "$prefix$folder"
    done
    chmod -R a+rX "$prefix"
    build PG_CONFIG="$original" DESTDIR="$prefix" install

    PG_CONFIG=$prefix$("$original" --bindir)/pg_config
    export PG_CONFIG
}

# Run a command that starts servers, and pass a stop signal on to it.
#
# The shell would hold a signal back until a foreground command had ended. So the work is a job in a
# process group of its own, and $scratch is removed only when that has cleaned up.
run_as_job() {
    set -m
    (
        # A trap makes the shell wait for the command that is running.
        trap 'exit 143' TERM
        "$@"
    ) </dev/null &
    job=$!
    set +m

    trap 'stop_job 143' TERM
    trap 'stop_job 130' INT
    trap 'stop_job 129' HUP
    wait "$job"
}

stop_job() {
    trap '' TERM INT HUP
    kill -TERM -- "-$job" 2>/dev/null || true
    wait "$job" || true
    exit "$1"
}

# Debian's Python is the one that sees Debian's modules. The tests mostly wait, hence three at once.
run_pytest() {
    /usr/bin/python3 -m pytest --numprocesses 3 "$@"
}
