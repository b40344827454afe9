//! Whom to believe to be the server, as libpq's `sslmode` has it.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_cert_signed_by_trust_anchor};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature,
    verify_tls13_signature, verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{
    CertificateDer, PrivateKeyDer, ServerName, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use tokio_postgres_rustls::MakeRustlsConnect;
use webpki::RawPublicKeyEntity;
use x509_cert::der::{Decode, Encode};
use x509_cert::{Certificate, Version};

use super::error::PostgresError;

#[derive(Clone)]
pub(super) struct Tls {
    pub(super) trust: Trust,
    /// The files of a client certificate and its key.
    pub(super) identity: Option<(PathBuf, PathBuf)>,
    /// Whether the handshake names the host (SNI).
    pub(super) sends_name: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Trust {
    Anyone,
    /// Any certificate from an authority in this file.
    Issuer(PathBuf),
    IssuerAndName(PathBuf),
    /// A certificate for the host's name, from one of the system's authorities.
    System,
}

impl Tls {
    /// Reads files, so it blocks.
    pub(super) fn connector(&self) -> Result<MakeRustlsConnect, PostgresError> {
        let provider = CryptoProvider::get_default()
            .map_or_else(|| Arc::new(aws_lc_rs::default_provider()), Arc::clone);
        let algorithms = provider.signature_verification_algorithms;
        let verifier: Arc<dyn ServerCertVerifier> = match &self.trust {
            Trust::Anyone => Arc::new(AnyName { roots: None, algorithms }),
            Trust::Issuer(file) => Arc::new(AnyName { roots: Some(roots(file)?), algorithms }),
            Trust::IssuerAndName(file) => {
                WebPkiServerVerifier::builder_with_provider(roots(file)?.into(), provider.clone())
                    .build()
                    .map_err(unusable)?
            }
            Trust::System => Arc::new(
                rustls_platform_verifier::Verifier::new(provider.clone()).map_err(unusable)?,
            ),
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(unusable)?
            .dangerous()
            .with_custom_certificate_verifier(verifier);
        let mut config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((chain, key)) => {
                let key = PrivateKeyDer::from_pem_slice(&read(key)?)
                    .map_err(|_| unreadable(key, "it holds no unencrypted PEM key"))?;
                builder.with_client_auth_cert(certificates(chain)?, key).map_err(unusable)?
            }
        };
        config.enable_sni = self.sends_name;
        // `sslnegotiation=direct` needs it.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}

fn read(file: &Path) -> Result<Vec<u8>, PostgresError> {
    let bytes = std::fs::read(file).map_err(|error| unreadable(file, error))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned().into_bytes())
}

fn certificates(file: &Path) -> Result<Vec<CertificateDer<'static>>, PostgresError> {
    CertificateDer::pem_slice_iter(&read(file)?)
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|certificates| !certificates.is_empty())
        .ok_or_else(|| unreadable(file, "it holds no PEM certificate, or a damaged one"))
}

fn roots(file: &Path) -> Result<RootCertStore, PostgresError> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(file)? {
        roots.add(certificate).map_err(|error| unreadable(file, error))?;
    }
    Ok(roots)
}

fn unreadable(file: &Path, why: impl Display) -> PostgresError {
    PostgresError::Connection(format!("cannot read {file:?}: {why}"))
}

fn unusable(why: impl Display) -> PostgresError {
    PostgresError::Connection(format!("cannot set up TLS: {why}"))
}

/// Accepts a certificate whatever host it names. The server must still hold its key.
#[derive(Debug)]
struct AnyName {
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let algorithms = self.algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let Some(key) = version_1_key(certificate) else {
            return verify_tls12_signature(message, certificate, signature, &self.algorithms);
        };
        // rustls has this check for a bare key only in TLS 1.3.
        let key = RawPublicKeyEntity::try_from(&key).map_err(|_| CertificateError::BadEncoding)?;
        let schemes =
            self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signature.scheme);
        schemes
            .flat_map(|(_, algorithms)| *algorithms)
            .find_map(|algorithm| {
                key.verify_signature(*algorithm, message, signature.signature()).ok()
            })
            .map(|()| HandshakeSignatureValid::assertion())
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match version_1_key(certificate) {
            Some(key) => {
                verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
            }
            None => verify_tls13_signature(message, certificate, signature, &self.algorithms),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// rustls reads no certificate of X.509 version 1, which the steps in PostgreSQL's manual make.
fn version_1_key(certificate: &CertificateDer<'_>) -> Option<SubjectPublicKeyInfoDer<'static>> {
    let contents = Certificate::from_der(certificate).ok()?.tbs_certificate;
    let key = contents.subject_public_key_info.to_der().ok()?;
    (contents.version == Version::V1).then(|| key.into())
}
