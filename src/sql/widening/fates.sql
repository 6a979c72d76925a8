-- Widening, part 7: what becomes of each dependent, and whether its definition will still work.

-- ALTER TABLE builds a partition's index anew from its parent's, under the default name. Whatever
-- the partition's index had of its own is then lost.
CREATE FUNCTION snowflake_internal.index_has_extras(index regclass) RETURNS boolean
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pg_attribute WHERE attrelid = index AND attstattarget >= 0)
        OR EXISTS (SELECT FROM pg_depend
            WHERE classid = 'pg_class'::regclass AND objid = index AND deptype = 'x')
        OR EXISTS (
            SELECT FROM pg_inherits
            JOIN pg_class parent ON parent.oid = inhparent
            JOIN pg_class child ON child.oid = inhrelid
            JOIN pg_index ON indexrelid = inhrelid
            JOIN pg_class partition ON partition.oid = indrelid
            LEFT JOIN pg_constraint c ON conrelid = indrelid AND conindid = inhrelid
                AND contype <> 'f'
            WHERE inhparent = index AND (indisclustered OR indisreplident
                OR (child.reloptions, child.reltablespace)
                    IS DISTINCT FROM (parent.reloptions, parent.reltablespace)
                OR child.relname <> partition.relname || '_' || CASE contype WHEN 'p' THEN 'pkey'
                    ELSE (SELECT string_agg(attname, '_' ORDER BY attnum) FROM pg_attribute
                            WHERE attrelid = inhrelid)
                        || CASE contype WHEN 'u' THEN '_key' ELSE '_idx' END
                    END
                OR obj_description(inhrelid, 'pg_class') IS NOT NULL
                OR obj_description(c.oid, 'pg_constraint') IS NOT NULL
                OR snowflake_internal.index_has_extras(inhrelid::regclass)));
END
$$;
COMMENT ON FUNCTION snowflake_internal.index_has_extras(regclass) IS
    'whether ALTER TABLE would lose a property of an index, or of its partitions'' indexes';

CREATE FUNCTION snowflake_internal.rebuild_loses_something(d snowflake_internal.dependent)
    RETURNS boolean
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    CASE
    WHEN d.index IS NOT NULL THEN
        RETURN snowflake_internal.index_has_extras(d.index);
    WHEN d.kind = 'statistics object' THEN
        RETURN EXISTS (SELECT FROM pg_statistic_ext WHERE oid = d.object
            AND (stxstattarget >= 0 OR pg_get_userbyid(stxowner) <> current_user));
    WHEN d.kind = 'default value' THEN
        RETURN EXISTS (SELECT FROM pg_attrdef, pg_get_expr(adbin, 0) expression
            WHERE oid = d.object AND snowflake_internal.wide_default(expression) <> expression);
    ELSE
        RETURN false;
    END CASE;
END
$$;
COMMENT ON FUNCTION snowflake_internal.rebuild_loses_something(snowflake_internal.dependent) IS
    'whether PostgreSQL would not bring an object back whole';

CREATE FUNCTION snowflake_internal.rehearse(
    INOUT definition text, new_types jsonb, tbl oid, function oid,
    OUT result_types oid[], OUT overflows boolean
) AS 'MODULE_PATHNAME', 'pg_snowflake_rehearse' LANGUAGE C STABLE STRICT;
COMMENT ON FUNCTION snowflake_internal.rehearse(text, jsonb, oid, oid) IS
    'parses a definition as if the columns had their new types, and adapts its casts to them';

CREATE FUNCTION snowflake_internal.rehearse_dependent(
    d snowflake_internal.dependent, new_types jsonb
) RETURNS TABLE (definition text, result_types oid[], overflows boolean) STABLE
BEGIN ATOMIC
    SELECT * FROM snowflake_internal.rehearse((d).definition, new_types, coalesce((d).tbl::oid, 0),
        CASE (d).catalog WHEN 'pg_proc'::regclass THEN (d).object ELSE 0 END);
