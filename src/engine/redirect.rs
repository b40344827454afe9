//! Which redirects are followed, and with what (RFC 9110, section 15.4).

use http::Method;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HOST, LOCATION};
use url::Url;

use super::Settings;
use super::call::Plan;
use crate::Class;
use crate::body::Body;
use crate::request::Request;
use crate::response::Answer;

const MAX_HOPS: u8 = 10;

/// Where an attempt has been sent on to.
pub(super) struct Hop {
    pub(super) request: Request,
    /// Once it has, it carries no credentials, even if it is sent back.
    pub(super) left_origin: bool,
    count: u8,
}

pub(super) enum Redirect {
    /// The reply is to be judged as it stands.
    None,
    NotFollowed,
    Follow(Box<Hop>),
}

/// `from` is the hop that got this answer, if not the first request.
pub(super) fn follow(
    answer: &Answer,
    from: Option<Hop>,
    plan: &Plan,
    settings: &Settings,
) -> Redirect {
    let status = answer.status.as_u16();
    let read = plan.class == Class::Safe;
    let location = answer.headers.get(LOCATION).filter(|_| matches!(status, 301..=303 | 307 | 308));
    let Some(location) = location else {
        let unexplained = answer.status.is_redirection() && !read;
        return if unexplained { Redirect::NotFollowed } else { Redirect::None };
    };
    let mut hop =
        from.unwrap_or_else(|| Hop { request: plan.request.clone(), left_origin: false, count: 0 });
    let Some(target) = target(&hop.request.url, location.as_bytes()) else {
        return Redirect::NotFollowed;
    };

    let Request { method, url, headers, body } = &mut hop.request;
    if (status == 303 && *method != Method::HEAD) || (status < 303 && *method == Method::POST) {
        (*method, *body) = (Method::GET, Body::default());
        for name in [CONTENT_TYPE, CONTENT_LENGTH, CONTENT_ENCODING] {
            headers.remove(name);
        }
    }
    if target.origin() != url.origin() {
        hop.left_origin = true;
        let ours = settings.headers.keys().chain(settings.contract.account_headers());
        for name in ours.chain([&HOST]) {
            headers.remove(name);
        }
    }
    *url = target;
    hop.count += 1;

    let contract =
        if hop.left_origin { &settings.plain_http } else { settings.contract_for(&plan.origin) };
    // A key may hold for one path only, so a request that has one goes nowhere else.
    let write_may_follow = plan.scheme.is_none() && status >= 307 && !hop.left_origin;
    let allowed = (read || write_may_follow)
        && contract.classify(method, url.path()) == plan.class
        && !body.is_spent()
        && hop.count <= MAX_HOPS;
    if allowed { Redirect::Follow(Box::new(hop)) } else { Redirect::NotFollowed }
}

fn target(from: &Url, location: &[u8]) -> Option<Url> {
    let url = from.join(str::from_utf8(location).ok()?).ok()?;
    let plain = url.username().is_empty() && url.password().is_none();
    (plain && matches!(url.scheme(), "http" | "https")).then_some(url)
}
