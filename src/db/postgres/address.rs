//! Reading a connection URL. No message quotes it, for its password's sake.

#[cfg(test)]
mod tests;

use std::fmt;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use super::error::explain;
use super::options::Options;
use super::tls::{Tls, Trust};

const POOL_SIZE: usize = 16;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server may be silent at the TCP level. The system's defaults run to hours.
const SILENCE: Duration = Duration::from_secs(30);

/// Parameters that change nothing here. Text is always UTF-8, TLS is never compressed, and there
/// is no GSSAPI. The last three are Supabase's notes to other clients.
const IGNORED: [&str; 8] = [
    "client_encoding",
    "sslcompression",
    "gssdelegation",
    "gsslib",
    "krbsrvname",
    "pgbouncer",
    "supa",
    "workaround",
];

#[derive(Clone)]
pub(super) struct Address {
    /// All but the `options`.
    config: Config,
    /// As they are sent to the server.
    sent_options: Option<String>,
    pub(super) options: Options,
    pub(super) tls: Tls,
    pub(super) pool_size: usize,
}

/// A URL's parameters, with those that the driver does not know, or knows only in part, set apart.
#[derive(Default)]
struct Query {
    for_driver: Vec<String>,
    options: Option<String>,
    fallback_application_name: Option<String>,
    pool_size: Option<NonZeroU16>,
    sslmode: Option<String>,
    sslrootcert: Option<String>,
    sslcert: Option<String>,
    sslkey: Option<String>,
    sslsni: Option<String>,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self, String> {
        let url = url.trim();
        let Some(("postgres" | "postgresql", rest)) = url.split_once("://") else {
            return Err("it must begin with postgres://".into());
        };
        // The driver would take part of the password for the host, which messages do show.
        if rest.split_once('@').is_some_and(|(a, b)| a.contains(['/', '?']) || b.contains('@')) {
            return Err(
                "in a user, password or parameter, write @ as %40, / as %2F, ? as %3F".into()
            );
        }
        let (stem, pairs) = url.split_once('?').unwrap_or((url, ""));
        let mut query = Query::default();
        pairs.split('&').try_for_each(|pair| query.add(pair))?;
        let for_driver = format!("{stem}?{}", query.for_driver.join("&"));
        let mut config: Config = for_driver.parse().map_err(|error| explain(&error))?;
        query.fill_defaults(&mut config);

        let (mut mode, mut tls) = query.tls()?;
        // PostgreSQL has no TLS on a Unix socket, and libpq asks for none.
        let is_tcp = |host: &Host| matches!(host, Host::Tcp(_));
        if config.get_hostaddrs().is_empty() && !config.get_hosts().iter().any(is_tcp) {
            (mode, tls) = (SslMode::Disable, Tls { trust: Trust::Anyone, identity: None, ..tls });
        }
        config.ssl_mode(mode);
        Ok(Self {
            config,
            options: query.options.as_deref().map(Options::parse).unwrap_or_default(),
            sent_options: query.options,
            tls,
            pool_size: query.pool_size.map_or(POOL_SIZE, |size| size.get().into()),
        })
    }

    pub(super) fn config(&self) -> Config {
        let mut config = self.config.clone();
        if let Some(options) = &self.sent_options {
            config.options(options);
        }
        config
    }

    /// For a pooler that refuses `options`, if nothing is lost by leaving them out. Each
    /// transaction sets the `search_path` itself.
    pub(super) fn without_options(&self) -> Option<Self> {
        (self.sent_options.is_some() && !self.options.has_others)
            .then(|| Self { sent_options: None, ..self.clone() })
    }

    /// Enough to try every host, and then to log in.
    pub(super) fn time_to_connect(&self) -> Duration {
        let each = self.config.get_connect_timeout().unwrap_or(&CONNECT_TIMEOUT);
        each.saturating_mul(self.config.get_hosts().len().try_into().unwrap_or(u32::MAX))
            .saturating_add(*each)
    }
}

