-- The doctor on the coordinator of Citus, where it speaks for all nodes.

CREATE OR REPLACE FUNCTION has_citus_generators() RETURNS boolean
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT snowflake_internal.citus_group() IS NOT NULL AND EXISTS (
        SELECT FROM unnest('{snowflake_id, snowflake_nextval, snowflake_sharded_id, segment_id,
            segment_nextval, segment_dated}'::name[]) name,
            snowflake_internal.columns_using('pg_proc', snowflake_internal.own_function(name))
        WHERE tbl IN (SELECT snowflake_internal.citus_relations()))
$$;
COMMENT ON FUNCTION has_citus_generators IS 'whether a table of Citus has one in a default';

CREATE OR REPLACE FUNCTION node_facts(layouts text[]) RETURNS jsonb
    LANGUAGE sql SET search_path = pg_catalog, pg_temp SET quote_all_identifiers = off
AS $$
    SELECT jsonb_build_object(
        'workers', (SELECT jsonb_object_agg(layout,
                snowflake_internal.worker_in(snowflake_internal.to_layout(layout)))
            FROM unnest(layouts) layout, snowflake_internal.layout_facts(layout)
            WHERE worker_bits > 0),
        'bindings', (SELECT jsonb_object_agg(seq::text, concat_ws(' ', generator, layout))
            FROM snowflake_internal.citus_sequences() seq, snowflake_internal.binding(seq)))
$$;
COMMENT ON FUNCTION node_facts IS 'what the doctor compares between the nodes of Citus';

CREATE OR REPLACE FUNCTION node_report(layouts text[]) RETURNS jsonb
    RETURN node_facts(layouts) || jsonb_build_object(
        'rows', (SELECT jsonb_agg(d) FROM @extschema@.snowflake_doctor() d));
COMMENT ON FUNCTION node_report IS 'what a worker answers to the coordinator''s doctor';

