-- Narrow columns and variables that seem to hold a key, though the catalogs do not say so.
--
-- These are guesses, from names (lookalikes.cpp) and from the text of functions. A `place` is a
-- subscript of `keys`.

-- The place is NULL for a column that can point into any table. A bare name is like "role".
CREATE OR REPLACE FUNCTION columns_named_like(keys key_holder[])
    RETURNS TABLE (rel oid, number smallint, limiting_type oid, place integer, is_bare boolean)
    AS 'MODULE_PATHNAME', 'pg_snowflake_columns_named_like' LANGUAGE C STABLE STRICT ROWS 10;
COMMENT ON FUNCTION columns_named_like IS
    'the columns of limited types whose names seem to stand for a key';

CREATE OR REPLACE FUNCTION keys_named(names text[], keys key_holder[])
    RETURNS TABLE (name text, place integer)
    AS 'MODULE_PATHNAME', 'pg_snowflake_keys_named' LANGUAGE C STABLE STRICT ROWS 10;
COMMENT ON FUNCTION keys_named IS 'the key that each of some names seems to stand for';

-- A subscript would walk through the array, whose elements differ in size.
CREATE OR REPLACE FUNCTION keys_by_place(keys key_holder[]) RETURNS jsonb
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_agg(jsonb_build_object('seq', seq::oid, 'last_id', last_id,
        'label', coalesce(rel::text || '.' || quote_ident(attname), seq::text)) ORDER BY ordinality)
    FROM unnest(keys) WITH ORDINALITY
$$;
COMMENT ON FUNCTION keys_by_place IS 'each key''s sequence, last ID and name, as an array from 0';

CREATE OR REPLACE FUNCTION is_known_key(tbl oid, number smallint, col name) RETURNS boolean
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN EXISTS (SELECT FROM snowflake_internal.column_sequences(tbl, col))
        OR EXISTS (SELECT FROM pg_constraint
            WHERE conrelid = tbl AND contype = 'f' AND number = ANY (conkey));
END
$$;
COMMENT ON FUNCTION is_known_key IS 'whether a column has a sequence or a foreign key';

CREATE OR REPLACE FUNCTION lookalike_columns(keys key_holder[], new_types jsonb)
    RETURNS TABLE (seq regclass, tbl regclass, col name, guess finding)
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    places jsonb := snowflake_internal.keys_by_place(keys);
    highest bigint := (
        SELECT max(last_id) FROM unnest(keys) WHERE is_generated AND rel IS NOT NULL);
BEGIN
    RETURN QUERY WITH id_schemas (schema) AS MATERIALIZED (
        -- Where most references are named like role_id, a column role is something else.
        SELECT relnamespace FROM pg_class c CROSS JOIN LATERAL (
            SELECT CASE WHEN attname ~ '.(_id|Id)$' THEN 1 ELSE -(EXISTS (SELECT FROM pg_constraint
                WHERE conrelid = c.oid AND contype = 'f' AND conkey = ARRAY[attnum] OFFSET 0
                ))::integer END
            FROM pg_attribute
            WHERE attrelid = c.oid AND attnum > 0 AND NOT atthasdef AND attidentity = '' OFFSET 0
        ) columns (vote)
        WHERE c.oid >= 16384 AND relkind IN ('r', 'p') GROUP BY 1 HAVING sum(vote) > 0
    )
    SELECT (key ->> 'seq')::oid::regclass, rel::regclass, attname, (
        format('column %s.%I', rel::regclass, attname),
        format('Column %s.%I has type %s and no foreign key, but seems to hold %s.',
            rel::regclass, attname, format_type(atttypid, atttypmod),
            coalesce('the values of ' || (key ->> 'label'), 'keys of several tables')),
        CASE WHEN relkind IN ('r', 'p') AND key IS NOT NULL
                AND snowflake_internal.is_narrow(atttypid)
            THEN 'If it does, add a foreign key, even a NOT VALID one, or make it bigint yourself.'
            ELSE 'If it does, make it bigint yourself.' END)::snowflake_internal.finding
    FROM snowflake_internal.columns_named_like(keys)
    CROSS JOIN LATERAL (SELECT places -> (place - 1) OFFSET 0) k (key)
    CROSS JOIN LATERAL (SELECT * FROM pg_class WHERE oid = rel OFFSET 0) c
    CROSS JOIN LATERAL (
        SELECT * FROM pg_attribute WHERE attrelid = rel AND attnum = number OFFSET 0) a
    WHERE CASE WHEN relkind IN ('r', 'p', 'f', 'c')
            AND NOT new_types ? snowflake_internal.column_key(rel, attnum)
            AND snowflake_internal.type_limit(limiting_type, atttypmod)
                < coalesce((key ->> 'last_id')::bigint, highest)
        THEN NOT snowflake_internal.is_known_key(rel, attnum, attname)
            AND rel NOT IN (SELECT snowflake_internal.citus_shards())
            AND NOT (is_bare AND relnamespace IN (SELECT schema FROM id_schemas))
            AND snowflake_internal.is_application_object(
                CASE relkind WHEN 'c' THEN 'pg_type' ELSE 'pg_class' END::regclass,
                CASE relkind WHEN 'c' THEN reltype ELSE rel END, relnamespace) END;
