-- The first is the marker of lastval.h. Default privileges must not open either to anyone.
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
