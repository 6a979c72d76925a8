-- The marker of lastval.h. Default privileges must not open it to anyone.
CREATE SEQUENCE key_without_lastval START 31415926535897932 CACHE 1000 CYCLE;
DO $$
BEGIN
    EXECUTE (SELECT 'REVOKE ALL ON SEQUENCE snowflake_internal.key_without_lastval FROM PUBLIC' ||
            coalesce(string_agg(DISTINCT ', ' || grantee::regrole, ''), '')
        FROM pg_class, aclexplode(relacl)
        WHERE oid = 'snowflake_internal.key_without_lastval'::regclass
            AND grantee NOT IN (0, relowner));
END
$$;
COMMENT ON SEQUENCE key_without_lastval IS
    'makes lastval() fail after a key that it does not know, instead of giving an older one';
