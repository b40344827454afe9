//! Which redirects are followed, and with what (RFC 9110, section 15.4).

use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use http::{HeaderName, HeaderValue, Method};
use url::Url;

use super::run::Run;
use super::settings::Settings;
use crate::types::body::Body;
use crate::types::request::{Request, SharedRequest};
use crate::types::response::Answer;

const MAX_HOPS: u8 = 10;
/// How the names of the only headers begin that go on to another origin. Any other may be a secret.
const HARMLESS: [&str; 7] =
    ["accept", "content-", "if-", "range", "cache-control", "pragma", "user-agent"];

/// Where an attempt has been sent on to.
pub(super) struct Hop {
    pub(super) request: SharedRequest,
    /// Once it has, it carries no credentials, even if it is sent back.
    pub(super) left_origin: bool,
    count: u8,
}

pub(super) enum Redirect {
    /// The reply is to be judged as it stands.
    None,
    NotAllowed,
    To(Box<Hop>),
}

/// `request` got this answer, and `from` is the hop that it came by, if any.
pub(super) fn follow(
    answer: &Answer,
    request: &SharedRequest,
    from: Option<&Hop>,
    run: &Run,
    settings: &Settings,
) -> Redirect {
    let (status, read) = (answer.status.as_u16(), run.is_read());
    let location = matches!(status, 301..=303 | 307 | 308).then(|| answer.headers.get(LOCATION));
    let Some(location) = location.flatten() else {
        let unexplained = answer.status.is_redirection() && !read;
        return if unexplained { Redirect::NotAllowed } else { Redirect::None };
    };
    let Some(target) = target(&request.head.url, location.as_bytes()) else {
        return Redirect::NotAllowed;
    };

    let (mut left_origin, count) = from.map_or((false, 1), |it| (it.left_origin, it.count + 1));
    let mut request = request.to_request();
    let Request { method, url, headers, body } = &mut request;
    if (status == 303 && *method != Method::HEAD) || (status < 303 && *method == Method::POST) {
        (*method, *body) = (Method::GET, Body::default());
        for name in [CONTENT_TYPE, CONTENT_LENGTH, CONTENT_ENCODING] {
            headers.remove(name);
        }
    }
    if target.origin() != url.origin() {
        left_origin = true;
        let is_harmless =
            |name: &HeaderName| HARMLESS.iter().any(|it| name.as_str().starts_with(it));
        let own = headers.iter().filter(|(name, _)| !settings.headers.contains_key(*name));
        let kept = own.filter(|(name, _)| is_harmless(name));
        *headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        // reqwest would add these if they were absent, so they go empty.
        for name in settings.hidden_headers.iter().filter(|name| !is_harmless(name)) {
            headers.insert(name, HeaderValue::from_static(""));
        }
    }
    *url = target;

    let contract = if left_origin { &settings.plain_http } else { run.contract };
    // A key may hold for one path only, so a request that has one goes nowhere else.
    let write_may_follow = run.scheme.is_none() && status >= 307 && !left_origin;
    let allowed = (read || write_may_follow)
        && contract.classify(method, url.path()) == run.class
        && !body.is_spent()
        && count <= MAX_HOPS;
    match allowed {
        true => Redirect::To(Box::new(Hop { request: request.into(), left_origin, count })),
        false => Redirect::NotAllowed,
    }
}

fn target(from: &Url, location: &[u8]) -> Option<Url> {
    let url = from.join(str::from_utf8(location).ok()?).ok()?;
    let plain = url.username().is_empty() && url.password().is_none();
    (plain && matches!(url.scheme(), "http" | "https")).then_some(url)
}
