-- What would go wrong once keys are large. snowflake_check() warns of it, and binding refuses.
--
-- key_failures() finds what the catalogs say, and lookalikes.sql what names suggest. This file adds
-- the rest. Everything takes a set of keys, and time in proportion to the schema.

-- The references to a key come before it.
CREATE OR REPLACE FUNCTION key_holders(seqs regclass[], last_ids bigint[]) RETURNS key_holder[]
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    WITH RECURSIVE reached (seq, last_id, relid, name, is_generated) AS (
        SELECT seq, last_id, tbl::oid, col, true
        FROM unnest(seqs, last_ids) given (seq, last_id)
        LEFT JOIN snowflake_internal.fed_columns(seq) ON true
        UNION
        SELECT seq, last_id, next.*, false
        FROM reached, snowflake_internal.next_columns(relid, name) next
    )
    SELECT ARRAY(
        SELECT (seq, relid, attnum, name, is_generated, coalesce(attinhcount > 0, false),
            last_id)::snowflake_internal.key_holder
        FROM (
            SELECT seq, last_id, relid, name, bool_or(is_generated) AS is_generated
            FROM reached GROUP BY seq, last_id, relid, name
        ) columns LEFT JOIN LATERAL (
            SELECT * FROM pg_attribute WHERE attrelid = relid AND attname = name OFFSET 0) a ON true
        ORDER BY seq, is_generated, relid, attnum)
$$;
COMMENT ON FUNCTION key_holders IS 'the columns that the values of some sequences reach';

CREATE OR REPLACE FUNCTION partman_findings(keys key_holder[])
    RETURNS TABLE (seq regclass, is_certain boolean, object text, problem text, remedy text)
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    settings regclass := (
        SELECT c.oid FROM pg_extension JOIN pg_class c ON relnamespace = extnamespace
        WHERE extname = 'pg_partman' AND relname = 'part_config'
            AND snowflake_internal.extension_of('pg_class', c.oid) = extname);
BEGIN
    IF settings IS NULL THEN
        RETURN;
    END IF;
    keys := ARRAY(SELECT k FROM unnest(keys) k WHERE (
        SELECT coalesce(partattrs[0] = attnum, relhassubclass)
        FROM pg_class c LEFT JOIN pg_partitioned_table ON partrelid = c.oid WHERE c.oid = rel));
    IF keys = '{}' THEN
        RETURN;
    END IF;

    -- pg_partman stores a table's name without quotes.
    RETURN QUERY EXECUTE format($query$
        SELECT seq, true, 'table ' || rel,
            format('pg_partman partitions table %%s by %%I, in steps of %%s. Its maintenance '
                'cannot follow the jump to Snowflake IDs.', rel, attname, partition_interval),
            'Use a segment sequence for that key. Or delete the table''s row from part_config, and '
                'make its partitions by time, with bounds from snowflake_min_id().'
        FROM unnest($1) JOIN pg_class c ON c.oid = rel JOIN pg_namespace n ON n.oid = relnamespace
        JOIN %s ON parent_table = nspname || '.' || relname AND control = attname
        WHERE epoch = 'none'$query$, settings) USING keys;
EXCEPTION WHEN insufficient_privilege THEN
    RETURN QUERY SELECT DISTINCT k.seq, false, 'extension pg_partman',
        'pg_partman may partition a table by its key, and its settings are closed to you.',
        format('Check again as a role that may read %s.', settings)
    FROM unnest(keys) k;
END
$$;
COMMENT ON FUNCTION partman_findings IS 'the tables that pg_partman partitions by a key';

-- `own_table` is the table of a policy, a trigger or a rule's condition. `passed_on` has the
-- numbers of the columns in which a view shows the key.
CREATE OR REPLACE FUNCTION uses_of_key(
    tree pg_node_tree, own_table oid, tbl oid, number smallint,
    OUT is_narrowed boolean, OUT passed_on oid[]
) AS 'MODULE_PATHNAME', 'pg_snowflake_uses_of_key' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION uses_of_key IS 'whether a stored tree makes a column narrow, or passes it on';

