
-- Default privileges may have given these tables to everyone, or to the roles
-- under which Supabase, Neon and PostgREST serve a schema over HTTP.
DO $$
DECLARE
    granted record;
BEGIN
    FOR granted IN
        SELECT DISTINCT c.oid::regclass AS relation, coalesce(quote_ident(rolname), 'PUBLIC') AS role
        FROM pg_class c CROSS JOIN aclexplode(relacl) LEFT JOIN pg_roles r ON r.oid = grantee
        WHERE relname LIKE 'onceward\_%' AND pg_table_is_visible(c.oid)
            AND grantee <> relowner AND pg_has_role(relowner, 'USAGE')
            AND (grantee = 0 OR rolname IN ('anon', 'anonymous', 'authenticated', 'web_anon'))
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', granted.relation, granted.role);
    END LOOP;
END $$;
