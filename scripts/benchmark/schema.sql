CREATE SEQUENCE native;
CREATE SEQUENCE cached CACHE 1000;
CREATE SEQUENCE segment;
CREATE SEQUENCE remote;
CREATE SEQUENCE other;

-- The common PL/pgSQL recipe: milliseconds, a shard number, and a sequence modulo 1,024.
CREATE FUNCTION plpgsql_id() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint - 1314220021721) << 23
        | (5 << 10) | (nextval('other') % 1024);
END
$$;

-- Made in one go, these have consecutive OIDs, by which pgbench can pick one.
DO $$
BEGIN
    FOR n IN 1..1000 LOOP
        EXECUTE format('CREATE SEQUENCE many_%s', n);
    END LOOP;
END
$$;