-- Citus connects as the caller, and outside the caller's transaction. It waits for one silent node
-- after another.
CREATE OR REPLACE FUNCTION ask_nodes(nodes text[], query text)
    RETURNS TABLE (node text, has_answered boolean, answer text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    SET citus.node_connection_timeout = '2s' SET client_min_messages = error
AS $$
BEGIN
    RETURN QUERY SELECT format('%s:%s', node_name, node_port), success, result
    FROM (
        SELECT array_agg(nodename), array_agg(nodeport), array_agg(query)
        FROM pg_catalog.pg_dist_node WHERE format('%s:%s', nodename, nodeport) = ANY (nodes)
    ) asked (names, ports, queries), pg_catalog.master_run_on_worker(names, ports, queries, true);
END
$$;
COMMENT ON FUNCTION ask_nodes IS 'the one value that a query gives on some nodes, or its error';

-- A node is first asked for its release, since without the extension any role could have made a
-- schema with the name of ours. A node that was asked asks nobody, even if it takes itself for the
-- coordinator.
CREATE OR REPLACE FUNCTION doctor_nodes(layouts text[])
    RETURNS TABLE (severity text, object text, problem text, remedy text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    own_group CONSTANT integer := snowflake_internal.citus_group();
    release text;
    own jsonb;
BEGIN
    IF own_group IS NULL OR starts_with(current_setting('application_name'), 'citus_run_command')
    THEN
        RETURN;
    END IF;

    RETURN QUERY SELECT 'error', 'node ' || node,
        'runs beside this server: this one is a promoted standby or a copy of that node, and both '
            'would give the same values',
        snowflake_internal.advice('Stop one of them. If this one stays, call citus_update_node().')
    FROM snowflake_internal.ask_nodes(
        ARRAY(SELECT format('%s:%s', nodename, nodeport) FROM pg_catalog.pg_dist_node
            WHERE groupid = own_group AND noderole = 'primary' AND NOT pg_is_in_recovery()),
        'SELECT EXTRACT(epoch FROM pg_catalog.pg_postmaster_start_time()) '
            'WHERE NOT pg_catalog.pg_is_in_recovery()')
    WHERE has_answered AND answer NOT IN ('', extract(epoch FROM pg_postmaster_start_time())::text);
    IF own_group > 0 THEN
        RETURN;
    END IF;

    release := (SELECT extversion FROM pg_extension WHERE extname = 'pg_snowflake');
    own := snowflake_internal.node_facts(layouts);

    RETURN QUERY WITH releases AS MATERIALIZED (
        SELECT * FROM snowflake_internal.ask_nodes(
            ARRAY(SELECT format('%s:%s', nodename, nodeport) FROM pg_catalog.pg_dist_node
                WHERE groupid <> 0 AND noderole = 'primary' AND isactive),
            'SELECT extversion FROM pg_catalog.pg_extension '
                'WHERE extname OPERATOR(pg_catalog.=) ''pg_snowflake''')
    ), answers AS MATERIALIZED (
        SELECT * FROM snowflake_internal.ask_nodes(
            ARRAY(SELECT node FROM releases WHERE has_answered AND answer = release),
            format('SELECT snowflake_internal.node_report(ARRAY[%s]::pg_catalog.text[])',
                (SELECT string_agg(quote_literal(layout), ', ') FROM unnest(layouts) layout)))
    ), reports AS MATERIALIZED (
        SELECT node, jsonb_strip_nulls(answer::jsonb) AS report FROM answers WHERE has_answered
    ), twins AS (
        SELECT worker, first_value(label) OVER (
            PARTITION BY layout, worker ORDER BY node COLLATE "C" NULLS FIRST) AS first, label
        FROM (
            SELECT node, 'node ' || node, report FROM reports
            UNION ALL
            SELECT NULL, 'the coordinator', jsonb_strip_nulls(own)
        ) nodes (node, label, report), jsonb_each_text(report -> 'workers') ids (layout, worker)
    )
    SELECT 'warning', 'node ' || node, 'was not checked: ' || answer, snowflake_internal.advice(
        'Check that the node runs, and that Citus can connect to it as this role.')
    FROM (TABLE releases UNION ALL TABLE answers) asked WHERE NOT has_answered
    UNION ALL
    SELECT 'error', 'node ' || node,
        format('has another release: its pg_snowflake is %s, and the coordinator''s is %s',
            coalesce(nullif(answer, ''), 'missing'), release),
        snowflake_internal.advice('Install the same files on every node. Then create or update '
            'the extension on that one, after SET citus.enable_ddl_propagation = off.')
    FROM releases WHERE has_answered AND answer <> release
    UNION ALL
    SELECT DISTINCT 'error', label,
        format('has the worker id of another node: %s has %s too', first, worker),
        snowflake_internal.advice('Set no worker id on any node, or give each node its own. Until '
            'the ids differ, calls that make Snowflake IDs fail.')
    FROM twins WHERE label <> first
    UNION ALL
    SELECT 'error', format('sequence %s on node %s', seq, node),
        format('has another binding: it is %s there, and %s on the coordinator',
            theirs, ours),
        format('SELECT %s;', CASE ours
            WHEN 'native' THEN snowflake_internal.own_call('snowflake_unbind', seq, 'false')
            WHEN 'segment' THEN snowflake_internal.own_call('segment_bind', seq)
            ELSE snowflake_internal.own_call(
                'snowflake_bind', seq, substring(ours FROM ' (.*)'), 'false') END)
    FROM reports, jsonb_each_text(report -> 'bindings') bindings (seq, theirs),
        jsonb_extract_path_text(own, 'bindings', seq) ours
    WHERE theirs <> ours
    UNION ALL
    SELECT r.severity, format('%s on node %s', r.object, node), r.problem,
        snowflake_internal.advice('On that node: ' || regexp_replace(r.remedy, '^-- ', ''))
    FROM reports, jsonb_to_recordset(report -> 'rows')
        r (severity text, object text, problem text, remedy text);
END
$$;
COMMENT ON FUNCTION doctor_nodes IS
    'the doctor''s rows of every worker, and its check that the nodes agree';
