-- How a materialized view keeps its rows while it is dropped and created again.
--
-- They wait in a table that never outlives the transaction, so no other connection sees it. It is
-- unlogged, so no publication has it. The statements themselves ask whether the view has data,
-- since a dry run's script may run later or elsewhere.

CREATE OR REPLACE FUNCTION fill_materialized_view(view regclass, source regclass) RETURNS bigint
    AS 'MODULE_PATHNAME', 'pg_snowflake_fill_materialized_view' LANGUAGE C STRICT;
COMMENT ON FUNCTION fill_materialized_view IS
    'gives a new materialized view the rows of a new table, and returns their number';

CREATE OR REPLACE FUNCTION waiting_table(d dependent, number bigint) RETURNS text STABLE
    RETURN format('%s.%I', (d).schema::regnamespace,
        free_name((d).schema, 'snowflake_widen_' || number::text, '_rows'));
COMMENT ON FUNCTION waiting_table IS
    'the name of the table for the rows of a materialized view, given its place in the plan';

-- A value waits as text if the plan drops its type: a retired domain, or the row type of a view.
CREATE OR REPLACE FUNCTION saving_rows(d dependent, waiting text, new_types jsonb) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    columns text := (
        SELECT string_agg('old.' || quote_ident(attname) || CASE WHEN new_types ? base.oid::text
            OR (SELECT relkind IN ('v', 'm') FROM pg_class WHERE oid = base.typrelid)
            THEN '::text' ELSE '' END, ', ' ORDER BY attnum)
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
        JOIN pg_type base ON base.oid = coalesce(nullif(t.typelem, 0), t.oid)
        WHERE attrelid = d.object AND attnum > 0);
    tablespace name := (SELECT spcname FROM pg_class c JOIN pg_tablespace t ON t.oid = reltablespace
        WHERE c.oid = d.object);
BEGIN
    RETURN format('DO %L', format(
        'BEGIN IF (SELECT relispopulated FROM pg_class WHERE oid = %L::regclass) THEN %s '
            'CREATE UNLOGGED TABLE %s USING heap%s AS SELECT %s FROM %s old; %s; END IF; END',
        d.object::regclass,
        snowflake_internal.demand_extension('keep the rows of ' || d.object::regclass),
        waiting, ' TABLESPACE ' || quote_ident(tablespace), columns, d.object::regclass,
        snowflake_internal.revocation('TABLE ' || waiting,
            snowflake_internal.default_grantees(d.schema, 'r'::"char"))));
END
$$;
COMMENT ON FUNCTION saving_rows IS 'the statement that copies the rows of a materialized view';

CREATE OR REPLACE FUNCTION restoring_rows(d dependent, waiting text) RETURNS text STABLE
    RETURN format('DO %L', format('BEGIN IF to_regclass(%L) IS NOT NULL THEN %s '
            'PERFORM snowflake_internal.fill_materialized_view(%L, %1$L); DROP TABLE %1$s; '
            'END IF; END',
        waiting, demand_extension('keep the rows of ' || (d).object::regclass::text),
        (d).object::regclass));
COMMENT ON FUNCTION restoring_rows IS 'the statement that gives a materialized view its rows back';
