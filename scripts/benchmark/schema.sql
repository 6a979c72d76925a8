CREATE SEQUENCE native;
CREATE SEQUENCE cached CACHE 1000;
CREATE SEQUENCE segment;
CREATE SEQUENCE remote;
CREATE SEQUENCE other;
CREATE SEQUENCE pgedge;
CREATE SEQUENCE bound_snowflake;
CREATE SEQUENCE bound_segment;

-- The common PL/pgSQL recipe: milliseconds, a shard number, and a sequence modulo 1,024.
CREATE FUNCTION plpgsql_id() RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    RETURN (floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint - 1314220021721) << 23
        | (5 << 10) | (nextval('other') % 1024);
END
$$;