END
$$;
COMMENT ON FUNCTION lookalike_columns IS
    'the columns that are named like a key, have no foreign key, and are too narrow for it';

-- Hibernate and SQLAlchemy draw from a sequence themselves, and name it after the table.
CREATE OR REPLACE FUNCTION namesake_keys(keys key_holder[])
    RETURNS TABLE (seq regclass, object text, problem text, remedy text)
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT seq, format('column %s.%I', tbl, key.attname),
        format('Column %s.%I has type %s and no sequence, but seems to get the values of %s.',
            tbl, key.attname, format_type(atttypid, atttypmod), seq),
        'If it does, make it bigint yourself.'
    FROM unnest(keys) k CROSS JOIN LATERAL (
        SELECT t.oid::regclass AS tbl, a.* FROM pg_class s
        JOIN pg_class t ON t.relnamespace = s.relnamespace
            AND t.relname = substring(s.relname FROM '^(.+?)(?:_id)?_(?:seq|SEQ|sequence)$')::name
        JOIN pg_index ON indrelid = t.oid AND indisprimary AND indnkeyatts = 1
        JOIN pg_attribute a ON attrelid = t.oid AND a.attnum = indkey[0] AND NOT atthasdef
        WHERE s.oid = seq AND rel IS NULL OFFSET 0
    ) key
    WHERE snowflake_internal.type_limit(atttypid, atttypmod) < last_id
        AND NOT snowflake_internal.is_known_key(tbl, key.attnum, key.attname)
$$;
COMMENT ON FUNCTION namesake_keys IS
    'the narrow primary keys that a sequence which feeds no column seems to be named after';

-- No index can serve IS NOT DISTINCT FROM. With =, the planner might search pg_depend by classid
-- alone, and read the rows of every trigger.
CREATE OR REPLACE FUNCTION triggers_of(function oid) RETURNS SETOF pg_trigger
    LANGUAGE plpgsql STABLE STRICT ROWS 2 SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT t.* FROM pg_depend JOIN pg_trigger t ON t.oid = objid
    WHERE refclassid = 'pg_proc'::regclass AND refobjid = function
        AND classid IS NOT DISTINCT FROM 'pg_trigger'::regclass AND tgfoid = function;
END
$$;
COMMENT ON FUNCTION triggers_of IS 'the triggers that run a function';

-- Each parameter is also listed as $1, $2 and so on. One whose domain is being replaced does not
-- count as narrow.
CREATE OR REPLACE FUNCTION function_variables(p pg_proc, source text, new_types jsonb)
    RETURNS TABLE (name text, is_narrow boolean)
    LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY WITH parameters (name, is_narrow) AS (
        SELECT unnest(ARRAY[nullif(parameter, ''), '$' || number]),
            snowflake_internal.holds_narrow(type) AND NOT new_types ? type::text
        FROM unnest(coalesce(p.proallargtypes, p.proargtypes::oid[]), p.proargnames)
            WITH ORDINALITY listed (type, parameter, number)
        WHERE snowflake_internal.holds_narrow(type) OR type IN ('int8'::regtype, 'int8[]'::regtype)
    )
    SELECT * FROM parameters WHERE parameters.name IS NOT NULL
    UNION ALL
    SELECT alias[1], parameters.is_narrow
    FROM regexp_matches(source, '(\w+)"?\s+alias\s+for\s+([\w$]+)', 'gi') alias
    JOIN parameters ON lower(parameters.name) = lower(alias[2])
    UNION ALL
    SELECT declared[1], lower(declared[2]) NOT IN ('bigint', 'int8')
    FROM regexp_matches(source,
        '(\w+)"?\s+(?:constant\s+)?(smallint|integer|bigint|int[248]?)\M', 'gi') declared
    WHERE lower(declared[1]) <> 'as';