CREATE OR REPLACE FUNCTION narrowing_dependents(keys key_holder[])
    RETURNS TABLE (seq regclass, object text, problem text, remedy text)
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    -- A row stands for a column that shows a key, or else for an object that makes one narrow.
    WITH RECURSIVE reached (seq, relid, number, description) AS (
        SELECT seq, rel::oid, attnum, NULL FROM unnest(keys) k
        WHERE (SELECT atttypid NOT IN ('int2'::regtype, 'int4'::regtype) FROM pg_attribute a
            WHERE attrelid = rel AND a.attnum = k.attnum)
        UNION
        SELECT seq, next.* FROM reached
        CROSS JOIN LATERAL (
            SELECT classid, objid FROM pg_depend
            WHERE refclassid = 'pg_class'::regclass AND refobjid = relid AND refobjsubid = number
                AND classid::regclass::text IN ('pg_rewrite', 'pg_policy', 'pg_trigger')
            OFFSET 0
        ) d CROSS JOIN LATERAL (
            SELECT tree, ev_class, ev_type = '1'
            FROM pg_rewrite, LATERAL (VALUES (ev_action), (ev_qual)) trees (tree)
            WHERE classid = 'pg_rewrite'::regclass AND oid = objid
            UNION ALL
            SELECT tree, polrelid, false
            FROM pg_policy, LATERAL (VALUES (polqual), (polwithcheck)) trees (tree)
            WHERE classid = 'pg_policy'::regclass AND oid = objid
            UNION ALL
            SELECT tgqual, tgrelid, false FROM pg_trigger
            WHERE classid = 'pg_trigger'::regclass AND oid = objid AND tgparentid = 0
            OFFSET 0
        ) stored (tree, own_table, is_view)
        CROSS JOIN snowflake_internal.uses_of_key(tree, own_table, relid, number)
        CROSS JOIN LATERAL (
            SELECT own_table, unnest(passed_on)::integer::smallint, NULL WHERE is_view
            UNION ALL
            SELECT NULL, NULL, CASE WHEN is_view
                THEN pg_describe_object('pg_class'::regclass, own_table, 0)
                ELSE pg_describe_object(classid, objid, 0) END
            WHERE is_narrowed
        ) next
    )
    SELECT seq, description,
        format('In %s, a key or a value that is compared with one is made narrow.', description),
        'Make that cast, or the column or argument that takes the value, bigint.'
    FROM reached WHERE description IS NOT NULL
$$;
COMMENT ON FUNCTION narrowing_dependents IS
    'the views, rules, policies and triggers that cast a wide key to an integer';

CREATE OR REPLACE FUNCTION unexplained_integers(tbl oid) RETURNS SETOF name
    LANGUAGE plpgsql STABLE STRICT ROWS 2 SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN QUERY SELECT attname FROM pg_attribute
    WHERE attrelid = tbl AND attnum > 0 AND CASE WHEN snowflake_internal.is_narrow(atttypid)
        AND EXISTS (SELECT FROM pg_index
            WHERE indrelid = tbl AND attnum = ANY (indkey[0:indnkeyatts - 1]) OFFSET 0)
        THEN NOT snowflake_internal.is_known_key(tbl, attnum, attname) END
    ORDER BY attnum;
END
$$;
COMMENT ON FUNCTION unexplained_integers IS
    'the narrow integers of a table that are indexed, and have no sequence and no foreign key';

