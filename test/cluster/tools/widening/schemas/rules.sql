-- Rules, policies, triggers, and functions whose bodies are in the standard's form.
CREATE TABLE tenants (id KEY_SERIAL PRIMARY KEY, name text);
CREATE TABLE notes (tenant KEY_TYPE REFERENCES tenants, body text);
CREATE TABLE log (body text);
INSERT INTO tenants (name) VALUES ('first');
INSERT INTO notes VALUES (1, 'hello');

CREATE RULE logged AS ON UPDATE TO notes WHERE old.tenant <> new.tenant
    DO ALSO INSERT INTO log VALUES (new.tenant::text);
CREATE RULE told AS ON DELETE TO notes
    DO ALSO (UPDATE tenants SET name = NULL WHERE id = old.tenant; NOTIFY gone);
ALTER TABLE notes ENABLE REPLICA RULE logged;
COMMENT ON RULE logged ON notes IS 'who moved';

ALTER TABLE notes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY own ON notes AS RESTRICTIVE FOR UPDATE TO writer, reader
    USING (tenant = current_setting('app.tenant')::bigint) WITH CHECK (tenant > 0);
CREATE POLICY "any tenant" ON log USING (EXISTS (SELECT FROM tenants WHERE id::text = log.body));
COMMENT ON POLICY own ON notes IS 'their own';

CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER listed BEFORE UPDATE OF tenant, body ON notes FOR EACH ROW EXECUTE FUNCTION pass('a''b');
CREATE CONSTRAINT TRIGGER conditional AFTER UPDATE ON notes DEFERRABLE INITIALLY DEFERRED
    FOR EACH ROW WHEN (old.tenant IS DISTINCT FROM new.tenant) EXECUTE FUNCTION pass();
ALTER TABLE notes DISABLE TRIGGER listed, ENABLE ALWAYS TRIGGER conditional;
COMMENT ON TRIGGER listed ON notes IS 'off for now';

CREATE FUNCTION tenant_named(wanted text DEFAULT 'first') RETURNS bigint STABLE
    RETURN (SELECT id FROM tenants WHERE name = wanted);
CREATE PROCEDURE clear(which bigint, OUT gone bigint) BEGIN ATOMIC
    UPDATE notes SET body = 'it''s; END' WHERE tenant = which;
    WITH deleted AS (DELETE FROM tenants WHERE id = which RETURNING 1) SELECT count(*) FROM deleted;
END;
CREATE FUNCTION add_tenant() RETURNS void BEGIN ATOMIC
    INSERT INTO tenants (name) VALUES ('next') ON CONFLICT ON CONSTRAINT tenants_pkey DO NOTHING;
END;
ALTER FUNCTION tenant_named OWNER TO keeper;
REVOKE EXECUTE ON FUNCTION tenant_named FROM PUBLIC;
SECURITY LABEL FOR "any" ON FUNCTION tenant_named IS 'trusted';
COMMENT ON PROCEDURE clear IS 'empties a tenant';
ALTER TABLE notes ALTER tenant SET DEFAULT tenant_named();
ALTER TABLE notes ADD CHECK (tenant >= 0 AND tenant_named('nobody') IS NULL) NOT VALID;
CREATE TABLE visits (at date CHECK (tenant_named() > 0));

CREATE STATISTICS tuned ON tenant, body FROM notes;
ALTER STATISTICS tuned SET STATISTICS 12;
CREATE STATISTICS theirs ON (tenant + 1), body FROM notes;
ALTER STATISTICS theirs OWNER TO keeper;
CREATE INDEX by_bucket ON notes ((tenant % 16));
ALTER INDEX by_bucket ALTER 1 SET STATISTICS 300;