END
$$;
COMMENT ON FUNCTION function_variables IS
    'the parameters and variables of a function that are integers of some width';

-- An INTO at the end of a query is also joined to the query's select list, as one more clause.
CREATE OR REPLACE FUNCTION clauses_of(source text) RETURNS SETOF text IMMUTABLE PARALLEL SAFE
BEGIN ATOMIC
    SELECT regexp_split_to_table(source, $$;|\m(and|or|from|where|on|set|then|else|loop|begin|$$
        || $$join|limit|offset|group|order\s+by)\M|\s(?=returning\M)$$)
    UNION ALL
    SELECT (regexp_split_to_array(parts[1], $$\mfrom\M$$))[1] || parts[2]
    FROM regexp_matches(source, $$\mselect\M([^;]*\mfrom\M[^;]*)\minto\M([^;]*)$$, 'g') parts;
END;
COMMENT ON FUNCTION clauses_of IS 'a function''s text, cut at its keywords';

-- Only a field of NEW or OLD that stands alone in a list of VALUES is followed.
CREATE OR REPLACE FUNCTION narrow_inserts(
    function oid, source text, new_types jsonb, table_keys jsonb
) RETURNS TABLE (place integer, target text)
    LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT DISTINCT held::integer, format('%s.%I', t.oid::regclass, a.attname)
    FROM regexp_matches(replace(source, '"', ''), '\minsert\s+into\s+(?:(\w+)\.)?(\w+)\s*'
        '(?:[(]([^()]*)[)])?\s*values\s*[(]([^;]*)', 'gi') parts
    CROSS JOIN unnest(string_to_array(lower(regexp_replace(parts[3], '\s', '', 'g')), ','),
        string_to_array(regexp_replace(lower(parts[4]), '[(][^()]*[)]', '()', 'g'), ','))
        WITH ORDINALITY listed (name, value, number)
    CROSS JOIN snowflake_internal.triggers_of(function)
    JOIN pg_class c ON c.oid = tgrelid
    CROSS JOIN LATERAL (SELECT table_keys -> lower(c.relname)
        ->> substring(value FROM '^\s*(?:new|old)\.(\w+)\s*(?:$|[)])')) key (held)
    JOIN pg_class t ON t.relname IN (parts[2]::name, lower(parts[2])::name)
    JOIN pg_namespace n ON n.oid = t.relnamespace
        AND coalesce(lower(nspname) = lower(parts[1]), n.oid = c.relnamespace OR nspname = 'public')
    JOIN pg_attribute a ON attrelid = t.oid
        AND CASE WHEN parts[3] IS NULL THEN attnum = number ELSE lower(attname) = name END
    WHERE held IS NOT NULL AND snowflake_internal.is_narrow(atttypid)
        AND NOT new_types ? snowflake_internal.column_key(t.oid, attnum);
END
$$;
COMMENT ON FUNCTION narrow_inserts IS 'the narrow columns into which a trigger inserts a key';

-- A function seems to treat a key as an integer where one clause has both a key column and
-- something narrow: a variable, a cast, the function's result or a call. A key column counts only
-- if the function names its table, or is run by a trigger on it. Each narrow variable is listed
-- with no place as well, since its name may be a key's.
--
-- A variable that is named after another column of those tables, as p_total is, holds that column.
-- Nor does one hold a key because it is the next argument of a call.
CREATE OR REPLACE FUNCTION narrow_uses(
    p pg_proc, new_types jsonb, table_keys jsonb, narrow_functions jsonb
) RETURNS TABLE (place integer, word text)
    LANGUAGE plpgsql STABLE ROWS 2 SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    source text := regexp_replace(
        coalesce(pg_get_function_sqlbody(p.oid), p.prosrc),
        '--.*|\mcount *[(][^()]*[)]', '', 'gin');
    results oid[] := ARRAY[p.prorettype] || ARRAY(
        SELECT type FROM unnest(p.proallargtypes, p.proargmodes) listed (type, mode)
        WHERE mode IN ('o', 'b', 't'));
    narrow text[];
    wide text[];
    keys jsonb;
    others text[];