END;
COMMENT ON FUNCTION snowflake_internal.rehearse_dependent(snowflake_internal.dependent, jsonb) IS
    'calls rehearse() for a dependent';

-- Reading a definition locks the relations that it names, and a large schema has more of them than
-- the lock table holds. So the body always ends in an error, SF000 if all went well. That rolls
-- back its subtransaction, which releases the locks and keeps the variables.
CREATE FUNCTION snowflake_internal.define_dependent(
    d snowflake_internal.dependent, new_types jsonb, new_names jsonb
) RETURNS snowflake_internal.dependent
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    as_it_is text;
BEGIN
    as_it_is := snowflake_internal.widening_definition(d, new_types, new_names);
    d.definition := as_it_is;
    SELECT * INTO d.definition, d.result_types, d.overflows
        FROM snowflake_internal.rehearse_dependent(d, new_types);
    IF d.fate = 'rebuilt'
        AND (d.definition <> as_it_is OR snowflake_internal.rebuild_loses_something(d))
    THEN
        d.fate := 'remade';
    END IF;
    RAISE SQLSTATE 'SF000';
EXCEPTION
    WHEN SQLSTATE 'SF000' THEN
        RETURN d;
    WHEN syntax_error_or_access_rule_violation OR feature_not_supported OR data_exception
        OR internal_error  -- as for a relation that has just been dropped
    THEN
        d.error := SQLERRM;
        RETURN d;
END
$$;
COMMENT ON FUNCTION snowflake_internal.define_dependent(
    snowflake_internal.dependent, jsonb, jsonb
) IS 'a dependent with its definition filled in, or the error that the definition will meet';

CREATE FUNCTION snowflake_internal.changed_view_columns(dependents snowflake_internal.dependent[])
    RETURNS jsonb
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT coalesce(jsonb_object_agg(
            snowflake_internal.column_key(object, attnum), result_types[attnum]::text), '{}')
        FROM unnest(dependents) JOIN pg_attribute ON attrelid = object
        WHERE kind IN ('view', 'materialized view') AND atttypid <> result_types[attnum]);
END
$$;
COMMENT ON FUNCTION snowflake_internal.changed_view_columns(snowflake_internal.dependent[]) IS
    'the columns of views that get other types, in the form of new_types';

-- The levels are taken from the columns upwards, since each one changes the next. A view's columns
-- get new types. And an object that depends on one which the plan drops (it is `undermined`) must
-- be dropped by the plan too, and cannot be left to ALTER TABLE.
CREATE FUNCTION snowflake_internal.widening_dependents(plan snowflake_internal.widening)
    RETURNS SETOF snowflake_internal.dependent
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    new_types jsonb := plan.new_types;
    undermined jsonb := '{}';
    level snowflake_internal.dependent[];
    d snowflake_internal.dependent;
    defined snowflake_internal.dependent[];
BEGIN
    FOR level IN
        SELECT array_agg(ranked ORDER BY target COLLATE "C")
        FROM snowflake_internal.rank_dependents(
            ARRAY(SELECT snowflake_internal.find_dependents(plan))) ranked
        GROUP BY height ORDER BY height DESC
    LOOP
        defined := '{}';
        FOREACH d IN ARRAY level LOOP
            IF d.fate = 'rebuilt'
                AND undermined ? snowflake_internal.object_key(d.catalog::oid, d.object, d.part)
            THEN
                d.fate := 'remade';
            END IF;
            IF d.fate <> 'inherited' THEN
                d := snowflake_internal.define_dependent(d, new_types, plan.new_names);
            END IF;
            defined := array_append(defined, d);
            RETURN NEXT d;
        END LOOP;

        SELECT undermined || coalesce(jsonb_object_agg(above, true), '{}') INTO undermined
            FROM unnest(defined), unnest(needed_by) above WHERE fate <> 'rebuilt';
        new_types := new_types || snowflake_internal.changed_view_columns(defined);
    END LOOP;
END
$$;
COMMENT ON FUNCTION snowflake_internal.widening_dependents(snowflake_internal.widening) IS
    'the dependents of a plan, each after all that it depends on';
