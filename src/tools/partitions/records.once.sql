CREATE TYPE partition_span AS (label text, ids int8range);
COMMENT ON TYPE partition_span IS 'a period''s name, and some or all of its IDs';
