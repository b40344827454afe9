//! URLs as providers print them. These are only parsed, and their names are made up.

use tokio_postgres::config::ChannelBinding;

use super::*;

#[track_caller]
fn parse(url: &str) -> Address {
    Address::of(settings::parse(url, |_| None).unwrap()).unwrap()
}

#[test]
fn neon() {
    let host = "ep-calm-sea-a1b2c3d4-pooler.us-east-2.aws.neon.tech";
    let url =
        format!("postgresql://owner:npg_x@{host}/shop?sslmode=require&channel_binding=require");
    let address = parse(&url);
    assert_eq!(address.to_string(), format!("postgres://{host}:5432/shop"));
    assert_eq!(address.config().get_ssl_mode(), SslMode::Require);
    assert_eq!(address.config().get_channel_binding(), ChannelBinding::Require);
    assert!(address.tls.sends_name, "Neon routes by it");

    let address = parse(&format!("{url}&options=endpoint%3Dep-calm-sea-a1b2c3d4"));
    assert_eq!(address.config().get_options(), Some("endpoint=ep-calm-sea-a1b2c3d4"));
    assert!(address.without_options().is_none());
}

#[test]
fn supabase() {
    let place = "aws-0-eu-west-1.pooler.supabase.com:6543/postgres";
    for (query, mode, pool_size) in [
        ("", SslMode::Prefer, POOL_SIZE),
        ("?pgbouncer=true&connection_limit=1", SslMode::Prefer, 1),
        ("?sslmode=require&supa=base-pooler.x", SslMode::Require, POOL_SIZE),
        ("?workaround=supabase-pooler.vercel", SslMode::Prefer, POOL_SIZE),
    ] {
        let address = parse(&format!("postgres://postgres.project:secret@{place}{query}"));
        assert_eq!(address.to_string(), format!("postgres://{place}"));
        assert_eq!(address.config().get_user(), Some("postgres.project"));
        assert_eq!((address.config().get_ssl_mode(), address.pool_size), (mode, pool_size));
    }
}

#[test]
fn rds() {
    let address = parse(
        "postgresql://app:a%2Fb%3FAction%3Dconnect@shop.c1.us-east-1.rds.amazonaws.com:5432/shop\
         ?sslmode=verify-full&sslrootcert=global-bundle.pem",
    );
    assert_eq!(address.config().get_password(), Some(&b"a/b?Action=connect"[..]));
    assert_eq!(address.tls.trust, Trust::IssuerAndName("global-bundle.pem".into()));
}

#[test]
#[cfg(unix)]
fn cloud_sql() {
    let socket = "postgresql://app%40shop.iam:secret@/shop?host=/cloudsql/shop:us-central1:db";
    for query in ["", "&sslmode=require", "&sslmode=verify-full&sslrootcert=missing.pem"] {
        let address = parse(&format!("{socket}{query}"));
        let config = address.config();
        assert_eq!(config.get_hosts(), [Host::Unix("/cloudsql/shop:us-central1:db".into())]);
        assert_eq!(config.get_user(), Some("app@shop.iam"));
        assert_eq!((config.get_ssl_mode(), address.tls.trust), (SslMode::Disable, Trust::Anyone));
    }

    let address = parse(
        "postgresql://app:secret@192.0.2.7/shop?sslmode=verify-ca&sslrootcert=server-ca.pem\
         &sslcert=client-cert.pem&sslkey=client-key.pem",
    );
    assert_eq!(address.tls.trust, Trust::Issuer("server-ca.pem".into()));
    assert_eq!(address.tls.identity, Some(("client-cert.pem".into(), "client-key.pem".into())));
}

#[test]
fn tls_stays_wherever_a_network_may_be_used() {
    for place in ["/shop?hostaddr=192.0.2.7&", "/shop?host=db.test,/run/postgresql&"] {
        let address = parse(&format!("postgres://{place}sslmode=require"));
        assert_eq!(address.config().get_ssl_mode(), SslMode::Require, "{place}");
    }
}

#[test]
fn libpqs_names_reach_the_driver() {
    let address = parse(
        "postgres://db.test/shop?keepalives_count=4&target_session_attrs=primary&sslsni=0\
         &ssl=true&fallback_application_name=till",
    );
    let config = address.config();
    assert_eq!(config.get_keepalives_retries(), Some(4));
    assert_eq!(config.get_target_session_attrs(), TargetSessionAttrs::ReadWrite);
    assert_eq!(config.get_ssl_mode(), SslMode::Require);
    assert_eq!(config.get_application_name(), Some("till"));
    assert!(!address.tls.sends_name);
}

#[test]
fn the_search_path_is_found_however_it_is_written() {
    for (options, path, has_others) in [
        ("-csearch_path%3Dbilling", Some("billing"), false),
        ("-c%20search_path=billing,public", Some("billing,public"), false),
        ("--Search-Path=a,%5C%20%22B%22", Some("a, \"B\""), false),
        ("-csearch_path=a%20%20-cwork_mem=1MB%20-csearch_path=b", Some("b"), true),
        ("-capplication_name=a%5C%20-csearch_path=b", None, true),
        ("%C3%A9%C3%A9%20-c", None, true),
    ] {
        let found = parse(&format!("postgres://db.test/shop?options={options}")).options;
        assert_eq!((found.search_path.as_deref(), found.has_others), (path, has_others));
    }
}

#[test]
fn a_list_of_hosts_is_read() {
    let place = |url| parse(url).to_string();
    assert_eq!(place("postgres://z:1/db?host=a,b&dbname=other"), "postgres://a:1,b:1/other");
    assert_eq!(place("postgres://a:1,[::1]:2,c/db"), "postgres://a:1,::1:2,c:5432/db");
}

#[test]
fn a_certificate_is_checked_where_the_urls_own_driver_checks_it() {
    for url in ["postgres://db/shop?sslaccept=strict", "jdbc:postgresql://db/shop?ssl=true"] {
        assert_eq!(parse(url).tls.trust, Trust::System, "{url}");
    }
}
