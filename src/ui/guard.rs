//! Who is answered: the right host, the page's own site, and the holder of its token.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use http::header::{COOKIE, HOST, ORIGIN};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderValue, Method, StatusCode};
use sha2::{Digest, Sha256};

use super::layout::Problem;

#[derive(Debug, Clone, Default)]
pub(super) struct Guard {
    hosts: Vec<String>,
    token: Option<Token>,
}

#[derive(Clone)]
struct Token {
    /// It has the port in it, since a browser keeps one jar for all the ports of a host.
    cookie: String,
    secret: String,
}

impl Guard {
    pub(super) fn allow_host(&mut self, name: &str) {
        let uri = name.trim().parse::<http::Uri>().ok();
        self.hosts.push(uri.as_ref().and_then(|uri| uri.host()).unwrap_or(name).to_owned());
    }

    pub(super) fn require_token(&mut self, mut address: SocketAddr) -> String {
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        let secret = hex::encode(rand::random::<[u8; 16]>());
        let url = format!("http://{address}/?token={secret}");
        self.token = Some(Token { cookie: format!("onceward_{}", address.port()), secret });
        url
    }

    /// Gives a cookie to set, if the token came in the URL.
    pub(super) fn admit(&self, head: &Parts) -> Result<Option<HeaderValue>, Problem> {
        let host = header(head, HOST.as_str()).or(head.uri.authority().map(Authority::as_str));
        let Some(host) = host.filter(|host| self.answers_under(host)) else {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "This page does not answer under that host name",
                "If the name is yours, allow it with --host, or in an app with Ui::host.",
            ));
        };
        if !is_from_own_site(head, host) {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "That request came from another site",
                "Nothing was changed. Open the page itself, and try again there.",
            ));
        }
        self.token.as_ref().map_or(Ok(None), |token| token.admit(head))
    }

    fn answers_under(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host();
        let mut known = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || known.any(|known| known.eq_ignore_ascii_case(name))
    }
}

/// Another site may link to the page, which shows that site nothing, and may do no more.
fn is_from_own_site(head: &Parts, host: &str) -> bool {
    let is_read = matches!(head.method, Method::GET | Method::HEAD);
    match (header(head, "sec-fetch-site"), header(head, ORIGIN.as_str())) {
        (Some("same-origin"), _) => true,
        (Some("none"), _) => is_read,
        (Some(_), _) => is_read && header(head, "sec-fetch-dest") == Some("document"),
        // Browsers say where a request is from only to HTTPS and to loopback.
        (None, Some(origin)) => origin.split_once("://").is_some_and(|(_, it)| it == host),
        (None, None) => is_read,
    }
}

impl Token {
    fn admit(&self, head: &Parts) -> Result<Option<HeaderValue>, Problem> {
        let Self { cookie, secret } = self;
        // Digests, so that the time of a comparison tells nothing.
        let holds = |field: &str, name: &str| {
            let value = field.trim().strip_prefix(name).and_then(|rest| rest.strip_prefix('='));
            value.is_some_and(|value| Sha256::digest(value) == Sha256::digest(secret))
        };
        if head.uri.query().unwrap_or_default().split('&').any(|field| holds(field, "token")) {
            return Ok(format!("{cookie}={secret}; Path=/; HttpOnly; SameSite=Lax").parse().ok());
        }
        let jars = head.headers.get_all(COOKIE).iter();
        let jars: Vec<_> = jars.map(|jar| String::from_utf8_lossy(jar.as_bytes())).collect();
        match jars.iter().flat_map(|jar| jar.split(';')).any(|field| holds(field, cookie)) {
            true => Ok(None),
            false => Err(Problem::new(
                StatusCode::UNAUTHORIZED,
                "This page needs its token",
                "Open the whole address that was printed when it started. Each start has a new one.",
            )),
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token")
    }
}

fn header<'a>(head: &'a Parts, name: &str) -> Option<&'a str> {
    Some(head.headers.get(name)?.to_str().unwrap_or_default())
}
