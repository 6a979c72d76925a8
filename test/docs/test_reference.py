"""The reference lists what a server has, and the page of errors lists what the source raises."""

import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from cluster import PG_CONFIG, PRELOADED, Fleet
from installation import ROOT
from manual import check_examples, code_blocks, examples

REFERENCE = "docs/reference.md"
ERRORS = "docs/errors.md"


@pytest.fixture(scope="module")
def server():
    with Fleet() as fleet:
        yield fleet.server(PRELOADED)


@pytest.fixture(scope="module")
def catalog(server):
    """A database in which the extension is alone."""
    return server.create_database("catalog")


@pytest.mark.parametrize("page", [REFERENCE, ERRORS])
def test_the_examples_print_what_the_page_shows(server, page):
    check_examples(server, examples(page))


# Reading the pages and the source


def source(*patterns):
    return "".join(path.read_text() for pattern in patterns
                   for path in sorted((ROOT / "src").rglob(pattern)))


def read(page):
    return (ROOT / page).read_text()


def table_rows(text, first_header):
    """The cells of each row, in all tables whose first column has this header."""
    tables = re.findall(rf"^\| {first_header} \|.*\n.*\n((?:\|.*\n)+)", text, re.M)
    return [row.strip("| ").split(" | ") for table in tables for row in table.splitlines()]


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


def entries():
    """The reference's text under each third-level heading."""
    return dict(re.findall(r"^### ([^\n]+)\n(.*?)(?=^##|\Z)", read(REFERENCE), re.M | re.S))


def listed_signatures():
    blocks = "".join(code_blocks(REFERENCE, language=""))
    return re.sub(r"\n +", " ", blocks).splitlines()


def other_objects():
    return {name for row in table_rows(read(REFERENCE), "Object") for name in quoted(row[0])}


# Functions, views and other objects


def as_the_page_spells(declaration):
    declaration = declaration.replace("timestamp with time zone", "timestamptz")
    declaration = re.sub(r"::[\w\[\]]+", "", declaration).replace(" DEFAULT ", " = ")
    declaration = re.sub(r"(, )?OUT [^,)]+", "", declaration)
    return re.sub(r"TABLE\(.*", "SETOF record", declaration).replace("SETOF", "setof")


def test_every_function_is_listed_with_its_arguments_defaults_and_result(catalog):
    signatures = catalog.column("""
        SELECT format('%%s(%%s) → %%s', proname, pg_get_function_arguments(oid),
                      pg_get_function_result(oid))
        FROM pg_proc WHERE pronamespace = 'public'::regnamespace AND proname <> ALL (%s)
    """, [list(other_objects())])
    assert set(listed_signatures()) == set(map(as_the_page_spells, signatures))


def test_every_column_of_a_view_a_table_or_a_result_is_listed_in_order(catalog):
    columns = defaultdict(list)
    for owner, name, type_name in catalog.rows("""
        SELECT DISTINCT ON (owner, place, name) owner, name, type::regtype::text FROM (
            SELECT relname, attnum, attname, atttypid
            FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
            WHERE relnamespace::regnamespace::text IN ('public', 'snowflake_internal')
                AND relkind IN ('r', 'v')
            UNION ALL
            SELECT proname, place, name, type
            FROM pg_proc, unnest(proargnames, proallargtypes, proargmodes)
                WITH ORDINALITY arguments (name, type, mode, place)
            WHERE pronamespace = 'public'::regnamespace AND mode IN ('o', 't')
                AND proname <> ALL (%s)
        ) columns (owner, place, name, type) ORDER BY owner, place, name
    """, [list(other_objects())]):
        columns[owner].append([f"`{name}`", f"`{as_the_page_spells(type_name)}`"])

    listed = {heading: [row[:2] for row in rows] for heading, text in entries().items()
              if (rows := table_rows(text, "Column"))}
    assert listed == dict(columns)