-- Such a schema keeps its references in columns that only the application knows of. Rows are not
-- read, since small integers match every key. MediaWiki has no foreign keys, and the other real
-- schemas that were counted have at least one for every five tables.
CREATE OR REPLACE FUNCTION unjudged_schemas(keys key_holder[])
    RETURNS TABLE (seq regclass, object text, problem text, remedy text)
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    -- These map the OID of a schema to its keys' sequences, and of a table to its foreign keys.
    sequences jsonb := (SELECT jsonb_object_agg(schema, listed) FROM (
        SELECT (SELECT relnamespace FROM pg_class WHERE oid = rel), jsonb_agg(DISTINCT k.seq::oid)
        FROM unnest(keys) k WHERE is_generated AND rel IS NOT NULL GROUP BY 1
    ) schemas (schema, listed) WHERE schema IS NOT NULL);
    foreign_keys jsonb := (SELECT jsonb_object_agg(conrelid, count) FROM (
        SELECT conrelid, count(*) FROM pg_constraint WHERE contype = 'f' AND conparentid = 0
        GROUP BY 1) counts);
    members jsonb := (SELECT jsonb_object_agg(objid, true) FROM pg_depend
        WHERE refclassid = 'pg_extension'::regclass AND deptype = 'e'
            AND classid IS NOT DISTINCT FROM 'pg_class'::regclass);
    -- Few tables have an index on an integer at all, once their keys are wide.
    indexed jsonb := (SELECT jsonb_object_agg(indrelid, true) FROM pg_index
        WHERE indclass::oid[] && ARRAY(
            SELECT oid FROM pg_opclass WHERE opcintype IN ('int2'::regtype, 'int4'::regtype)));
    schema record;
    example text;
BEGIN
    FOR schema IN
        SELECT relnamespace::regnamespace AS name, count(*) AS tables,
            array_agg(oid ORDER BY relname) FILTER (WHERE indexed ? oid::text) AS suspects,
            sum(coalesce((foreign_keys ->> oid::text)::integer, 0)) AS links
        FROM pg_class
        WHERE relkind IN ('r', 'p') AND NOT relispartition AND sequences ? relnamespace::text
            AND (members ? oid::text) IS NOT TRUE
            AND oid NOT IN (SELECT snowflake_internal.citus_shards())
        GROUP BY relnamespace HAVING count(*) >= 10
    LOOP
        CONTINUE WHEN schema.links * 10 >= schema.tables;
        example := (SELECT format('%s.%I', tbl::regclass, col)
            FROM unnest(schema.suspects) tbl, snowflake_internal.unexplained_integers(tbl) col
            LIMIT 1);
        RETURN QUERY SELECT listed::oid::regclass, 'schema ' || schema.name,
            format('Schema %s cannot be judged. It has %s tables and %s, so integers such as %s '
                'may hold keys.', schema.name, schema.tables,
                schema.links || CASE schema.links WHEN 1 THEN ' foreign key'
                    ELSE ' foreign keys' END, example),
            'Widen them all, with snowflake_widen(all_integers => true).'
        FROM jsonb_array_elements_text(sequences -> schema.name::oid::text) listed
        WHERE example IS NOT NULL;
    END LOOP;
END
$$;
COMMENT ON FUNCTION unjudged_schemas IS
    'the schemas of some keys that have too few foreign keys to tell which columns hold those';

-- `new_types` is that of a widening, whose columns count as wide. A guess about a column that can
-- point into any table has no sequence.
CREATE OR REPLACE FUNCTION key_guesses(keys key_holder[], new_types jsonb)
    RETURNS TABLE (seq regclass, object text, problem text, remedy text)
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off
AS $$
    SELECT seq, (guess).* FROM snowflake_internal.lookalike_columns(keys, new_types)
    UNION SELECT * FROM snowflake_internal.namesake_keys(keys)
    UNION SELECT * FROM snowflake_internal.lookalike_functions(keys, new_types)
    UNION SELECT * FROM snowflake_internal.narrowing_dependents(keys)
    UNION SELECT * FROM snowflake_internal.unjudged_schemas(keys)
$$;
COMMENT ON FUNCTION key_guesses IS 'what seems to have no room for some keys once they are large';

