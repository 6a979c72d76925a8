-- The records that the steps of a widening pass on. ../README.md introduces the steps.

-- A key, or a column that its values reach.
CREATE TYPE key_column AS (
    rel regclass,
    attnum smallint,
    attname name,
    type regtype,
    is_narrow boolean,  -- it is smallint or integer, or a domain over one
    is_inherited boolean
);
COMMENT ON TYPE key_column IS 'a column that holds a key';

-- A narrow domain. If columns other than the keys use it, it stays for them, and the keys get a
-- copy with a new name. Otherwise it is "retired": it is renamed and dropped, and the copy takes
-- its name.
CREATE TYPE key_domain AS (
    type regtype,
    depth integer,  -- how many domains lie under it
    new_name text,
    retired_name name  -- NULL if it stays
);
COMMENT ON TYPE key_domain IS 'a domain that gets a copy over bigint';

-- An object that depends on a narrow column or a retired domain, directly or not. Its handling is:
--
--   recreated  The plan drops it, and creates it again.
--   replaced   A function. The plan gives it a body that depends on nothing, and then its own.
--   rebuilt    PostgreSQL drops and creates it, as a part of ALTER TABLE.
--   inherited  It is dropped and created with the matching object of a parent table.
CREATE TYPE dependent AS (
    catalog regclass,  -- these three are as in pg_depend
    object oid,
    part integer,
    needed_by text[],  -- the object_key() of each of its own dependents
    height integer,  -- 0 with no dependents, else 1 more than their highest; NULL on a cycle
    kind text,  -- as pg_identify_object() has it
    target text,  -- what follows COMMENT ON
    tbl regclass,  -- the table or view that it is on
    index regclass,  -- if it is an index, or a constraint that has one
    schema oid,  -- if creating it needs the right to create there
    owner oid,  -- if it has its own
    handling text,
    definition text,  -- the statement that creates it, if that has to be run or checked
    result_types oid[],  -- the future types of a view's columns, or of its expressions
    overflows boolean,  -- it will cast a key, or what it compares with one, to a narrow type
    error text,  -- why PostgreSQL will refuse the definition
    creator oid  -- the role that is to create it, or NULL for the caller: see rights.sql
);
COMMENT ON TYPE dependent IS 'an object that a widening drops and creates again';

-- new_types maps the column_key() of each narrow column to the OID of its future type, as text. The
-- copy of a domain has no OID yet. So a column that gets a copy maps to the old domain if that is
-- retired, and to bigint otherwise. Each retired domain's OID also maps to itself.
CREATE TYPE widening AS (
    columns key_column[],
    narrow key_column[],
    domains key_domain[],
    new_names jsonb,  -- the new_name of each domain, under its OID
    new_types jsonb,
    dependents dependent[],
    sequences regclass[]  -- of the columns
);
COMMENT ON TYPE widening IS 'the plan of a widening';

-- A column that gets the values of a sequence, or with no `seq` of a generator. A sequence that
-- feeds no column is there with none. `last_id` is the highest key to come.
CREATE TYPE key_holder AS (
    seq regclass,
    rel regclass,
    attnum smallint,
    attname name,
    is_generated boolean,  -- it has the values at first hand
    is_inherited boolean,
    last_id bigint
);
COMMENT ON TYPE key_holder IS 'a column that will hold large keys';

CREATE TYPE finding AS (object text, problem text, remedy text);
COMMENT ON TYPE finding IS 'a blocker or a warning, in full sentences';

CREATE TYPE step AS (statement text, progress text);
COMMENT ON TYPE step IS 'a statement, and the notice that goes before it';
