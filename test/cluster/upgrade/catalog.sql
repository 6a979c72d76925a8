-- Everything about the extension's objects that two databases can differ in, without OIDs.
WITH extension AS (
    SELECT * FROM pg_extension WHERE extname = 'pg_snowflake'
), members AS (
    SELECT classid, objid FROM pg_depend, extension
    WHERE refclassid = 'pg_extension'::regclass AND refobjid = extension.oid AND deptype = 'e'
), relations AS (
    SELECT c.*, c.oid::regclass::text AS name
    FROM members JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid
), facts (object, fact) AS (
    SELECT 'extension', (extversion, extrelocatable, extnamespace::regnamespace,
        obj_description(oid, 'pg_extension'))::text
    FROM extension
    UNION ALL
    SELECT relid::regclass::text, 'dumped ' || condition
    FROM extension, unnest(extconfig, extcondition) dumped (relid, condition)
    UNION ALL
    SELECT pg_describe_object(classid, objid, 0), fact
    FROM members, LATERAL (
        SELECT 'member'
        UNION ALL
        SELECT 'comment ' || description FROM pg_description WHERE (classoid, objoid) = (classid, objid)
        UNION ALL
        SELECT 'initial privileges ' || initprivs::text
        FROM pg_init_privs WHERE (classoid, objoid) = (classid, objid)
        UNION ALL
        SELECT 'depends on ' || pg_describe_object(refclassid, refobjid, refobjsubid)
        FROM pg_depend d WHERE (d.classid, d.objid) = (members.classid, members.objid)
    ) about (fact)
    UNION ALL
    SELECT oid::regprocedure::text, (pg_get_functiondef(oid), proacl, proowner::regrole)::text
    FROM members JOIN pg_proc ON classid = 'pg_proc'::regclass AND oid = objid
    UNION ALL
    SELECT nspname, (nspacl, nspowner::regrole)::text
    FROM members JOIN pg_namespace ON classid = 'pg_namespace'::regclass AND oid = objid
    UNION ALL
    SELECT oid::regtype::text, (typinput, typoutput, typreceive, typsend, typlen, typalign,
        typstorage, typacl)::text
    FROM members JOIN pg_type ON classid = 'pg_type'::regclass AND oid = objid
    UNION ALL
    SELECT oid::regoperator::text, (oprcode, oprcom::regoperator, oprnegate::regoperator, oprrest,
        oprjoin, oprcanhash, oprcanmerge)::text
    FROM members JOIN pg_operator ON classid = 'pg_operator'::regclass AND oid = objid
    UNION ALL
    SELECT (castsource::regtype, casttarget::regtype)::text, (castcontext, castmethod)::text
    FROM members JOIN pg_cast ON classid = 'pg_cast'::regclass AND oid = objid
    UNION ALL
    SELECT fdwname, (fdwvalidator::regproc, fdwacl, fdwoptions)::text FROM pg_foreign_data_wrapper
    UNION ALL
    SELECT evtname, (evtevent, evtfoid::regproc, evtenabled, evttags)::text FROM pg_event_trigger
    UNION ALL
    SELECT name, fact
    FROM relations r, LATERAL (
        SELECT (relkind, relacl, relowner::regrole, reloptions, relreplident,
            pg_get_viewdef(r.oid))::text
        UNION ALL
        SELECT (attnum, attname, atttypid::regtype, attnotnull, attacl, atthasdef)::text
        FROM pg_attribute WHERE attrelid = r.oid AND attnum > 0
        UNION ALL
        SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = r.oid
        UNION ALL
        SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = r.oid
        UNION ALL
        SELECT (pg_get_triggerdef(oid), tgenabled, tgisinternal)::text
        FROM pg_trigger WHERE tgrelid = r.oid
        UNION ALL
        SELECT (seqtypid::regtype, seqstart, seqincrement, seqmin, seqmax, seqcache, seqcycle)::text
        FROM pg_sequence WHERE seqrelid = r.oid
    ) about (fact)
)
SELECT object, fact FROM facts
