//! The settings in a connection string, as the app's own driver would take it, under libpq's names.
//! No message quotes the string, for its password's sake.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

pub(super) type Settings = BTreeMap<String, String>;

/// Other drivers' names for what we have too: those of Prisma, pgx, JDBC, Rails, Ecto and sqlx.
const SYNONYMS: [(&str, &str); 13] = [
    ("ApplicationName", "application_name"),
    ("connection_limit", "pool_max_conns"),
    ("currentSchema", "search_path"),
    ("database", "dbname"),
    ("keepalives_count", "keepalives_retries"),
    ("pool", "pool_max_conns"),
    ("pool_size", "pool_max_conns"),
    ("schema_search_path", "search_path"),
    ("ssl-ca", "sslrootcert"),
    ("ssl-cert", "sslcert"),
    ("ssl-key", "sslkey"),
    ("ssl-mode", "sslmode"),
    ("ssl-root-cert", "sslrootcert"),
];

/// They tune the app's own driver or sessions, and bear neither on where we connect nor on whom we
/// trust. Text is always UTF-8 here, TLS is never compressed, and there is no GSSAPI.
const IGNORED: &str = "checkout_timeout client_encoding default_query_exec_mode \
    description_cache_capacity encoding gssdelegation gsslib idle_in_transaction_session_timeout \
    krbsrvname lock_timeout max_connection_lifetime max_idle_connection_lifetime pgbouncer \
    pool_health_check_period pool_max_conn_idle_time pool_max_conn_lifetime \
    pool_max_conn_lifetime_jitter pool_min_conns pool_min_idle_conns pool_timeout prepareThreshold \
    prepared_statement_cache_size prepared_statements reWriteBatchedInserts reaping_frequency \
    socket_timeout sslcompression statement-cache-capacity statement_cache_capacity \
    statement_cache_size statement_timeout supa timeout timezone TimeZone uselibpqcompat workaround";

/// They give what the string leaves out.
const VARIABLES: [(&str, &str); 7] = [
    ("PGUSER", "user"),
    ("PGPASSWORD", "password"),
    ("PGSSLMODE", "sslmode"),
    ("PGSSLROOTCERT", "sslrootcert"),
    ("PGSSLCERT", "sslcert"),
    ("PGSSLKEY", "sslkey"),
    ("PGCHANNELBINDING", "channel_binding"),
];
/// These count only if it names no host. A stray one must not lead a URL to an empty journal.
const PLACE_VARIABLES: [(&str, &str); 3] =
    [("PGHOST", "host"), ("PGPORT", "port"), ("PGDATABASE", "dbname")];

/// `text` is a URL, or `host=… user=…`. A later setting replaces an earlier one.
pub(super) fn parse(
    text: &str,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Settings, String> {
    let (is_jdbc, text) =
        (text.contains("jdbc:postgresql:"), text.trim().trim_start_matches("jdbc:"));
    let pairs = match text.split_once("://").filter(|(scheme, _)| !scheme.contains('=')) {
        // SQLAlchemy writes its driver after a plus.
        Some((scheme, rest)) => match scheme.split('+').next() {
            Some("postgres" | "postgresql" | "ecto") => in_url(rest)?,
            _ => return Err(NOT_POSTGRES.into()),
        },
        None => in_words(text).filter(|pairs| !pairs.is_empty()).ok_or(NOT_POSTGRES)?,
    };
    let mut settings = Settings::new();
    for (name, value) in pairs {
        let name = SYNONYMS.iter().find(|(other, _)| *other == name).map_or(&*name, |it| it.1);
        let (name, value) = match (name, value.as_str()) {
            ("", _) | ("gssencmode", "disable" | "prefer") => continue,
            ("host" | "port" | "user" | "password" | "dbname", "") => continue,
            ("sslaccept", "accept_invalid_certs") => continue,
            ("ssl", _) if settings.contains_key("sslmode") => continue,
            _ if IGNORED.split(' ').any(|ignored| ignored == name) => continue,
            ("gssencmode", _) => return Err("gssencmode must be disable or prefer".into()),
            ("schema", schema) => ("search_path", format!("\"{}\"", schema.replace('"', "\"\""))),
            ("ssl", "true") if is_jdbc => ("sslmode", "verify-full".into()),
            ("ssl", "true") | ("sslmode", "no-verify") => ("sslmode", "require".into()),
            ("ssl", "false") => ("sslmode", "disable".into()),
            ("ssl", _) => ("sslmode", value),
            // The driver has no such test. A primary that takes no writes would be of no use.
            ("target_session_attrs", "primary") => (name, "read-write".into()),
            _ => (name, value),
        };
        settings.insert(name.into(), value);
    }
    let has_host = settings.contains_key("host") || settings.contains_key("hostaddr");
    for (from, name) in VARIABLES.iter().chain(PLACE_VARIABLES.iter().filter(|_| !has_host)) {
        if let Some(value) = variable(from).filter(|value| !value.is_empty()) {
            settings.entry((*name).into()).or_insert(value);
        }
    }
    Ok(settings)
}

const NOT_POSTGRES: &str =
    "it must begin with postgres://, or be settings such as host=db user=app";

/// `user:password@host:port,host:port/dbname?name=value&…`
fn in_url(url: &str) -> Result<Vec<(String, String)>, String> {
    let (login, rest) = url.split_once('@').unwrap_or(("", url));
    // Part of the password would be taken for the host, which messages do show.
    if login.contains(['/', '?']) || rest.contains('@') {
        return Err("in a user, password or parameter, write @ as %40, / as %2F, ? as %3F".into());
    }
    let split = |text, at| str::split_once(text, at).unwrap_or((text, ""));
    let ((user, password), (rest, query)) = (split(login, ':'), split(rest, '?'));
    let (servers, dbname) = split(rest, '/');
    let server = |server| match str::strip_prefix(server, '[') {
        Some(ipv6) => (split(ipv6, ']').0, split(split(ipv6, ']').1, ':').1),
        None => split(server, ':'),
    };
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(server).unzip();
    let (host, port) = (hosts.join(","), ports.join(","));
    let port = if ports.concat().is_empty() { "" } else { &port };
    let stem = [
        ("user", user),
        ("password", password),
        ("host", &host),
        ("port", port),
        ("dbname", dbname),
    ];
    let pairs = stem.into_iter().chain(query.split('&').map(|pair| split(pair, '=')));
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Ok(pairs.map(|(name, value)| (decode(name), decode(value))).collect())
}

/// `name=value name='a value'`, where a backslash makes the next character an ordinary one.
fn in_words(mut text: &str) -> Option<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    while !text.is_empty() {
        let (name, rest) = text.split_once('=')?;
        let name = Some(name.trim()).filter(|name| !name.contains(char::is_whitespace))?;
        let (mut rest, mut value) = (rest.trim_start().chars().peekable(), String::new());
        let is_quoted = rest.next_if_eq(&'\'').is_some();
        loop {
            match rest.next() {
                None if is_quoted => return None,
                Some('\\') => value.extend(rest.next()),
                Some('\'') if is_quoted => break,
                Some(character) if is_quoted || !character.is_whitespace() => value.push(character),
                _ => break,
            }
        }
        let left: usize = rest.map(char::len_utf8).sum();
        text = text[text.len() - left..].trim_start();
        pairs.push((name.to_owned(), value));
    }
    Some(pairs)
}
