-- Release 1.0's event triggers would run inside this script's commands. They refer to the install
-- schema by the name that it had when they were created, which may now be another schema's.
-- Dropping an event trigger fires none.
DROP EVENT TRIGGER segment_keep_parked, segment_forget_dropped;

