-- Any text as printable ASCII, as the columns of onceward_outbox_jobs hold it.
CREATE FUNCTION onceward_outbox_escape(plain text) RETURNS text LANGUAGE plpgsql STABLE STRICT AS $$
BEGIN
    IF plain COLLATE "C" !~ '[^ -$&-~]' THEN
        RETURN plain;
    END IF;
    RETURN (
        SELECT string_agg(CASE WHEN byte BETWEEN 32 AND 126 AND byte <> 37 THEN chr(byte)
                               ELSE '%' || upper(to_hex(byte)) END, '' ORDER BY place)
        FROM convert_to(plain, 'UTF8') AS bytes, generate_series(0, length(bytes) - 1) AS place,
             get_byte(bytes, place) AS byte);
END $$;

-- Queues a request in the caller's transaction, and gives its row's id.
CREATE FUNCTION onceward_queue(
    name text DEFAULT NULL, url text DEFAULT NULL, body text DEFAULT NULL, method text DEFAULT NULL,
    headers jsonb DEFAULT NULL, scope text DEFAULT NULL, in_order text DEFAULT NULL,
    delay interval DEFAULT NULL, valid_for interval DEFAULT NULL, context text DEFAULT NULL
) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    parts text[] := regexp_match(lower(url COLLATE "C"),
        '^(https?)://([a-z0-9._-]{1,255}|\[[0-9a-f:]{2,45}\])(?::([1-9][0-9]{0,4}))?(?:[/?]|$)');
    verb text := upper(coalesce(method, 'POST') COLLATE "C");
    mistake text;
    encoded text;
BEGIN
    mistake := CASE
        WHEN coalesce(octet_length(convert_to(name, 'UTF8')), 0) NOT BETWEEN 1 AND 512
            OR name ~ '[\x01-\x1f\x7f-\x9f]'
            THEN 'name must be 1 to 512 bytes, without control characters'
        WHEN octet_length(convert_to(scope, 'UTF8')) NOT BETWEEN 1 AND 512 OR scope ~ '[\x01-\x1f\x7f-\x9f]'
            THEN 'scope must be 1 to 512 bytes, without control characters'
        WHEN octet_length(convert_to(in_order, 'UTF8')) NOT BETWEEN 1 AND 255 OR in_order ~ '[\x01-\x1f\x7f-\x9f]'
            THEN 'in_order must be 1 to 255 bytes, without control characters'
        WHEN parts IS NULL OR parts[3]::integer > 65535 OR url ~ '[\x01-\x20\x7f#\\]' OR length(url) > 32768
            THEN 'url must begin with http:// or https:// and a host, and hold no user, space, backslash or #'
        WHEN translate(lower(url), '-_', '') ~ ('[?&]((h?api|access|app|auth|secret|subscription)key|auth'
                '|(api|access|o?auth|private|refresh)?token|(api|client|consumer)?secret|password)=[^&]')
            THEN 'url has a secret in its query; give it to the worker'
        WHEN verb !~ '^[A-Z-]{1,32}$' OR verb IN ('GET', 'HEAD', 'OPTIONS', 'TRACE', 'CONNECT', 'QUERY')
            THEN 'method must be a write, such as POST, PUT, PATCH or DELETE'
        WHEN coalesce(octet_length(body), 0) + coalesce(octet_length(context), 0) > 4194304
            THEN 'body and context may be at most 4 MiB together'
        WHEN delay NOT BETWEEN '0' AND '100 years' THEN 'delay must be between zero and 100 years'
        WHEN valid_for NOT BETWEEN '1 millisecond' AND '100 years'
            THEN 'valid_for must be more than zero, and at most 100 years'
        WHEN jsonb_typeof(headers) <> 'object' OR octet_length(headers::text) > 65536
            THEN 'headers must be a JSON object of at most 64 KiB'
        WHEN EXISTS (SELECT FROM onceward_outbox_sealed)
            THEN 'the outbox is sealed, and SQL cannot encrypt a row'
    END;
    IF mistake IS NULL AND headers IS NOT NULL THEN
        SELECT min(CASE
            WHEN key COLLATE "C" !~ '^[A-Za-z0-9!#$%&''*+.^_`|~-]+$' THEN 'headers has a name that is not valid'
            WHEN jsonb_typeof(value) <> 'string' OR value #>> '{}' ~ '[\x01-\x08\x0a-\x1f\x7f]'
                THEN format('headers: the value of %s must be a string without control characters', key)
            WHEN words IN ('-host-', '-content-length-', '-transfer-encoding-')
                THEN format('headers: %s is set by the worker', key)
            WHEN words !~ 'idempoten' AND words ~ ('^-cookie-$|-(auth|authorization|authentication|jwt|hmac|dpop)-'
                    '|(token|secret|password|passphrase|signature|credentials?|apikey|accesskey)-'
                    '|session-$|api-key')
                OR words ~ 'key-$' AND words !~ ('idempoten|retry|request|partition|cache|routing|dedup|sort|order'
                    '|object|message|operation|transaction|unique|surrogate|websocket|public')
                THEN format('headers: %s is secret; give it to the worker', key) END)
        INTO mistake
        FROM jsonb_each(headers), concat('-', translate(lower(key COLLATE "C"), '_.', '--'), '-') AS words;
    END IF;
    IF mistake IS NULL THEN
        encoded := json_build_object(
            'format', 2, 'audience', 'sql',
            'origin', parts[1] || '://' || parts[2]
                || coalesce(':' || nullif(parts[3], CASE parts[1] WHEN 'http' THEN '80' ELSE '443' END), ''),
            'scope', coalesce(onceward_outbox_escape(scope), ''), 'name', onceward_outbox_escape(name),
            'order_key', onceward_outbox_escape(in_order),
            'delay_ms', coalesce(ceil(date_part('epoch', delay) * 1000), 0)::bigint,
            'valid_ms', ceil(date_part('epoch', valid_for) * 1000)::bigint,
            'request', json_build_object(
                'method', verb, 'url', url, 'headers', headers, 'body', body, 'context', context));
        IF octet_length(encoded) <= 8388608 THEN
            RETURN onceward_outbox_insert(encoded);
        END IF;
        mistake := 'body is over 8 MiB once it is escaped';
    END IF;
    RAISE 'onceward_queue: %', mistake USING ERRCODE = 'invalid_parameter_value';
END $$;

-- It runs as its owner, so it must find only these tables, and nobody may call it until granted.
DO $$
DECLARE
    role text;
BEGIN
    EXECUTE format('ALTER FUNCTION onceward_queue SET search_path = %I, pg_temp', current_schema());
    REVOKE ALL ON FUNCTION onceward_queue FROM PUBLIC;
    FOR role IN
        SELECT grantee::regrole FROM pg_proc, aclexplode(proacl)
        WHERE oid = 'onceward_queue'::regproc AND grantee <> proowner
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION onceward_queue FROM %s', role);
    END LOOP;
END $$;

