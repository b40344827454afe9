//! One TLS setup for every client. Each would otherwise read and hold the system's roots itself.

use std::sync::{Arc, LazyLock};

use onceward::ClientBuilder;
use rustls::ClientConfig;
use rustls::crypto::aws_lc_rs;
use rustls_platform_verifier::BuilderVerifierExt;

static CONFIG: LazyLock<Result<ClientConfig, rustls::Error>> = LazyLock::new(|| {
    let mut config = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_platform_verifier()?
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(config)
});

/// If the roots cannot be read, `build` meets the same error and reports it.
pub fn share(client: ClientBuilder) -> ClientBuilder {
    match CONFIG.clone() {
        Ok(config) => client.configure_http(|http| http.tls_backend_preconfigured(config)),
        Err(_) => client,
    }
}
