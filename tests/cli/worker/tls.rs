//! The TLS setup that its clients share.

use std::sync::Arc;

use tokio::io::AsyncReadExt;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;

use super::App;
use crate::command::Scratch;
use crate::support::child::Child;

#[tokio::test]
async fn request_goes_only_to_a_server_that_the_system_trusts() {
    let [ours, other] =
        [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    let key = PrivateKeyDer::Pkcs8(ours.signing_key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![ours.cert.der().clone()], key).unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));

    for (root, expected) in [(ours, Some(*b"POST /a")), (other, None)] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let app = App::new(&format!("[[api]]\nbase_url = '{url}'")).await;
        app.queue("a", &format!("{url}/a"), &[]).await;
        let roots = Scratch::new("roots.pem", root.cert.pem());
        let mut heard = None;

        let one_connection = async {
            if let Ok(mut stream) = acceptor.accept(listener.accept().await.unwrap().0).await {
                stream.read_exact(heard.insert([0; 7])).await.unwrap();
            }
        };
        Child::of(app.worker().env("SSL_CERT_FILE", roots.path())).kill_when(one_connection).await;

        assert_eq!(heard, expected);
    }
}
