-- From here on, a function or an operator that another role has put in the install schema is
-- never a candidate. So every object of the extension is named with its schema.
SET LOCAL search_path = pg_catalog, pg_temp;

