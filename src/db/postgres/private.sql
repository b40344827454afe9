
-- Default privileges may have given these objects to everyone, or to the roles
-- under which Supabase, Neon and PostgREST serve a schema over HTTP.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT DISTINCT format('REVOKE ALL ON %s FROM %s CASCADE', object, coalesce(quote_ident(rolname), 'PUBLIC'))
        FROM (
            SELECT oid::regclass::text, relname, relowner, relacl
            FROM pg_class WHERE pg_table_is_visible(oid)
            UNION ALL
            SELECT 'FUNCTION ' || oid::regprocedure, proname, proowner, proacl
            FROM pg_proc WHERE pg_function_is_visible(oid)
        ) AS ours (object, name, owner, acl)
        CROSS JOIN aclexplode(acl) LEFT JOIN pg_roles ON pg_roles.oid = grantee
        WHERE starts_with(name, 'onceward_') AND grantee <> owner AND pg_has_role(owner, 'USAGE')
            AND (rolname IN ('anon', 'anonymous', 'authenticated', 'web_anon')
                OR grantee = 0 AND NOT starts_with(object, 'FUNCTION'))
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
