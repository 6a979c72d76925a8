-- How each kind of dependent is dropped and created.

-- The result is NULL for a kind of object that cannot be made again. For a table in a publication,
-- it is the row filter as a SELECT, which reparse() can parse. widening_creation() builds the real
-- statement from that.
CREATE OR REPLACE FUNCTION widening_definition(d dependent, new_types jsonb, new_names jsonb)
    RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    definition text;
BEGIN
    CASE d.kind
    WHEN 'view', 'materialized view' THEN
        RETURN (SELECT format('CREATE %sVIEW %s%s%s AS%s%s',
                CASE c.relkind WHEN 'm' THEN 'MATERIALIZED ' END, d.object::regclass,
                ' USING ' || quote_ident(amname),
                ' WITH (' || nullif(concat_ws(', ',
                    snowflake_internal.option_list(c.reloptions, ''),
                    snowflake_internal.option_list(toast.reloptions, 'toast.')), '') || ')',
                rtrim(pg_get_viewdef(d.object), ';'),
                CASE c.relkind WHEN 'm' THEN ' WITH NO DATA' END)
            FROM pg_class c
            LEFT JOIN pg_am am ON am.oid = c.relam
            LEFT JOIN pg_class toast ON toast.oid = c.reltoastrelid
            WHERE c.oid = d.object);
    WHEN 'function', 'procedure' THEN
        RETURN rtrim(pg_get_functiondef(d.object), E'\n');
    WHEN 'rule' THEN
        RETURN rtrim(pg_get_ruledef(d.object), ';');
    WHEN 'trigger' THEN
        RETURN pg_get_triggerdef(d.object);
    WHEN 'index' THEN
        RETURN pg_get_indexdef(d.object);
    WHEN 'statistics object' THEN
        RETURN pg_get_statisticsobjdef(d.object);
    WHEN 'policy' THEN
        RETURN (SELECT format('CREATE POLICY %I ON %s AS %s FOR %s TO %s%s%s', polname, d.tbl,
                CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
                CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE'
                    WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
                (SELECT string_agg(snowflake_internal.role_spelling(role), ', ')
                    FROM unnest(polroles) role),
                ' USING (' || pg_get_expr(polqual, polrelid) || ')',
                ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
            FROM pg_policy WHERE oid = d.object);
    WHEN 'table constraint' THEN
        -- A constraint with an index is made on each partition by itself, and then attached, hence
        -- ONLY. pg_get_constraintdef() leaves out the index's options for a primary key or a unique
        -- constraint, so they are put in here.
        definition := pg_get_constraintdef(d.object);
        RETURN (SELECT format('ALTER TABLE %s ADD CONSTRAINT %I %s',
                CASE WHEN d.index IS NULL THEN d.tbl::text
                    ELSE snowflake_internal.only_table(d.tbl) END, conname,
                CASE WHEN contype IN ('p', 'u') AND reloptions IS NOT NULL
                    THEN format('%s WITH (%s)%s', substring(definition FROM '^.*[)]'),
                        snowflake_internal.option_list(reloptions, ''),
                        substring(definition FROM '[^)]*$'))
                    ELSE definition END)
            FROM pg_constraint c LEFT JOIN pg_class i ON i.oid = d.index
            WHERE c.oid = d.object);
    WHEN 'table column' THEN  -- only a generated one can be made again
        RETURN (SELECT format('ALTER TABLE %s ADD COLUMN %I %s%s GENERATED ALWAYS AS (%s) %s',
                d.tbl, attname,
                CASE WHEN is_widened THEN snowflake_internal.wide_type(atttypid, new_names)
                    ELSE format_type(atttypid, atttypmod) END,
                ' COLLATE ' || nullif(attcollation, typcollation)::regcollation,
                CASE WHEN is_widened THEN snowflake_internal.wide_default(expression)
                    ELSE expression END,
                CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END)
            FROM pg_attribute
            JOIN pg_type t ON t.oid = atttypid
            JOIN pg_attrdef ON adrelid = d.tbl AND adnum = d.part
            CROSS JOIN pg_get_expr(adbin, d.tbl) expression
            CROSS JOIN jsonb_exists(new_types, snowflake_internal.column_key(d.tbl, d.part))
                is_widened
            WHERE attrelid = d.tbl AND attnum = d.part AND attgenerated <> '');
    WHEN 'default value' THEN
        RETURN (SELECT format('ALTER TABLE %s ALTER COLUMN %I SET DEFAULT %s',
                snowflake_internal.only_table(d.tbl), attname,
                CASE WHEN new_types ? snowflake_internal.column_key(adrelid, adnum)
                    THEN snowflake_internal.wide_default(expression) ELSE expression END)
            FROM pg_attrdef ad JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
            CROSS JOIN pg_get_expr(adbin, 0) expression
            WHERE ad.oid = d.object);
    WHEN 'publication relation' THEN
        RETURN (SELECT concat('SELECT ', pg_get_expr(prqual, prrelid))
            FROM pg_publication_rel WHERE oid = d.object);
    ELSE
        RETURN NULL;
    END CASE;
END
$$;
COMMENT ON FUNCTION widening_definition IS 'the statement that creates a dependent';

-- Users also run the statements on a subscriber, which lacks the publication.
CREATE OR REPLACE FUNCTION alter_publication(entry oid, action text) RETURNS text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('DO %L', format('BEGIN IF EXISTS (SELECT FROM pg_publication WHERE pubname = %L) '
        'THEN ALTER PUBLICATION %1$I %s; END IF; END', pubname, action))
    FROM pg_publication WHERE oid = (SELECT prpubid FROM pg_publication_rel WHERE oid = entry)
$$;
COMMENT ON FUNCTION alter_publication IS
    'the statement that alters a publication, where that exists';

CREATE OR REPLACE FUNCTION widening_creation(d dependent) RETURNS SETOF text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    tablespace name := (SELECT spcname FROM pg_class c JOIN pg_tablespace t ON t.oid = reltablespace
        WHERE c.oid = CASE d.kind WHEN 'materialized view' THEN d.object ELSE d.index END);
    creation text := snowflake_internal.statement_as(d.creator, d.definition);
BEGIN
    IF d.kind = 'policy' AND (SELECT NOT polpermissive FROM pg_policy WHERE oid = d.object) THEN
        RETURN NEXT 'DROP ' || d.target;  -- see widening_removal()
    END IF;

    IF d.kind = 'publication relation' THEN
        RETURN QUERY SELECT snowflake_internal.alter_publication(d.object,
                format('ADD TABLE ONLY %s%s%s', d.tbl,
                    (SELECT ' (' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')'
                        FROM pg_attribute WHERE attrelid = d.tbl AND attnum = ANY (prattrs)),
                    ' WHERE (' || substring(d.definition FROM '^SELECT (.+)') || ')'))
            FROM pg_publication_rel WHERE oid = d.object;
    ELSIF tablespace IS NOT NULL THEN
        RETURN NEXT format('SET LOCAL default_tablespace = %L', tablespace);
        RETURN NEXT creation;
        RETURN NEXT 'SET LOCAL default_tablespace = ''''';
    ELSIF d.kind <> 'table column' THEN  -- which is added as its table is rewritten
        RETURN NEXT creation;
    END IF;
END
$$;
COMMENT ON FUNCTION widening_creation IS
    'the statements that bring a dependent back, without its properties';

CREATE OR REPLACE FUNCTION widening_removal(d dependent) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF d.handling = 'replaced' THEN
        -- The function's body becomes a string, which depends on nothing. It is not simply dropped
        -- or emptied, because a constraint or an index may call it during a rewrite.
        RETURN (SELECT format('%sAS %L', left(pg_get_functiondef(d.object), -length(body) - 1),
                CASE WHEN body LIKE 'RETURN%' THEN 'SELECT' || substring(body FROM '^RETURN(.*)')
                    ELSE substring(body FROM '^BEGIN ATOMIC(.*)END$') END)
            FROM pg_get_function_sqlbody(d.object) body);
    ELSIF (SELECT relispartition FROM pg_class WHERE oid = d.index) THEN
        RETURN NULL;  -- it goes with its parent
    END IF;

    CASE d.kind
    WHEN 'table constraint' THEN
        RETURN (SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', d.tbl, conname)
            FROM pg_constraint WHERE oid = d.object);
    WHEN 'table column' THEN
        RETURN (SELECT format('ALTER TABLE %s DROP COLUMN %I', d.tbl, attname)
            FROM pg_attribute WHERE attrelid = d.tbl AND attnum = d.part);
    WHEN 'default value' THEN
        RETURN (SELECT format('ALTER TABLE %s ALTER COLUMN %I DROP DEFAULT',
                snowflake_internal.only_table(d.tbl), attname)
            FROM pg_attrdef JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum
            WHERE oid = d.object);
    WHEN 'policy' THEN
        -- Without a restrictive policy, code that runs meanwhile would see rows that it hides.
        RETURN (SELECT CASE WHEN polpermissive THEN 'DROP ' || d.target
                ELSE concat('ALTER ', d.target,
                    CASE WHEN polqual IS NOT NULL THEN ' USING (false)' END,
                    CASE WHEN polwithcheck IS NOT NULL THEN ' WITH CHECK (false)' END) END
            FROM pg_policy WHERE oid = d.object);
    WHEN 'publication relation' THEN
        RETURN snowflake_internal.alter_publication(d.object, 'DROP TABLE ONLY ' || d.tbl);
    ELSE
        RETURN 'DROP ' || d.target;
    END CASE;
END
$$;
COMMENT ON FUNCTION widening_removal IS
    'the statement that takes a dependent out of the way, or NULL if it goes with its parent';
