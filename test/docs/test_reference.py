"""What the manual lists is what the product has."""

import re

import pytest
from psycopg import errors

from manual import code_blocks, table_rows, text_of

REFERENCE = "docs/reference.md"

# Those that the type, the wrapper, the views and the triggers call.
BEHIND_THE_SCENES = r"_(layout_(in|out|recv|send|eq|ne|hash)|rows|validator|highest_key|repark.*)$"

PRESET = r"""
    SELECT '`' || %(name)s || '`',
        replace(replace(split_part(spec, ' unit', 1), ' ', ', '), '=', ' '),
        (1000 * extract(epoch FROM unit))::integer || ' ms',
        regexp_replace(to_char(epoch AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI:SS.MS'),
            '( 00:00)?:00.000$', ''),
        to_char(ids_per_second, 'FM999,999,999'), to_char(runs_out, 'YYYY')
    FROM snowflake_layout_info(%(name)s::text)"""


def test_the_table_of_presets_describes_every_preset(db):
    with pytest.raises(errors.InvalidTextRepresentation) as raised:
        db.execute("SELECT 'unknown'::snowflake_layout")
    names = re.search(r"(default, [\w, ]+)", raised.value.diag.message_hint)[1].split(", ")
    assert table_rows("docs/snowflake-ids.md#presets") == [
        list(*db.rows(PRESET, {"name": name})) for name in names]


def test_every_function_is_listed_with_its_arguments_and_columns(db):
    signatures = re.split(r"\n(?=\S)", "".join(code_blocks(REFERENCE, "")))
    listed = {re.search(r"(\w+)\(", text)[1]: re.findall(r"(?:\(|,\s+)(\w+) \w", text)
              for text in signatures}
    assert listed == dict(db.rows("""
        SELECT proname, coalesce(proargnames, '{}') FROM pg_proc
        WHERE pronamespace = 'public'::regnamespace AND proname !~ %s""", [BEHIND_THE_SCENES]))


def test_every_setting_is_listed_with_its_default(fleet):
    db = fleet.server({"pg_snowflake.worker_id": None}).connect()
    db.execute("LOAD 'pg_snowflake'")
    assert {name: default for name, default, *_ in table_rows(f"{REFERENCE}#settings")} == {
        f"`{name.removeprefix('pg_snowflake.')}`": f"`{value}`" if value else "Empty"
        for name, value, _ in db.rows("SHOW ALL") if name.startswith("pg_snowflake.")}


@pytest.mark.parametrize("view", ["snowflake_status", "segment_status"])
def test_every_column_of_a_status_view_is_listed(db, view):
    listed = re.findall(r"\w+", " ".join(row[0] for row in table_rows(f"{REFERENCE}#{view}")))
    assert sorted(listed) == sorted(each.name for each in db.execute(f"TABLE {view}").description)


def test_debians_news_has_each_refusal_of_the_changelog():
    news = " ".join(text_of("debian/NEWS").split())
    for row in table_rows("CHANGELOG.md#12"):
        assert re.sub(r"\]\(.*?\)|[\[`]", "", ": ".join(row)) in news
