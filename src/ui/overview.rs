//! The first screen: is anything stuck, and whose?

use std::time::{Duration, SystemTime};

use maud::{Markup, html};

use super::Ui;
use super::address::{ATTENTION, Address};
use super::layout::{OVERVIEW, Problem, Reply, badge, operations, sentence, time, whose};
use crate::admin::time_text::roughly;
use crate::{Attention, Ending, OperationState, Outcome, ScopeSummary};

const MOST_LINES: usize = 50;
/// As in the shipped alerts.
const LATE: Duration = Duration::from_secs(5 * 60);
const BARS: usize = 48;

pub(super) async fn show(ui: &Ui) -> Result<Reply, Problem> {
    let (summary, lacks_outbox) = (ui.admin.summary().await?, ui.admin.lacks_outbox().await?);
    let stuck: u64 = summary.attention.iter().map(|group| group.count).sum();
    let is_held = |it: &ScopeSummary| it.lag > LATE || it.due > 0 && !has_worker(it);
    let content = html! {
        @if lacks_outbox {
            p.notice.warn { "This journal serves an outbox that the page was not given, so queued \
                requests are missing here. Start it with --outbox, or with Admin::with_outbox." }
        }
        .heading {
            h1 {
                @if summary.is_partial { "At least " }
                @match stuck {
                    0 if summary.is_partial => "10,000 operations are in doubt",
                    0 if summary.scopes.iter().any(is_held) => "Nothing is stuck, but some work is held up",
                    0 => "Nothing needs a person",
                    1 => "1 operation needs a person",
                    _ => { (operations(stuck)) " need a person" }
                }
            }
            span.muted { "as of " (time(SystemTime::now())) }
        }
        @if stuck > 0 { (attention(&summary.attention)) }
        h2 { "Work by API and scope" }
        (scopes(&summary.scopes, ui.admin.outbox().is_some()))
        h2 { "Recent endings" }
        (chart(&summary.endings))
    };
    Ok(Reply::screen(OVERVIEW, content))
}

fn has_worker(scope: &ScopeSummary) -> bool {
    scope.worker.as_ref().is_some_and(|worker| worker.is_running())
}

fn attention(groups: &[Attention]) -> Markup {
    html! {
        table.card {
            thead { tr { th { "Operations" } th { "Whose" } th { "State" } th { "Why" } th.number { "Oldest" } } }
            tbody {
                @for Attention { oldest, count } in groups.iter().take(MOST_LINES) {
                    @let scope = oldest.scope().unwrap_or_default();
                    @let all = Address::list(oldest.state()).within(oldest.origin(), scope);
                    tr {
                        td.first {
                            @if *count == 1 { a href=(Address::of(oldest)) { bdi { (oldest.name()) } } }
                            @else { a href=(all) { (operations(*count)) } }
                        }
                        td { (whose(oldest.origin(), oldest.scope())) }
                        td { (badge(oldest.state())) }
                        td.why { (sentence(oldest.reason().unwrap_or_default())) }
                        td.number data-label="Oldest" { (roughly(oldest.age())) }
                    }
                }
            }
        }
        (more(groups.len(), Address::list(ATTENTION)))
    }
}

fn scopes(scopes: &[ScopeSummary], has_outbox: bool) -> Markup {
    if scopes.is_empty() {
        return html! { p.card.empty { "No work is open. Calls in doubt and queued requests will show here." } };
    }
    html! {
        table.card {
            thead { tr {
                th { "Whose" } th.number { "Unfinished" }
                @if has_outbox { th.number { "Due" } }
                th.number { "Lag" }
                @if has_outbox { th { "Worker" } }
            } }
            tbody {
                @for it in scopes.iter().take(MOST_LINES) {
                    tr {
                        td.first {
                            a href=(Address::list("").within(&it.origin, &it.scope)) {
                                (whose(&it.origin, Some(&it.scope)))
                            }
                        }
                        td.number data-label="Unfinished" { (it.unfinished) }
                        @if has_outbox { td.number data-label="Due" { (it.due) } }
                        td.number.late[it.lag > LATE] data-label="Lag" { (roughly(it.lag)) }
                        @if has_outbox { td.why { (worker(it)) } }
                    }
                }
            }
        }
        (more(scopes.len(), Address::list("")))
    }
}

fn worker(scope: &ScopeSummary) -> Markup {
    html! {
        @match &scope.worker {
            None if scope.rows == 0 => span.muted { "none needed" },
            None => { span.badge.bad { "no worker" } " Start one for this API and scope." }
            Some(worker) => {
                @if worker.is_running() { span.badge.good { "running" } }
                @else { span.badge.warn { "stopped" } }
                span.muted { " seen " (roughly(worker.last_seen().elapsed().unwrap_or_default())) " ago" }
            }
        }
        @for breaker in &scope.open_breakers {
            p { span.badge.warn { "breaker open" } " " (sentence(breaker)) }
        }
    }
}

fn more(lines: usize, all: Address) -> Markup {
    html! {
        @if lines > MOST_LINES { p { a href=(all) { "And " (lines - MOST_LINES) " more…" } } }
    }
}

fn chart(endings: &[Ending]) -> Markup {
    let Some(oldest) = endings.last() else {
        return html! { p.card.empty { "Nothing has ended in the last day." } };
    };
    let span = oldest.ago.max(Duration::from_secs(BARS as u64));
    let mut bars = [(0_usize, 0_usize); BARS];
    for ending in endings {
        let back = (ending.ago.div_duration_f64(span) * BARS as f64) as usize;
        let (applied, not_applied) = &mut bars[BARS - 1 - back.min(BARS - 1)];
        *if ending.outcome == Outcome::Applied { applied } else { not_applied } += 1;
    }
    let tallest = bars.iter().map(|(applied, not)| applied + not).max().unwrap_or(1);
    let applied: usize = bars.iter().map(|(applied, _)| applied).sum();
    html! {
        figure.card {
            svg viewBox={ "0 0 " (BARS * 10) " " (tallest) } preserveAspectRatio="none" role="img"
                aria-label={ "Endings in the last " (roughly(span)) } {
                @for (place, &(applied, not)) in bars.iter().enumerate() {
                    g {
                        title { (applied) " applied, " (not) " not applied" }
                        rect.good x=(place * 10 + 1) width="8" y=(tallest - applied) height=(applied) {}
                        rect.warn x=(place * 10 + 1) width="8" y=(tallest - applied - not) height=(not) {}
                    }
                }
            }
            figcaption {
                span.muted { (roughly(span)) " ago" }
                span {
                    a.key.good href=(Address::list(OperationState::Applied)) { (applied) " applied" }
                    a.key.warn href=(Address::list(OperationState::NotApplied)) {
                        (endings.len() - applied) " not applied"
                    }
                }
                span.muted { "now" }
            }
        }
    }
}
