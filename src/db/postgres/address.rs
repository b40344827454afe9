//! Where to connect, and how.

#[cfg(test)]
mod tests;

use std::fmt;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};

use super::error::explain;
use super::options::Options;
use super::settings::{self, Settings};
use super::tls::{Tls, Trust};

const POOL_SIZE: usize = 16;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a server may be silent at the TCP level. The system's defaults run to hours.
const SILENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(super) struct Address {
    settings: Settings,
    /// All but the `options`.
    config: Config,
    /// As they are sent to the server.
    sent_options: Option<String>,
    pub(super) options: Options,
    pub(super) tls: Tls,
    pub(super) pool_size: usize,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<Self, String> {
        Self::of(settings::parse(url, |name| std::env::var(name).ok())?)
    }

    fn of(settings: Settings) -> Result<Self, String> {
        // What the driver does not know, or knows only in part, is taken out of this.
        let mut rest = settings.clone();
        let (mut mode, mut tls) = take_tls(&mut rest)?;
        let sent_options = rest.remove("options");
        let mut options = sent_options.as_deref().map(Options::parse).unwrap_or_default();
        options.search_path = rest.remove("search_path").or(options.search_path);
        let pool_size = match rest.remove("pool_max_conns").map(|size| size.parse::<NonZeroU16>()) {
            Some(size) => {
                size.or(Err("pool_max_conns must be a number from 1 to 65535"))?.get().into()
            }
            None => POOL_SIZE,
        };
        let mut config = driver_config(rest)?;
        // PostgreSQL has no TLS on a Unix socket, and libpq asks for none.
        let is_tcp = |host: &Host| matches!(host, Host::Tcp(_));
        if config.get_hostaddrs().is_empty() && !config.get_hosts().iter().any(is_tcp) {
            (mode, tls) = (SslMode::Disable, Tls { trust: Trust::Anyone, identity: None, ..tls });
        }
        config.ssl_mode(mode);
        Ok(Self { settings, config, sent_options, options, tls, pool_size })
    }

    /// Whether one connection would serve both.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.settings == other.settings && self.sent_options == other.sent_options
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

fn driver_config(mut settings: Settings) -> Result<Config, String> {
    let name = settings.remove("fallback_application_name").unwrap_or("onceward".into());
    settings.entry("application_name".into()).or_insert(name);
    let quoted = |value: &str| value.replace('\\', "\\\\").replace('\'', "\\'");
    let words = settings.iter().map(|(name, value)| format!("{name}='{}' ", quoted(value)));
    let mut config: Config = words.collect::<String>().parse().map_err(|error| explain(&error))?;
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    if !settings.contains_key("tcp_user_timeout") {
        config.tcp_user_timeout(SILENCE);
    }
    if !settings.contains_key("keepalives_idle") {
        config.keepalives_idle(SILENCE);
    }
    if !settings.contains_key("target_session_attrs") && config.get_hosts().len() > 1 {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
    Ok(config)
}

fn take_tls(settings: &mut Settings) -> Result<(SslMode, Tls), String> {
    let [mode, roots, certificate, key, sni, accept] =
        ["sslmode", "sslrootcert", "sslcert", "sslkey", "sslsni", "sslaccept"]
            .map(|name| settings.remove(name));
    let system = roots.as_deref() == Some("system");
    let roots = roots.filter(|_| !system).map(PathBuf::from);
    let mode = match accept.as_deref() {
        None => mode.as_deref().unwrap_or("prefer"),
        Some("strict") => "verify-full",
        Some(_) => return Err("sslaccept must be strict or accept_invalid_certs".into()),
    };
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
            return Err("sslmode must be disable, prefer, require, verify-ca or verify-full".into());
        }
    };
    let identity = match (certificate, key) {
        (Some(certificate), Some(key)) => Some((certificate.into(), key.into())),
        (None, None) => None,
        _ => return Err("sslcert and sslkey go together".into()),
    };
    let sends_name = match sni.as_deref() {
        None | Some("1") => true,
        Some("0") => false,
        Some(_) => return Err("sslsni must be 0 or 1".into()),
    };
    Ok((mode, Tls { trust, identity, sends_name }))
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
            let ports = self.config.get_ports();
            write!(f, ":{}", ports.get(index).or(ports.first()).unwrap_or(&5432))?;
        }
        write!(f, "/{}", self.config.get_dbname().unwrap_or_default())
    }
}