def test_every_object_has_a_heading_or_a_row(catalog):
    objects = catalog.column("""
        SELECT coalesce(name, substring(identity FROM '(\\w+)\\('))
        FROM pg_depend JOIN pg_extension e ON e.oid = refobjid AND extname = 'pg_snowflake',
            pg_identify_object(classid, objid, 0)
        WHERE deptype = 'e' AND schema IS DISTINCT FROM 'snowflake_internal'
            AND type NOT IN ('cast', 'operator', 'operator class', 'operator family')
            AND identity NOT LIKE '%[]'
    """)
    headings = re.findall(r"\b(?:snowflake|segment)_\w+", " ".join(entries()))
    assert other_objects() | set(headings) == set(objects)


def test_every_wait_event_is_listed():
    listed = {quoted(row[0])[0] for row in table_rows(read(REFERENCE), "Event")}
    assert listed == set(re.findall(r'"(Snowflake[A-Z]\w+)"', source("*.cpp", "*.h")))


# Settings

UNITS = {"": 1, "ms": 1, "s": 1000, "min": 60_000, "h": 3_600_000, "MB": 1, "GB": 1024}


def in_base_unit(value):
    """A value as pg_settings has it, which is in milliseconds or megabytes."""
    number = re.fullmatch(r"(-?\d+)([a-zA-Z]*)", value)
    return str(int(number[1]) * UNITS[number[2]]) if number else value


def test_every_setting_is_listed_with_its_default_and_its_range(catalog):
    settings = catalog.rows("""
        SELECT split_part(name, '.', 2), boot_val, CASE vartype
            WHEN 'integer' THEN ARRAY[min_val, max_val] WHEN 'bool' THEN '{on, off}'
            WHEN 'enum' THEN enumvals ELSE '{}' END
        FROM pg_settings WHERE starts_with(name, 'pg_snowflake.')
    """)
    listed = {
        name.strip("`"): (in_base_unit("".join(quoted(default))),
                          [in_base_unit(value) for value in quoted(values)])
        for name, default, values, _ in table_rows(read(REFERENCE), "Setting")}
    assert listed == {name: (default, values) for name, default, values in settings}


def test_every_setting_but_bind_new_changes_on_reload(catalog):
    assert catalog.rows("""
        SELECT name, context FROM pg_settings
        WHERE starts_with(name, 'pg_snowflake.') AND context <> 'sighup'
    """) == [("pg_snowflake.bind_new", "superuser")]


# Messages. Each has "labels": its SQLSTATEs, and its levels other than ERROR.

C_LITERAL = r'"(?:\\.|[^"\\])*"'
C_TEXT = rf"(?:{C_LITERAL}\s*)+"  # adjacent literals are one text
ERRMSG = rf"errmsg(?:\(|_internal\(|_plural\({C_TEXT},)\s*({C_TEXT})"
SQL_TEXT = r"(?:'[^']*'\s*)+"
PLACEHOLDER = r"%(?:\.\*|\.\d)?(?:lld|zu|[sdufmIL])?|@extschema@"
LEVEL = r"\b(?:WARNING|NOTICE|LOG)\b"

# These are put together in one place and raised in another, whose own text is only "%s".
PASSED_ON = {
    "the clock has gone back by %.3f s": {"WARNING", "55000"},
    r"sequence snowflake_ceiling of database \"%s\" is %.3f s ahead of the clock":
        {"WARNING", "55000"},
    "out of memory": {"53200"},
    "too many open files for a connection to a store": {"53000"},
    "cannot adopt column %s.%I": {"55000"},
    "cannot widen the keys": {"55000"},
    "cannot add partitions to table %s": {"55000"},
    "widening table %s (%s of %s)": {"NOTICE"},
}
PLACES_THAT_PASS_ON = 6  # one of them for the problems of a foreign server


def sqlstates():
    """The code for each of PostgreSQL's names: ERRCODE_DISK_FULL in C, disk_full in PL/pgSQL."""
    folder = subprocess.check_output([PG_CONFIG, "--sharedir"], text=True).strip()
    lines = re.findall(r"^(\w{5}) +[EWS] +(.*)", Path(folder, "errcodes.txt").read_text(), re.M)
    # A few names have two codes, of which RAISE takes the first.
    return {name: code for code, names in reversed(lines) for name in names.split()}


