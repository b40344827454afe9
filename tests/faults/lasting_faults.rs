//! Faults that every attempt would meet: one attempt, and the cause in the message.

use onceward::{ErrorKind, Fault, Outcome};

use crate::charges::*;
use crate::support::clients::{keyed, undeclared};
use crate::support::raw::{Protocol, RawServer, Step};

#[cfg(any(feature = "rustls", feature = "native-tls"))]
async fn charge_through(proxy: &RawServer) -> Result<onceward::Response, onceward::Error> {
    let proxy = onceward::reqwest::Proxy::all(proxy.url()).unwrap().basic_auth("app", "hunter2");
    let client = keyed("https://gateway.test").configure_http(|http| http.proxy(proxy));
    charge(&client.build().unwrap()).query(&[("token", "hunter2")]).send().await
}

#[cfg(any(feature = "rustls", feature = "native-tls"))]
#[tokio::test]
async fn proxy_that_wants_other_credentials_is_asked_once() {
    let proxy = RawServer::http1([Step::Say("HTTP/1.1 407 Who Are You\r\n\r\n"); 8]);

    let error = stopped(charge_through(&proxy).await, Outcome::NotApplied, ErrorKind::NotRetryable);

    assert_eq!(faults(error.attempts()), [Some(Fault::ProxyRefused)]);
    assert_eq!(proxy.connections(), 1);
    assert!(error.to_string().contains("proxy requires authentication (407)"), "{error}");
    assert!(!format!("{error:?} {}", full_message(&error)).contains("hunter2"));
}

#[cfg(any(feature = "rustls", feature = "native-tls"))]
#[tokio::test]
async fn proxy_that_cannot_reach_the_server_is_asked_again() {
    let proxy = RawServer::http1([Step::Say("HTTP/1.1 503 Service Unavailable\r\n\r\n"); 8]);

    let error = failure(charge_through(&proxy).await, Outcome::NotApplied);

    assert_eq!(faults(error.attempts()), [Some(Fault::Connect); 8]);
}

#[tokio::test]
async fn reply_with_too_many_headers_is_unknown_after_one_attempt() {
    for protocol in [Protocol::Http1, Protocol::Http2] {
        let server = RawServer::start(protocol, [Step::TooManyHeaders; 8]);
        let client = protocol.spoken_by(keyed(server.url())).build().unwrap();

        let error =
            stopped(charge(&client).send().await, Outcome::Unknown, ErrorKind::NotRetryable);

        assert_eq!(faults(error.attempts()), [Some(Fault::HeadersTooLarge)], "{protocol:?}");
        assert_eq!(server.arrivals().len(), 1);
        assert!(error.to_string().contains("too many or too large headers"), "{error}");
    }
}

#[tokio::test]
async fn garbage_is_retried_as_any_broken_reply_is() {
    for garbage in [
        "220 mail.test ESMTP hunter2\r\n",
        "HTTP/1.1 200 OK\r\nhunter2 is no header\r\n\r\n",
        "HTTP/1.1 200 OK\r\ncontent-length: hunter2\r\n\r\n",
        #[cfg(feature = "gzip")]
        "HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\n\r\nthis was never compressed",
    ] {
        let server = RawServer::http1([Step::Say(garbage)]);
        let response = charge(&keyed(server.url()).build().unwrap()).send().await.unwrap();
        assert_eq!(faults(response.attempts()), [Some(Fault::MalformedReply), None], "{garbage:?}");
        assert_first_answer(&response);

        let server = RawServer::http1([Step::Say(garbage)]);
        let error = charge(&undeclared(server.url()).build().unwrap()).send().await.unwrap_err();
        let outcome = if garbage.contains("gzip") { Outcome::Applied } else { Outcome::Unknown };
        assert_eq!((error.outcome(), server.arrivals().len()), (outcome, 1));
        assert!(!format!("{error:?} {}", full_message(&error)).contains("hunter2"));
    }
}

#[tokio::test]
async fn reply_that_is_only_cut_short_is_asked_for_again() {
    for cut in [
        "HTTP/1.1 200 OK\r\ncontent-le",
        "HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ncontent-length: 40\r\n\r\n\x1f",
        #[cfg(feature = "gzip")]
        "HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\n\r\n\x1f",
    ] {
        let server = RawServer::http1([Step::Say(cut)]);

        let response = charge(&keyed(server.url()).build().unwrap()).send().await.unwrap();

        assert_eq!(faults(response.attempts()), [Some(Fault::ConnectionLost), None], "{cut:?}");
        assert_first_answer(&response);
    }
}