BEGIN
    SELECT array_agg(name) FILTER (WHERE is_narrow),
            array_agg(lower(name)) FILTER (WHERE NOT is_narrow)
        INTO narrow, wide FROM snowflake_internal.function_variables(p, source, new_types);
    RETURN QUERY SELECT NULL::integer, unnest(narrow);

    SELECT jsonb_object_agg(held.key, held.value ORDER BY held.value <> 'null') INTO keys
    FROM (
        SELECT regexp_split_to_table(lower(source), '[^\w$]+')
        UNION
        SELECT lower(relname)
        FROM snowflake_internal.triggers_of(p.oid) JOIN pg_class c ON c.oid = tgrelid
    ) mentioned (name), jsonb_each(table_keys -> name) held;
    IF keys IS NULL THEN
        RETURN;
    END IF;
    IF p.prorettype = 'trigger'::regtype THEN
        RETURN QUERY SELECT *
        FROM snowflake_internal.narrow_inserts(p.oid, source, new_types, table_keys);
    END IF;
    -- lpad() and rpad() cut off what is longer.
    RETURN QUERY SELECT (keys ->> padded)::integer, 'pad()'
    FROM regexp_matches(lower(source), '\m[lr]pad\s*[(]([^,;]*),\s*(?:1[0-8]|\d)\s*[,)]', 'g') call,
        regexp_split_to_table(call[1], '[^\w$]+') padded
    WHERE keys ->> padded IS NOT NULL AND call[1] !~ '%|\mmod\M';

    others := ARRAY(SELECT lower(name) FROM unnest(narrow) name WHERE name ~ '^\w+$'
        AND keys -> regexp_replace(lower(name), '^(a|in|p|v)?_', '') = 'null');
    source := regexp_replace(source, format('\m(%s)::(smallint|int\w*)',
        array_to_string(others || '\d+'::text, '|')), '', 'gi');

    narrow := ARRAY(SELECT lower(unnest(narrow)) EXCEPT SELECT unnest(others))
        || '{smallint, integer, int, int2, int4}'::text[];
    IF 'int8'::regtype <> ALL (results) AND EXISTS (SELECT FROM unnest(results) type
        WHERE snowflake_internal.holds_narrow(type) AND NOT new_types ? type::text)
    THEN
        narrow := narrow || '{return, returning, select}'::text[];
    END IF;

    RETURN QUERY SELECT (keys ->> key_word)::integer, narrow_word
    FROM snowflake_internal.clauses_of(lower(source)) clause
    CROSS JOIN regexp_split_to_array(clause, '[^\w$]+') words
    CROSS JOIN unnest(words) key_word
    CROSS JOIN unnest(words) narrow_word
    WHERE keys ->> key_word IS NOT NULL AND (words && wide) IS NOT TRUE AND CASE
        WHEN narrow_word = ANY (narrow) THEN clause !~ format(
            '\m(?!(values|in|coalesce|greatest|least|nullif|row)\M)\w+\s*[(][^()]*'
                '(%1$s\M[^()]*,[^()]*%2$s|%2$s\M[^()]*,[^()]*%1$s)\M',
            replace(key_word, '$', '[$]'), replace(narrow_word, '$', '[$]'))
        WHEN narrow_functions ? narrow_word
            THEN strpos(regexp_replace(clause, '[\s"]+[(]', '(', 'g'), narrow_word || '(') > 0 END;
END
$$;
COMMENT ON FUNCTION narrow_uses IS
    'the keys that a function seems to treat as integers, and the words by which it does';

CREATE OR REPLACE FUNCTION lookalike_functions(keys key_holder[], new_types jsonb)
    RETURNS TABLE (seq regclass, object text, problem text, remedy text)
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- The OIDs below 16384 are PostgreSQL's own.
    functions oid[] := ARRAY(SELECT oid FROM pg_proc
        WHERE oid >= 16384 AND CASE WHEN pronamespace <> 'snowflake_internal'::regnamespace
            THEN snowflake_internal.is_application_object('pg_proc', oid, pronamespace) END);
    places jsonb;
    table_keys jsonb;
    narrow_functions jsonb;