def c_messages(code, states):
    """Yields the text, the labels that it has, and the further labels that it may have."""
    def codes_in(text):
        return {states[name] for name in re.findall(r"ERRCODE_\w+", text)}

    def joined(literals):
        return "".join(literal[1:-1] for literal in re.findall(C_LITERAL, literals))

    def chosen_codes(report):
        """In errcode(choose(...)), the SQLSTATE is one of those that the function names."""
        call = re.search(r"errcode\((\w+)\(", report)
        if not call:
            return set()
        return codes_in(re.search(rf"^int {call[1]}\([^;]*?\{{.*?^\}}", code, re.M | re.S)[0])

    found = 0
    for level, report in re.findall(rf'\bereport\((\s*\w[^,]*),((?:{C_LITERAL}|[^";])*);', code):
        labels = codes_in(report) | set(re.findall(LEVEL, level))
        for text in re.findall(ERRMSG, report):
            found += 1
            yield joined(text), labels, chosen_codes(report)
    assert found == len(re.findall(r"\berrmsg\w*\(", code)), "an errmsg() was not understood"

    for text in re.findall(rf"GUC_check_errmsg\(\s*({C_TEXT})", code):
        yield joined(text), {states["invalid_parameter_value"]}, set()
    # The problems of a foreign server are values, which are raised later.
    for name, text in re.findall(rf"\{{\s*(ERRCODE_\w+),\s*psprintf\(\s*({C_TEXT})", code):
        yield joined(text), {states[name]}, set()


def sql_messages(code, states):
    """The same for RAISE. One with a SQLSTATE of our own is caught, and reaches nobody."""
    for statement in re.findall(r"\bRAISE (?!SQLSTATE)((?:'[^']*'|[^';])*);", code):
        words = re.match(r"[\w\s]*", statement)[0]
        labels = {*re.findall(LEVEL, words), *(states[w] for w in words.split() if w in states)}
        text = re.search(rf"(?:^\w+\s+|MESSAGE =\s*(?:format\(\s*)?)({SQL_TEXT})", statement)
        yield re.sub(r"'\s+'", "", text[1].strip())[1:-1] if text else "%s", labels, set()


@pytest.fixture(scope="module")
def raised():
    """For each message, as the fixed parts of its text: its labels, and those it may have."""
    c_code, sql_code, states = source("*.cpp", "*.h"), source("*.sql"), sqlstates()
    assert [text for text in PASSED_ON if text not in c_code + sql_code] == []

    messages = defaultdict(lambda: (set(), set()))
    passing_on = 0
    for text, labels, possible in [*c_messages(c_code, states), *sql_messages(sql_code, states),
                                   *((text, labels, set()) for text, labels in PASSED_ON.items())]:
        parts = tuple(re.split(PLACEHOLDER, text.replace('\\"', '"')))
        if any(parts):
            messages[parts][0].update(labels)
            messages[parts][1].update(possible)
        else:
            passing_on += 1
    assert passing_on <= PLACES_THAT_PASS_ON, "add the new place's messages to PASSED_ON"
    return dict(messages)


def listed_messages():
    return [(message, set(quoted(row[1])))
            for row in table_rows(read(ERRORS), "Message") for message in quoted(row[0])]


def origin(message, raised):
    """The source's message that a listed one is a case of. The closest one wins."""
    fitting = [parts for parts in raised
               if re.fullmatch(".+".join(map(re.escape, parts)), message)]
    return max(fitting, key=lambda parts: len("".join(parts)), default=None)


def test_every_message_of_the_source_is_listed(raised):
    listed = {origin(message, raised) for message, _ in listed_messages()}
    assert ["<...>".join(parts) for parts in raised if parts not in listed] == []


def test_every_listed_message_is_in_the_source(raised):
    assert [message for message, _ in listed_messages() if not origin(message, raised)] == []


def test_every_listed_message_has_its_sqlstate_and_level(raised):
    for message, listed in listed_messages():
        if parts := origin(message, raised):
            labels, possible = raised[parts]
            assert listed - possible == labels, message
            assert listed & possible or not possible, message