impl Query {
    fn add(&mut self, pair: &str) -> Result<(), String> {
        let (name, encoded) = pair.split_once('=').unwrap_or((pair, ""));
        let value = percent_decode_str(encoded).decode_utf8_lossy().into_owned();
        match (name, value.as_str()) {
            ("", _) | ("gssencmode", "disable" | "prefer") => {}
            (name, _) if IGNORED.contains(&name) => {}
            ("gssencmode", _) => return Err("gssencmode must be disable or prefer".into()),
            ("options", _) => self.options = Some(value),
            ("fallback_application_name", _) => self.fallback_application_name = Some(value),
            ("pool_max_conns" | "connection_limit", size) => {
                let wrong = |_| format!("{name} must be a number from 1 to 65535");
                self.pool_size = Some(size.parse().map_err(wrong)?);
            }
            ("ssl", "true") => self.sslmode = self.sslmode.take().or(Some("require".into())),
            ("sslmode", _) => self.sslmode = Some(value),
            ("sslrootcert", _) => self.sslrootcert = Some(value),
            ("sslcert", _) => self.sslcert = Some(value),
            ("sslkey", _) => self.sslkey = Some(value),
            ("sslsni", _) => self.sslsni = Some(value),
            ("keepalives_count", _) => {
                self.for_driver.push(format!("keepalives_retries={encoded}"))
            }
            // The driver has no such test. A primary that takes no writes would be of no use.
            ("target_session_attrs", "primary") => {
                self.for_driver.push(format!("{name}=read-write"))
            }
            _ => self.for_driver.push(pair.to_owned()),
        }
        Ok(())
    }

    fn fill_defaults(&self, config: &mut Config) {
        let unset = |name| self.for_driver.iter().all(|pair| pair.split('=').next() != Some(name));
        if unset("application_name") {
            config
                .application_name(self.fallback_application_name.as_deref().unwrap_or("onceward"));
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        if unset("tcp_user_timeout") {
            config.tcp_user_timeout(SILENCE);
        }
        if unset("keepalives_idle") {
            config.keepalives_idle(SILENCE);
        }
        if unset("target_session_attrs") && config.get_hosts().len() > 1 {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
    }

    fn tls(&self) -> Result<(SslMode, Tls), String> {
        let system = self.sslrootcert.as_deref() == Some("system");
        let roots = self.sslrootcert.as_ref().filter(|_| !system).map(PathBuf::from);
        let mode = self.sslmode.as_deref().unwrap_or("prefer");
        let (mode, trust) = match (mode, roots) {
            ("disable", _) => (SslMode::Disable, Trust::Anyone),
            ("prefer" | "allow" | "require", None) if system => (SslMode::Require, Trust::System),
            ("prefer" | "allow", roots) => {
                (SslMode::Prefer, roots.map_or(Trust::Anyone, Trust::Issuer))
            }
            ("require", roots) => (SslMode::Require, roots.map_or(Trust::Anyone, Trust::Issuer)),
            // Anyone can get a public authority's certificate for some other name.
            ("verify-ca" | "verify-full", None) => (SslMode::Require, Trust::System),
            ("verify-ca", Some(roots)) => (SslMode::Require, Trust::Issuer(roots)),
            ("verify-full", Some(roots)) => (SslMode::Require, Trust::IssuerAndName(roots)),
            _ => {
                return Err(
                    "sslmode must be disable, prefer, require, verify-ca or verify-full".into()
                );
            }
        };
        let identity = match (&self.sslcert, &self.sslkey) {
            (Some(certificate), Some(key)) => Some((certificate.into(), key.into())),
            (None, None) => None,
            _ => return Err("sslcert and sslkey go together".into()),
        };
        let sends_name = match self.sslsni.as_deref() {
            None | Some("1") => true,
            Some("0") => false,
            Some(_) => return Err("sslsni must be 0 or 1".into()),
        };
        Ok((mode, Tls { trust, identity, sends_name }))
    }
}

/// Hosts, ports and database.
impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("postgres://")?;
        for (index, host) in self.config.get_hosts().iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "," })?;
            match host {
                Host::Tcp(name) => f.write_str(name)?,
                #[cfg(unix)]
                Host::Unix(directory) => directory.display().fmt(f)?,
            }
            if let Some(port) = self.config.get_ports().get(index) {
                write!(f, ":{port}")?;
            }
        }
        write!(f, "/{}", self.config.get_dbname().unwrap_or_default())
    }
}