BEGIN
    IF functions = '{}' THEN
        RETURN;
    END IF;
    places := snowflake_internal.keys_by_place(keys);
    -- table_keys maps the name of each table to its columns, each with its place if it is a key.
    -- lastval() stands for a generated one. A sequence counts as a table with one key column, which
    -- has the sequence's name.
    SELECT jsonb_object_agg(name, held) INTO table_keys FROM (
        SELECT lower(relname), jsonb_object_agg(lower(word), CASE WHEN is_key THEN place END
            ORDER BY is_key, place)
        FROM unnest(keys) WITH ORDINALITY
            k (sequence, rel, number, col, is_generated, is_inherited, last_id, place)
        CROSS JOIN LATERAL (
            SELECT relname, attname, attnum = number
            FROM pg_class c, pg_attribute WHERE c.oid = rel AND attrelid = rel AND attnum > 0
            UNION ALL
            SELECT relname, CASE oid WHEN rel THEN 'lastval' ELSE relname END, true
            FROM pg_class WHERE oid IN (rel, sequence) AND is_generated AND NOT is_inherited
            OFFSET 0
        ) words (relname, word, is_key)
        GROUP BY 1
    ) tables (name, held);
    -- narrow_functions has each function name with an overload that takes a narrow type, and none
    -- that takes a bigint.
    SELECT jsonb_object_agg(name, overloads) INTO narrow_functions FROM (
        SELECT lower(proname), jsonb_agg(DISTINCT oid::text)
        FROM unnest(functions) oid JOIN pg_proc USING (oid), unnest(proargtypes::oid[]) type
        GROUP BY 1
        HAVING bool_or(snowflake_internal.holds_narrow(type) AND NOT new_types ? type::text)
            AND NOT bool_or(type IN ('int8'::regtype, 'int8[]'::regtype))
    ) named (name, overloads);

    RETURN QUERY WITH found AS (
        SELECT p.oid AS function, used.place, used.word
        FROM unnest(functions) oid JOIN pg_proc p USING (oid)
        CROSS JOIN snowflake_internal.narrow_uses(p, new_types, table_keys, narrow_functions) used
    ), named (words) AS MATERIALIZED (
        SELECT jsonb_object_agg(name, place) FROM snowflake_internal.keys_named(
            ARRAY(SELECT DISTINCT word FROM found WHERE place IS NULL), keys)
    ), uses AS (
        SELECT function, (held ->> 'seq')::oid AS sequence, key, word, CASE
            WHEN word = 'pad()' THEN format('pads %s', key)
            WHEN narrow_functions ? word THEN format('passes %s to %s()', key, word)
            WHEN word IN ('return', 'returning', 'select') THEN format('returns %s', key)
            WHEN word ~ '^(smallint|integer|int[24]?)$' THEN format('casts or declares %s', key)
            ELSE format('keeps %s in %s', key, word) END AS use
        FROM found
        CROSS JOIN LATERAL (
            SELECT places -> (coalesce(place, (words ->> word)::integer) - 1) FROM named) k (held)
        CROSS JOIN LATERAL (SELECT held ->> 'label') label (key)
        WHERE held IS NOT NULL
    ), suspects (function, sequence, use) AS (
        SELECT function, sequence, min(use COLLATE "C") FROM (
            SELECT function, sequence, use FROM uses
            UNION ALL
            SELECT called::oid, sequence, use FROM (
                SELECT word, sequence,
                    min(format('takes %s from function %s', key, function::regprocedure)
                        COLLATE "C")
                FROM uses GROUP BY word, sequence
            ) calls (word, sequence, use)
            CROSS JOIN jsonb_array_elements_text(narrow_functions -> word) called
        ) all_uses GROUP BY function, sequence
    )
    SELECT sequence::regclass, description,
        format('%s %s %s, by the look of it.', subject, use,
            CASE WHEN use ^@ 'pads ' THEN 'to a width that cuts it off' ELSE 'as an integer' END),
        format('If it does, make %s in %s%s.',
            CASE WHEN use ^@ 'pads ' THEN 'room for 19 digits' ELSE 'that bigint' END,
            pg_describe_object('pg_proc'::regclass, function, 0),
            CASE WHEN new_types <> '{}' THEN ', in the transaction of the widening' END)
    FROM suspects CROSS JOIN LATERAL (
        SELECT pg_describe_object('pg_proc'::regclass, function, 0),
            format('Function %s', function::regprocedure)
        UNION ALL
        SELECT pg_describe_object('pg_trigger'::regclass, oid, 0),
            format('Trigger %I runs function %s, which', tgname, function::regprocedure)
        FROM snowflake_internal.triggers_of(function) WHERE tgparentid = 0
    ) objects (description, subject);
END
$$;
COMMENT ON FUNCTION lookalike_functions IS
    'the functions that seem to take or declare a key as an integer, and their triggers';
