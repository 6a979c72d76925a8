-- Integers that seem to hold a key, though the catalogs do not say so.
--
-- These are guesses, from names and from the text of functions, and so only ever warnings.

CREATE OR REPLACE FUNCTION name_words(name text) RETURNS text[] IMMUTABLE
    RETURN array_remove(regexp_split_to_array(
        lower(regexp_replace(name, '([[:lower:]])([[:upper:]])', E'\\1_\\2', 'g')),
        '[^[:alnum:]]+'), '');
COMMENT ON FUNCTION name_words IS 'the words of a name such as order_id or orderId';

-- For orders.id, the names are orders_id and order_id, which match the end of a name, and =order,
-- which matches only a whole name. A column's own name counts too if it has several words. The
-- result spells all of them without underscores.
CREATE OR REPLACE FUNCTION key_names(columns key_column[]) RETURNS jsonb
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(jsonb_object_agg(key_name, format('%s.%I', rel, attname)
        ORDER BY is_generated, rel::text COLLATE "C" DESC), '{}')
    FROM unnest(columns) JOIN pg_class ON oid = rel
    CROSS JOIN LATERAL (
        SELECT array_to_string(snowflake_internal.name_words(relname::text), ''),
            snowflake_internal.name_words(attname::text),
            attname IN (SELECT snowflake_internal.generated_key_names(rel))
        OFFSET 0
    ) parts (plural, words, is_generated)
    CROSS JOIN LATERAL (
        SELECT array_to_string(words, '') WHERE cardinality(words) > 1
        UNION ALL
        SELECT unnest(ARRAY[thing || array_to_string(words, ''),
            CASE WHEN thing NOT LIKE '%s' THEN '=' || thing END])
        FROM unnest(ARRAY[plural, rtrim(plural, 's'), regexp_replace(plural, 'es$', ''),
            regexp_replace(plural, 'ies$', 'y')]) thing
        WHERE is_generated
    ) names (key_name)
    WHERE NOT is_inherited AND key_name IS NOT NULL
$$;
COMMENT ON FUNCTION key_names IS
    'the names that people give to copies of some columns, each with its column';

-- A name may have more words in front, as in p_order_id, and be a plural, as in order_ids.
CREATE OR REPLACE FUNCTION key_named(name text, key_names jsonb) RETURNS text
    LANGUAGE plpgsql IMMUTABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    words text[] := snowflake_internal.name_words(name);
    key text := key_names ->> ('=' || array_to_string(words, ''));
    ending text;
BEGIN
    FOR place IN 1 .. cardinality(words) LOOP
        EXIT WHEN key IS NOT NULL;
        ending := array_to_string(words[place:], '');
        key := coalesce(key_names ->> ending, key_names ->> rtrim(ending, 's'));
    END LOOP;
    RETURN key;
END
$$;
COMMENT ON FUNCTION key_named IS 'the column that a name seems to stand for, or NULL';

-- A column id in table orders_history or old_orders is read as orders_id. A pair of columns such as
-- owner_id and owner_type can point into any table.
CREATE OR REPLACE FUNCTION lookalike_columns(new_types jsonb, key_names jsonb) RETURNS SETOF finding
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('column %s.%I', attrelid::regclass, attname),
        format('Column %s.%I has type %s and no foreign key, but seems to hold %s.',
            attrelid::regclass, attname, atttypid::regtype, key),
        CASE WHEN relkind IN ('r', 'p') AND typcategory <> 'A'
            THEN 'If it does, add a foreign key, even a NOT VALID one, or make it bigint yourself.'
            ELSE 'If it does, make it bigint yourself.' END
    FROM pg_class c
    JOIN pg_attribute a ON attrelid = c.oid AND attnum > 0 AND attinhcount = 0
    JOIN pg_type t ON t.oid = atttypid
    CROSS JOIN LATERAL (
        SELECT coalesce(
            'the values of ' || coalesce(snowflake_internal.key_named(attname::text, key_names),
                (SELECT min(snowflake_internal.key_named(original || '_' || attname, key_names))
                FROM unnest(ARRAY[relname, regexp_replace(relname, '_[^_]+$', '')]) original)),
            (SELECT 'keys of several tables' FROM pg_attribute WHERE attrelid = c.oid
                AND attname = (substring(a.attname FROM '^(.+)_id$') || '_type')::name))
        WHERE snowflake_internal.holds_narrow(atttypid)
            AND NOT new_types ? snowflake_internal.column_key(attrelid, attnum)
    ) guess (key)
    WHERE relkind IN ('r', 'p', 'f', 'c') AND key IS NOT NULL
        AND snowflake_internal.is_application_object(
            CASE relkind WHEN 'c' THEN 'pg_type' ELSE 'pg_class' END::regclass,
            CASE relkind WHEN 'c' THEN reltype ELSE c.oid END, relnamespace)
        AND NOT EXISTS (SELECT FROM pg_constraint
            WHERE conrelid = c.oid AND contype = 'f' AND attnum = ANY (conkey))
        AND NOT EXISTS (SELECT FROM snowflake_internal.column_sequences(attrelid, attname))
$$;
COMMENT ON FUNCTION lookalike_columns IS
    'the narrow columns that are named like a key, and that a plan does not reach';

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
CREATE OR REPLACE FUNCTION clauses_of(source text) RETURNS SETOF text IMMUTABLE
BEGIN ATOMIC
    SELECT regexp_split_to_table(source, $$;|\m(and|or|from|where|on|set|then|else|loop|begin|$$
        || $$join|limit|offset|group|order\s+by)\M$$)
    UNION ALL
    SELECT (regexp_split_to_array(parts[1], $$\mfrom\M$$))[1] || parts[2]
    FROM regexp_matches(source, $$\mselect\M([^;]*\mfrom\M[^;]*)\minto\M([^;]*)$$, 'g') parts;
