//! Retrying or cancelling what a filter matches: first the count, then the work, in short steps.
//! The form carries the progress, so leaving the page stops it.

use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;
use maud::{Markup, PreEscaped, html};
use serde::Deserialize;

use super::address::{Address, View};
use super::layout::{CONTINUE, Problem, Reply, operations};
use super::{Ui, list};
use crate::{Action, Filter, JournalErrorKind, OperationInfo};

const COUNTING_TIME: Duration = Duration::from_secs(5);
const STEP_TIME: Duration = Duration::from_millis(500);
/// So many share a commit.
const AT_ONCE: u64 = 16;
const SAMPLE: usize = 10;

#[derive(Deserialize, Default)]
pub(super) struct Progress {
    counted: u64,
    /// When the newest of those was created, in nanoseconds since 1970.
    newest: u64,
    done: u64,
    /// Those that changed before their turn, and were left alone.
    left: u64,
}

fn chosen(address: &Address) -> Result<(Action, Filter), Problem> {
    let action = address.action.filter(|it| matches!(it, Action::Retry | Action::Cancel));
    let action =
        action.ok_or_else(|| Problem::bad_request("only retry and cancel apply to many"))?;
    Ok((action, Filter { allows: Some(action), ..address.filter()? }))
}

pub(super) async fn count(ui: &Ui, address: &Address) -> Result<Reply, Problem> {
    ui.check_writable()?;
    let (action, filter) = chosen(address)?;
    let (mut listing, began) = (ui.admin.list(filter), Instant::now());
    let (mut progress, mut sample) = (Progress::default(), Vec::new());
    while listing.position().is_some() && began.elapsed() < COUNTING_TIME {
        for operation in listing.page(100).await? {
            progress.counted += 1;
            progress.newest = progress.newest.max(nanoseconds(&operation));
            sample.extend((sample.len() < SAMPLE).then_some(operation));
        }
    }
    let (verb, effect) = match action {
        Action::Cancel => (
            "Cancel",
            "They are never sent, and their names cannot be used again. \
            Any that may have been applied is not counted, and is left alone.",
        ),
        _ => (
            "Retry",
            "Each is sent only if a repeat is harmless. Any that is paused, or not due \
            yet, is not counted, and is left alone.",
        ),
    };
    let title = format!("{verb} {}", operations(progress.counted));
    let content = html! {
        h1 { @if progress.counted == 0 { "There is nothing to " (action) } @else { (title) "?" } }
        p { (effect) }
        @if listing.position().is_some() {
            p.notice.warn { "There are more than could be counted at once. Repeat this, or use the command line." }
        }
        form.buttons method="post" action=(address) {
            (progress.fields())
            @if progress.counted > 0 { button.primary[action == Action::Retry].danger[action == Action::Cancel] { (title) } }
            a.button href=(address.as_view(View::List, None)) { "Back to the list" }
        }
        @if !sample.is_empty() { h2 { "The first of them" } (list::table(&sample)) }
    };
    Ok(Reply::screen(title, content))
}

pub(super) async fn advance(
    ui: &Ui,
    address: &Address,
    mut so_far: Progress,
) -> Result<Reply, Problem> {
    let (action, filter) = chosen(address)?;
    let created_by = SystemTime::UNIX_EPOCH.checked_add(Duration::from_nanos(so_far.newest));
    let (mut listing, began) = (ui.admin.list(Filter { created_by, ..filter }), Instant::now());
    while so_far.remaining() > 0 && listing.position().is_some() && began.elapsed() < STEP_TIME {
        let batch = listing.page(so_far.remaining().min(AT_ONCE) as usize).await?;
        for result in join_all(batch.iter().map(|it| ui.admin.act(it, action))).await {
            match result {
                Ok(()) => so_far.done += 1,
                Err(error) if error.kind() == JournalErrorKind::Unavailable => Err(error)?,
                Err(_) => so_far.left += 1,
            }
        }
    }
    let next = listing.position().filter(|_| so_far.remaining() > 0);
    let verb = if action == Action::Cancel { "Cancelled" } else { "Retried" };
    let title = format!("{verb} {} of {}", so_far.done, operations(so_far.counted));
    let back = address.as_view(View::List, None);
    let content = html! {
        h1 role="status" { (title) }
        @if let Some(next) = next {
            progress max=(so_far.counted) value=(so_far.counted - so_far.remaining()) {}
            form.buttons #continue method="post" action=(Address { after: Some(next.to_string()), ..address.clone() }) {
                (so_far.fields())
                noscript { button.primary { "Continue" } }
                a.button href=(back) { "Stop" }
            }
            script { (PreEscaped(CONTINUE)) }
        } @else {
            @if so_far.done < so_far.counted { p { "The rest had changed since they were counted, and were left alone." } }
            p { a.button href=(back) { "Back to the list" } }
        }
    };
    Ok(Reply::screen(title, content))
}

impl Progress {
    fn remaining(&self) -> u64 {
        self.counted.saturating_sub(self.done).saturating_sub(self.left)
    }

    fn fields(&self) -> Markup {
        let Self { counted, newest, done, left } = self;
        html! {
            @for (name, value) in [("counted", counted), ("newest", newest), ("done", done), ("left", left)] {
                input type="hidden" name=(name) value=(value);
            }
        }
    }
}

fn nanoseconds(operation: &OperationInfo) -> u64 {
    let since = operation.created_at().duration_since(SystemTime::UNIX_EPOCH);
    since.unwrap_or_default().as_nanos().try_into().unwrap_or(u64::MAX)
}