-- With no layout, a sequence has the one that it is bound to, or else the default one. With a plan,
-- the findings are those that will remain after that widening.
CREATE OR REPLACE FUNCTION key_findings(seqs regclass[], layout text, plan widening DEFAULT NULL)
    RETURNS TABLE (seq regclass, is_certain boolean, object text, problem text, remedy text)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
    SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off
    SET work_mem = '256MB'
AS $$
DECLARE
    new_types jsonb := coalesce(plan.new_types, '{}');
    next_ids bigint[];
    last_ids bigint[];
    keys snowflake_internal.key_holder[];
    widened jsonb;
BEGIN
    SELECT array_agg(given), array_agg(snowflake_internal.max_id(statement_timestamp(), chosen)),
            array_agg(snowflake_internal.max_id('infinity', chosen))
        INTO seqs, next_ids, last_ids
        FROM unnest(seqs) given,
            coalesce(layout, (snowflake_internal.binding(given)).layout, 'default') chosen;
    keys := coalesce(snowflake_internal.key_holders(seqs, last_ids), '{}');

    -- A plan also has the keys that a generator gives with no sequence.
    keys := keys || ARRAY(
        SELECT (NULL, rel, attnum, attname,
            attname IN (SELECT snowflake_internal.generated_key_names(rel)), is_inherited,
            9223372036854775807)::snowflake_internal.key_holder
        FROM (
            SELECT rel, attnum, attname, is_inherited FROM unnest(plan.columns)
            EXCEPT
            SELECT rel, attnum, attname, is_inherited FROM unnest(keys)
        ) others ORDER BY rel, attnum);
    SELECT jsonb_object_agg(k.seq::oid, true) INTO widened FROM unnest(keys) k
        WHERE k.seq IS NOT NULL AND new_types ? snowflake_internal.column_key(rel, attnum);

    RETURN QUERY SELECT given, f.is_certain, f.object, f.problem, f.remedy
        FROM unnest(seqs, next_ids, last_ids) ids (given, next_id, last_id),
            snowflake_internal.key_failures(
                given, next_id, last_id, coalesce(widened ? given::oid::text, false)) f
        WHERE kind <> 'segment_default' OR (SELECT plan.columns IS NULL)
        UNION ALL
        SELECT * FROM snowflake_internal.partman_findings(keys)
        UNION ALL
        SELECT g.seq, false, g.object, g.problem, g.remedy
        FROM snowflake_internal.key_guesses(keys, new_types) g;
END
$$;
COMMENT ON FUNCTION key_findings IS
    'what is sure to go wrong, or may, once some sequences give Snowflake IDs';

-- A smallint is usually a flag, so it counts only if something suggests that it is more.
CREATE OR REPLACE FUNCTION possible_keys(tables regclass[]) RETURNS TABLE (tbl regclass, col name)
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    WITH sequences (seqs) AS (
        SELECT array_agg(DISTINCT seq) FROM unnest(tables) tbl,
            snowflake_internal.generated_key_names(tbl) col,
            snowflake_internal.column_sequences(tbl, col)
    )
    SELECT tbl, attname FROM unnest(tables) tbl CROSS JOIN LATERAL (
        SELECT attname FROM pg_attribute WHERE attrelid = tbl AND attnum > 0 AND NOT attisdropped
            AND snowflake_internal.base_type(atttypid::regtype) = 'int4'::regtype
        UNION ALL
        SELECT snowflake_internal.unexplained_integers(tbl)
    ) columns
    UNION
    SELECT tbl, col FROM sequences, snowflake_internal.lookalike_columns(
        snowflake_internal.key_holders(
            seqs, array_fill(9223372036854775807, ARRAY[coalesce(cardinality(seqs), 0)])), '{}')
    WHERE CASE WHEN tbl IN (SELECT unnest(tables)) THEN (
        SELECT snowflake_internal.is_narrow(atttypid)
        FROM pg_attribute WHERE attrelid = tbl AND attname = col) END
$$;
COMMENT ON FUNCTION possible_keys IS
    'the integer columns of some tables, and the smallint ones that may hold a key';
