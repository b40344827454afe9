//! What every screen has: the frame, the headers that confine it, and small parts.

use std::fmt::Display;
use std::time::SystemTime;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{HeaderValue, Response, StatusCode, header};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

use super::Ui;
use super::address::{ATTENTION, Address};
use crate::admin::time_text::timestamp;
use crate::{JournalError, JournalErrorKind, OperationState};

const STYLE: &str = include_str!("style.css");
/// The only script. Without it, a person presses the button.
pub(super) const CONTINUE: &str = "document.getElementById('continue').submit()";

pub(super) enum Reply {
    Screen { status: StatusCode, title: String, content: Markup },
    SeeOther(Address),
}

impl Reply {
    pub(super) fn screen(title: impl Into<String>, content: Markup) -> Self {
        Self::Screen { status: StatusCode::OK, title: title.into(), content }
    }

    pub(super) fn response(self, ui: &Ui) -> Response<String> {
        match self {
            Self::Screen { status, title, content } => {
                respond(status, document(&title, navigation(ui, &title), content))
            }
            Self::SeeOther(address) => {
                let mut response = respond(StatusCode::SEE_OTHER, html! {});
                let location = HeaderValue::try_from(address.to_string()).ok();
                response.headers_mut().extend(location.map(|it| (header::LOCATION, it)));
                response
            }
        }
    }
}

/// An error screen, which says what to do next.
pub(super) struct Problem {
    pub(super) status: StatusCode,
    title: &'static str,
    pub(super) detail: String,
}

impl Problem {
    pub(super) fn new(status: StatusCode, title: &'static str, detail: impl Display) -> Self {
        Self { status, title, detail: detail.to_string() }
    }

    pub(super) fn bad_request(why: impl Display) -> Self {
        let detail = format!("{} Start again from the overview.", sentence(why));
        Self::new(StatusCode::BAD_REQUEST, "That address or form is not understood", detail)
    }

    pub(super) fn into_reply(self) -> Reply {
        Reply::Screen { status: self.status, title: self.title.into(), content: self.content() }
    }

    /// For someone who is not let in.
    pub(super) fn bare_response(self) -> Response<String> {
        respond(self.status, document(self.title, html! {}, self.content()))
    }

    fn content(&self) -> Markup {
        html! { .card.empty role="alert" { h1 { (self.title) } p { (self.detail) } } }
    }
}

impl From<JournalError> for Problem {
    fn from(error: JournalError) -> Self {
        if error.kind() == JournalErrorKind::Unavailable {
            let detail = format!("{} Check the database, and then reload.", sentence(error));
            return Self::new(StatusCode::SERVICE_UNAVAILABLE, "The database failed", detail);
        }
        Self::new(StatusCode::CONFLICT, "That cannot be done", sentence(error.why()))
    }
}

fn respond(status: StatusCode, page: Markup) -> Response<String> {
    let hash = |text| BASE64_STANDARD.encode(Sha256::digest(text));
    let policy = format!(
        "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; img-src data:; \
         form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
        hash(STYLE),
        hash(CONTINUE),
    );
    let response = Response::builder()
        .status(status)
        .header(header::CONTENT_TYPE, "text/html; charset=utf-8")
        .header(header::CONTENT_SECURITY_POLICY, policy)
        .header(header::CACHE_CONTROL, "no-store")
        .header(header::REFERRER_POLICY, "same-origin")
        .header(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .header("cross-origin-opener-policy", "same-origin")
        .header("cross-origin-resource-policy", "same-origin");
    response.body(page.into_string()).expect("the headers are ASCII")
}

fn document(title: &str, navigation: Markup, content: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · onceward" }
                link rel="icon" href="data:,";
                style { (PreEscaped(STYLE)) }
            }
            body {
                a.skip href="#content" { "Skip to the content" }
                header { .bar { span.brand { "onceward" } (navigation) } }
                main #content { (content) }
            }
        }
    }
}

pub(super) const OVERVIEW: &str = "Overview";
pub(super) const NEEDS_A_PERSON: &str = "Needs a person";
pub(super) const OPERATIONS: &str = "Operations";

fn navigation(ui: &Ui, title: &str) -> Markup {
    let links = [
        (OVERVIEW, Address::default()),
        (NEEDS_A_PERSON, Address::list(ATTENTION)),
        (OPERATIONS, Address::list("")),
    ];
    html! {
        nav {
            @for (label, address) in links {
                a href=(address) aria-current=[(label == title).then_some("page")] { (label) }
            }
        }
        @if !ui.allows_actions { span.badge title=(super::READ_ONLY) { "read-only" } }
        form role="search" {
            input type="hidden" name="view" value="list";
            input type="search" name="name" placeholder="Name or idempotency key"
                aria-label="Search by name or idempotency key" required;
        }
    }
}

pub(super) fn badge(state: OperationState) -> Markup {
    let tone = match state {
        _ if state.needs_attention() => "bad",
        OperationState::Applied => "good",
        OperationState::Waiting => "warn",
        _ => "plain",
    };
    html! { span.badge.(tone) { (state.label().replace('_', " ")) } }
}

pub(super) fn time(at: SystemTime) -> Markup {
    let at = timestamp(at);
    html! { time datetime=(at) { (at.replace('T', " ").replace('Z', " UTC")) } }
}

/// An origin without its scheme, and a scope.
pub(super) fn whose(origin: &str, scope: Option<&str>) -> Markup {
    html! {
        bdi title=(origin) { (origin.split_once("://").map_or(origin, |(_, host)| host)) }
        @if let Some(scope) = scope.filter(|scope| !scope.is_empty()) { " " bdi.scope { (scope) } }
    }
}

pub(super) fn sentence(text: impl Display) -> String {
    let text = text.to_string();
    let mut rest = text.trim_end_matches('.').chars();
    rest.next()
        .map(|first| format!("{}{}.", first.to_uppercase(), rest.as_str()))
        .unwrap_or_default()
}

pub(super) fn operations(count: u64) -> String {
    format!("{count} operation{}", if count == 1 { "" } else { "s" })
}