END;
COMMENT ON FUNCTION clauses_of IS 'a function''s text, cut at its keywords';

-- A function seems to treat a key as an integer where one clause has both a key column and
-- something narrow: a variable, a cast, the function's result or a call. A key column counts only
-- if the function names its table, or is run by a trigger on it.
CREATE OR REPLACE FUNCTION narrow_uses(
    p pg_proc, new_types jsonb, key_names jsonb, table_keys jsonb, narrow_functions jsonb
) RETURNS TABLE (key text, word text)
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
BEGIN
    SELECT array_agg(name) FILTER (WHERE is_narrow),
            array_agg(lower(name)) FILTER (WHERE NOT is_narrow)
        INTO narrow, wide FROM snowflake_internal.function_variables(p, source, new_types);
    RETURN QUERY SELECT named, name
        FROM unnest(narrow) name, snowflake_internal.key_named(name, key_names) named
        WHERE named IS NOT NULL;

    narrow := ARRAY(SELECT lower(unnest(narrow))) || '{smallint, integer, int, int2, int4}'::text[];
    IF 'int8'::regtype <> ALL (results) AND EXISTS (SELECT FROM unnest(results) type
        WHERE snowflake_internal.holds_narrow(type) AND NOT new_types ? type::text)
    THEN
        narrow := narrow || '{return, returning, select}'::text[];
    END IF;
    SELECT jsonb_object_agg(held.key, held.value) INTO keys
    FROM (
        SELECT regexp_split_to_table(lower(source), '[^\w$]+')
        UNION
        SELECT lower(relname)
        FROM snowflake_internal.triggers_of(p.oid) JOIN pg_class c ON c.oid = tgrelid
    ) mentioned (name), jsonb_each(table_keys -> name) held;

    RETURN QUERY SELECT keys ->> key_word, narrow_word
    FROM snowflake_internal.clauses_of(lower(source)) clause
    CROSS JOIN regexp_split_to_array(clause, '[^\w$]+') words
    CROSS JOIN unnest(words) key_word
    CROSS JOIN unnest(words) narrow_word
    WHERE keys ? key_word AND (words && wide) IS NOT TRUE
        AND (narrow_word = ANY (narrow)
            OR narrow_functions ? narrow_word
                AND strpos(regexp_replace(clause, '[\s"]+[(]', '(', 'g'), narrow_word || '(') > 0);
END
$$;
COMMENT ON FUNCTION narrow_uses IS
    'the keys that a function seems to treat as integers, and the words by which it does';

CREATE OR REPLACE FUNCTION lookalike_functions(plan widening, key_names jsonb) RETURNS SETOF finding
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    new_types jsonb := plan.new_types;
    functions oid[] := ARRAY(SELECT oid FROM pg_proc
        WHERE pronamespace <> 'pg_catalog'::regnamespace
            AND snowflake_internal.is_application_object('pg_proc', oid, pronamespace));
    table_keys jsonb;
    narrow_functions jsonb;
BEGIN
    -- table_keys maps the name of each table to its key columns. A sequence counts as a table with
    -- one key column, which has the sequence's name.
    SELECT jsonb_object_agg(name, keys) INTO table_keys FROM (
        SELECT lower(relname), jsonb_object_agg(lower(word), format('%s.%I', rel, attname))
        FROM unnest(plan.columns) CROSS JOIN LATERAL (
            SELECT relname, attname FROM pg_class WHERE oid = rel
            UNION ALL
            SELECT relname, relname FROM snowflake_internal.column_sequences(rel, attname)
            JOIN pg_class ON oid = seq
        ) words (relname, word)
        GROUP BY 1
    ) tables (name, keys);
    -- narrow_functions has each function name with an overload that takes a narrow type, and none
    -- that takes a bigint.
    SELECT jsonb_object_agg(name, overloads) INTO narrow_functions FROM (
        SELECT lower(proname), jsonb_agg(DISTINCT oid::text)
        FROM unnest(functions) oid JOIN pg_proc USING (oid), unnest(proargtypes::oid[]) type
        GROUP BY 1
        HAVING bool_or(snowflake_internal.holds_narrow(type) AND NOT new_types ? type::text)
            AND NOT bool_or(type IN ('int8'::regtype, 'int8[]'::regtype))
    ) named (name, overloads);

    RETURN QUERY WITH uses AS (
        SELECT p.oid AS function, used.key, used.word, CASE
            WHEN narrow_functions ? word THEN format('passes %s to %s()', key, word)
            WHEN word IN ('return', 'returning', 'select') THEN format('returns %s', key)
            WHEN word ~ '^(smallint|integer|int[24]?)$' THEN format('casts or declares %s', key)
            ELSE format('keeps %s in %s', key, word) END AS use
        FROM unnest(functions) oid JOIN pg_proc p USING (oid)
        CROSS JOIN snowflake_internal.narrow_uses(
            p, new_types, key_names, table_keys, narrow_functions) used
    ), suspects (function, use) AS (
        SELECT function, min(use COLLATE "C") FROM (
            SELECT function, use FROM uses
            UNION ALL
            SELECT called::oid, use FROM (
                SELECT word, min(format('takes %s from function %s', key, function::regprocedure)
                    COLLATE "C")
                FROM uses GROUP BY word
            ) calls (word, use), jsonb_array_elements_text(narrow_functions -> word) called
        ) all_uses GROUP BY function
    )
    SELECT description, format('%s %s as an integer, by the look of it.', subject, use),
        format('If it does, make that bigint in %s, in the transaction of the widening.',
            pg_describe_object('pg_proc'::regclass, function, 0))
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
