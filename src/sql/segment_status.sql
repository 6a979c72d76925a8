-- The joins leave out the slots of sequences that have been dropped or rewritten since.
CREATE OR REPLACE VIEW @extschema@.segment_status AS
SELECT slot.relid::regclass AS seq,
    CASE WHEN a.seq IS NULL THEN 'local' ELSE array_to_string(a.servers, ', ') END AS source,
    a.key, slot.range_size, slot.values_left, slot.refills, slot.stalls,
    ((CASE WHEN s.seqincrement > 0 THEN slot.last_value::numeric - s.seqmin
        ELSE s.seqmax::numeric - slot.last_value END + 1)
        / (s.seqmax::numeric - s.seqmin + 1))::double precision AS used_share
FROM @extschema@.segment_status_rows() slot
JOIN pg_class c ON c.oid = slot.relid AND c.relfilenode = slot.file
JOIN pg_sequence s ON s.seqrelid = slot.relid
LEFT JOIN snowflake_internal.segment_attachment a ON a.seq::oid = slot.relid;
COMMENT ON VIEW @extschema@.segment_status IS
    'each sequence of this database that is in the shared cache';

