-- Release 1.0's event triggers would run inside this script's commands, and follow the name that
-- the install schema once had. Dropping an event trigger fires none.
DROP EVENT TRIGGER segment_keep_parked, segment_forget_dropped;

