-- From release 1.1 to 1.2. A database that comes from 1.0 has none of 1.1's internal functions.

ALTER TYPE dependent RENAME ATTRIBUTE fate TO handling;
ALTER TYPE dependent ADD ATTRIBUTE creator oid;
ALTER TYPE widening ADD ATTRIBUTE sequences regclass[];

-- These keep their OIDs, which a running COPY may have looked up.
DO $$
DECLARE
    twin record;
BEGIN
    FOR twin IN
        SELECT oid::regprocedure AS signature, proname FROM pg_proc
        WHERE pronamespace = 'snowflake_internal'::regnamespace AND proname ~ '_twin$'
    LOOP
        EXECUTE format('ALTER FUNCTION %s RENAME TO %I',
            twin.signature, replace(twin.proname, '_twin', '_for_copy'));
    END LOOP;
END
$$;

-- These gain a last argument, whose name and default come with today's code. To drop and create one
-- would lose its grants, and fail under a user's view. A stored call gets the default.
UPDATE pg_proc p SET pronargs = pronargs + 1, proargnames = NULL,
    pronargdefaults = 0, proargdefaults = NULL,
    proargtypes = format('%s %s', proargtypes, 'bool'::regtype::oid)::oidvector
FROM pg_extension e JOIN pg_depend ON refclassid = e.tableoid AND refobjid = e.oid AND deptype = 'e'
WHERE extname = 'pg_snowflake' AND classid = p.tableoid AND objid = p.oid
    AND proname IN ('segment_detach', 'snowflake_bind', 'snowflake_unbind', 'snowflake_widen');

-- These are gone, or have other arguments or results.
DROP FUNCTION IF EXISTS adoption_highest_key, adoption_warn_of_half_identity,
    adoption_widening_blockers, can_hoist, column_sequences, columns_using, constraint_definition,
    constraint_problems, foreign_key_ends, generated_column_definition, generated_column_problems,
    generated_keys, identify_dependent, index_problems, keep_stand_ins_open, library_installed_at,
    partition_check_arguments, partition_check_transaction, partition_create_statements,
    partition_default_blockers, partition_detach_statements, partition_overlap_blockers,
    policy_definition, rebuild_loses_something, rehearse, rehearse_dependent, remaking_problems,
    remarks_of, restore_settings, save_settings, sequence_columns, topmost_widened, view_definition,
    with_quoted_body;
DROP FUNCTION IF EXISTS all_blockers, dependent_blockers, materialized_under, moves_to_end,
    objects_used_by, position_problems, search_path_warnings, widening_blockers;
DROP FUNCTION IF EXISTS computed_defaults, key_named, key_names, lookalike_columns,
    lookalike_functions, name_words, narrow_uses, partman_warnings, plan_for_tables,
    snowflake_bind_blockers;
DROP FUNCTION IF EXISTS column_limits, key_usage;
DROP FUNCTION IF EXISTS column_blockers, row_type_dependents, table_blockers, whole_object;

CREATE TYPE key_holder AS (
    seq regclass, rel regclass, attnum smallint, attname name, is_generated boolean,
    is_inherited boolean, last_id bigint
);
COMMENT ON TYPE key_holder IS 'a column that will hold large keys';

-- These sequences are new, and nobody gets a privilege on them.
CREATE SEQUENCE key_without_lastval START 31415926535897932 CACHE 1000 CYCLE;
CREATE SEQUENCE dropped_counts;
DO $$
DECLARE
    seq regclass;
BEGIN
    FOREACH seq IN ARRAY '{snowflake_internal.key_without_lastval,
        snowflake_internal.dropped_counts}'::regclass[]
    LOOP
        EXECUTE (SELECT format('REVOKE ALL ON SEQUENCE %s FROM PUBLIC', seq) ||
                coalesce(string_agg(DISTINCT ', ' || grantee::regrole, ''), '')
            FROM pg_class, aclexplode(relacl) WHERE oid = seq AND grantee NOT IN (0, relowner));
    END LOOP;
END
$$;
COMMENT ON SEQUENCE key_without_lastval IS
    'makes lastval() fail after a key that it does not know, instead of giving an older one';
COMMENT ON SEQUENCE dropped_counts IS
    'on a worker of a cluster, the highest count of the bound identities that were dropped';
