-- An INSERT into this view queues a request. delay and valid_for are in seconds.
CREATE VIEW IF NOT EXISTS onceward_queue
    (name, url, body, method, headers, scope, in_order, delay, valid_for, context)
AS SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL WHERE 0;

CREATE TRIGGER IF NOT EXISTS onceward_queue_insert INSTEAD OF INSERT ON onceward_queue BEGIN
    SELECT CASE
        WHEN coalesce(length(CAST(NEW.name AS BLOB)), 0) NOT BETWEEN 1 AND 512
            OR NEW.name GLOB control OR instr(NEW.name, char(0))
            THEN RAISE(ABORT, 'onceward_queue: name must be 1 to 512 bytes, without control characters')
        WHEN length(CAST(NEW.scope AS BLOB)) NOT BETWEEN 1 AND 512
            OR NEW.scope GLOB control OR instr(NEW.scope, char(0))
            THEN RAISE(ABORT, 'onceward_queue: scope must be 1 to 512 bytes, without control characters')
        WHEN length(CAST(NEW.in_order AS BLOB)) NOT BETWEEN 1 AND 255
            OR NEW.in_order GLOB control OR instr(NEW.in_order, char(0))
            THEN RAISE(ABORT, 'onceward_queue: in_order must be 1 to 255 bytes, without control characters')
        WHEN EXISTS (
            SELECT 1 FROM json_each('["apikey", "hapikey", "apitoken", "apisecret", "accesstoken", "accesskey",
                "appkey", "auth", "authtoken", "authkey", "oauthtoken", "privatetoken", "refreshtoken", "token",
                "clientsecret", "consumersecret", "secret", "secretkey", "password", "subscriptionkey"]')
            WHERE replace(replace(lower(NEW.url), '-', ''), '_', '') GLOB '*[?&]' || value || '=[^&]*')
            THEN RAISE(ABORT, 'onceward_queue: url has a secret in its query; give it to the worker')
        WHEN NEW.method = '' OR upper(NEW.method) GLOB '*[^A-Z-]*'
            OR upper(NEW.method) IN ('GET', 'HEAD', 'OPTIONS', 'TRACE', 'CONNECT', 'QUERY')
            THEN RAISE(ABORT, 'onceward_queue: method must be a write, such as POST, PUT, PATCH or DELETE')
        WHEN 'blob' IN (typeof(NEW.body), typeof(NEW.context))
            THEN RAISE(ABORT, 'onceward_queue: body and context must be text')
        WHEN coalesce(length(CAST(NEW.body AS BLOB)), 0) + coalesce(length(CAST(NEW.context AS BLOB)), 0) > 4194304
            THEN RAISE(ABORT, 'onceward_queue: body and context may be at most 4 MiB together')
        WHEN length(CAST(json_array(NEW.body || '', NEW.context || '') AS BLOB)) > 8000000
            THEN RAISE(ABORT, 'onceward_queue: body is over 8 MiB once it is escaped')
        WHEN NEW.delay NOT BETWEEN 0 AND 3153600000
            THEN RAISE(ABORT, 'onceward_queue: delay must be a number of seconds, between zero and 100 years')
        WHEN NEW.valid_for NOT BETWEEN 0.001 AND 3153600000
            THEN RAISE(ABORT, 'onceward_queue: valid_for must be a number of seconds, more than zero and at most 100 years')
        WHEN CASE WHEN NEW.headers IS NULL THEN 0 WHEN NOT json_valid(NEW.headers) THEN 1
                  ELSE json_type(NEW.headers) <> 'object' OR length(NEW.headers) > 65536 END
            THEN RAISE(ABORT, 'onceward_queue: headers must be a JSON object of at most 64 KiB')
        WHEN EXISTS (SELECT 1 FROM onceward_outbox_sealed)
            THEN RAISE(ABORT, 'onceward_queue: the outbox is sealed, and SQL cannot encrypt a row')
    END FROM (SELECT '*[' || char(1) || '-' || char(31) || char(127) || '-' || char(159) || ']*' AS control);

    SELECT CASE
        WHEN key = '' OR key GLOB '*[^A-Za-z0-9!#$%&''*+.^_`|~-]*'
            THEN RAISE(ABORT, 'onceward_queue: headers has a name that is not valid')
        WHEN type <> 'text' OR instr(atom, char(0))
            OR replace(atom, char(9), '') GLOB '*[' || char(1) || '-' || char(31) || char(127) || ']*'
            THEN RAISE(ABORT, 'onceward_queue: headers: each value must be a string without control characters')
        WHEN words IN ('-host-', '-content-length-', '-transfer-encoding-')
            THEN RAISE(ABORT, 'onceward_queue: headers: Host, Content-Length and Transfer-Encoding are set by the worker')
        WHEN words NOT GLOB '*idempoten*' AND EXISTS (
            SELECT 1 FROM json_each('["*-auth-*", "*-authorization-*", "*-authentication-*", "*-jwt-*", "*-hmac-*",
                "*-dpop-*", "-cookie-", "*token-*", "*secret-*", "*password-*", "*passphrase-*",
                "*signature-*", "*credential-*", "*credentials-*", "*apikey-*", "*accesskey-*",
                "*session-", "*api-key*"]')
            WHERE words GLOB value)
            OR words GLOB '*key-' AND NOT EXISTS (
            SELECT 1 FROM json_each('["idempoten", "retry", "request", "partition", "cache", "routing", "dedup", "sort",
                "order", "object", "message", "operation", "transaction", "unique", "surrogate", "websocket", "public"]')
            WHERE instr(words, value))
            THEN RAISE(ABORT, 'onceward_queue: headers: one is secret; give it to the worker')
    END FROM (SELECT key, type, atom, '-' || replace(replace(lower(key), '_', '-'), '.', '-') || '-' AS words
              FROM json_each(NEW.headers));

    INSERT INTO onceward_outbox_requests (request)
    SELECT json_set(
        -- These three are percent-encoded.
        (SELECT json_group_object(key, iif(atom GLOB '*[^ -$&-~]*', (
             WITH RECURSIVE escaped (rest, done) AS (
                 SELECT CAST(atom AS BLOB), ''
                 UNION ALL
                 SELECT substr(rest, 2), done || iif(hex(substr(rest, 1, 1)) BETWEEN '20' AND '7E'
                     AND hex(substr(rest, 1, 1)) <> '25', CAST(substr(rest, 1, 1) AS TEXT), '%' || hex(substr(rest, 1, 1)))
                 FROM escaped WHERE length(rest) > 0)
             SELECT done FROM escaped ORDER BY length(done) DESC LIMIT 1), atom))
         FROM json_each(json_object('scope', coalesce(NEW.scope || '', ''), 'name', NEW.name || '',
                                    'order_key', NEW.in_order || ''))),
        '$.format', 2, '$.audience', 'sql',
        '$.origin', CASE
            WHEN NEW.url IS NULL OR scheme NOT IN ('http://', 'https://') OR length(host) NOT BETWEEN 1 AND 261
                OR host GLOB '*[^]a-z0-9._:[-]*' OR host GLOB ':*' OR host GLOB '*:' OR host GLOB '[^[]*:*[^0-9]*'
                OR rtrim(host, '0123456789') GLOB '*:' AND (port GLOB '0*' OR CAST(port AS REAL) > 65535)
                OR NEW.url GLOB '*[' || char(1) || '- #\' || char(127) || ']*' OR length(NEW.url) > 32768
                THEN RAISE(ABORT, 'onceward_queue: url must begin with http:// or https:// and a host, and hold no user, space, backslash or #')
            WHEN scheme || host GLOB 'http://*:80' THEN scheme || substr(host, 1, length(host) - 3)
            WHEN scheme || host GLOB 'https://*:443' THEN scheme || substr(host, 1, length(host) - 4)
            ELSE scheme || host END,
        '$.delay_ms', CAST(round(coalesce(NEW.delay, 0) * 1000) AS INTEGER),
        '$.valid_ms', CAST(round(NEW.valid_for * 1000) AS INTEGER),
        '$.request', json_object('method', upper(coalesce(NEW.method, 'POST')), 'url', NEW.url || '',
            'headers', json(NEW.headers), 'body', NEW.body || '', 'context', NEW.context || ''))
    FROM (SELECT scheme, host, substr(host, length(rtrim(host, '0123456789')) + 1) AS port
          FROM (SELECT scheme, substr(rest, 1, instr(replace(rest, '?', '/') || '/', '/') - 1) AS host
                FROM (SELECT lower(substr(NEW.url, 1, instr(NEW.url, '://') + 2)) AS scheme,
                             lower(substr(NEW.url, instr(NEW.url, '://') + 3)) AS rest)));
END;

