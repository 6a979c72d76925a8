-- The privileges of functions and views in a new database. An update leaves them as users have set
-- them. A GRANT there would also record users' grants as the extension's own, and dumps would then
-- leave them out.

-- Default privileges may have given these to other roles than PUBLIC.
DO $$
DECLARE
    revocation text;
BEGIN
    FOR revocation IN
        SELECT format('REVOKE ALL ON FUNCTION %s FROM %s', oid::regprocedure,
            role_spelling(grantee))
        FROM pg_proc, aclexplode(coalesce(proacl, acldefault('f', proowner)))
        WHERE oid IN (own_function('snowflake_advance'), own_function('snowflake_rewind'),
            own_function('segment_repark')) AND grantee <> proowner
    LOOP
        EXECUTE revocation;
    END LOOP;
END
$$;

REVOKE ALL ON FUNCTION @extschema@.snowflake_status_rows(), @extschema@.segment_status_rows()
    FROM PUBLIC;
GRANT EXECUTE ON FUNCTION @extschema@.snowflake_status_rows(), @extschema@.segment_status_rows()
    TO pg_monitor;
GRANT SELECT ON @extschema@.snowflake_status, @extschema@.segment_status TO pg_monitor;

-- The view's trigger runs with its caller's rights, so the table's privileges still apply.
GRANT SELECT, INSERT ON @extschema@.segment_attachment TO PUBLIC;
