//! The operations that pass a filter, a page at a time.

use std::collections::BTreeSet;

use maud::{Markup, html};

use super::Ui;
use super::address::{ATTENTION, Address, View};
use super::layout::{NEEDS_A_PERSON, OPERATIONS, Problem, Reply, badge, sentence, whose};
use crate::admin::time_text::roughly;
use crate::{Action, Filter, OperationInfo, OperationState};

const PAGE: usize = 50;

pub(super) async fn show(ui: &Ui, address: &Address) -> Result<Reply, Problem> {
    let filter = address.filter()?;
    let mut listing = ui.admin.list(filter.clone());
    let page = listing.page(PAGE).await?;
    let next =
        listing.position().map(|at| Address { after: Some(at.to_string()), ..address.clone() });
    let title = if filter.needs_attention { NEEDS_A_PERSON } else { OPERATIONS };
    let is_open = page.iter().any(|it| !it.state().has_ended());
    let content = html! {
        .heading {
            h1 { (title) }
            @if ui.allows_actions && is_open {
                .buttons {
                    a.button href=(address.as_view(View::Many, Some(Action::Retry))) { "Retry all…" }
                    @if ui.admin.outbox().is_some() {
                        a.button href=(address.as_view(View::Many, Some(Action::Cancel))) { "Cancel all…" }
                    }
                }
            }
        }
        (filters(address, &page))
        @if page.is_empty() { p.card.empty { (nothing(&filter, next.is_some())) } }
        @else { (table(&page)) }
        nav.buttons aria-label="Pages" {
            @if filter.after.is_some() { a.button href=(address.as_view(View::List, None)) { "First page" } }
            @if let Some(next) = next {
                a.button rel="next" href=(next) { @if page.len() == PAGE { "Next page" } @else { "Keep looking" } }
            }
        }
    };
    Ok(Reply::screen(title, content))
}

fn nothing(filter: &Filter, has_more: bool) -> &'static str {
    match filter {
        _ if has_more => "None of those read so far matches. There are more to look through.",
        Filter { after: Some(_), .. } => "There are no more.",
        Filter { name_or_key: Some(_), .. } => {
            "No operation here has that name or key. It must match whole, and in the same letter case."
        }
        Filter { needs_attention: true, .. } => "Nothing here needs a person.",
        _ => "Nothing matches. Choose another state, or search by name.",
    }
}

fn filters(address: &Address, page: &[OperationInfo]) -> Markup {
    let origins: BTreeSet<_> = page.iter().map(OperationInfo::origin).collect();
    let any = if address.name.is_empty() { "any unfinished" } else { "any" };
    let states = OperationState::ALL.iter().map(|it| (it.label(), it.label()));
    html! {
        form.filters {
            input type="hidden" name="view" value="list";
            label { "State"
                select name="state" {
                    @for (value, label) in [("", any), (ATTENTION, "needs a person")].into_iter().chain(states) {
                        option value=(value) selected[address.state == value] { (label.replace('_', " ")) }
                    }
                }
            }
            label { "API" input name="origin" value=(address.origin) list="origins" placeholder="any"; }
            datalist #origins { @for origin in origins { option value=(origin) {} } }
            label { "Scope" input name="scope" value=(address.scope) placeholder="any"; }
            label { "Name or key" input name="name" value=(address.name) placeholder="any"; }
            label.choice { input type="checkbox" name="no_scope" value="true" checked[address.no_scope]; "No scope" }
            button { "Filter" }
        }
    }
}

pub(super) fn table(page: &[OperationInfo]) -> Markup {
    html! {
        table.card {
            thead { tr {
                th { "Operation" } th { "Whose" } th { "State" } th { "Why" } th.number { "Age" } th { "Next" }
            } }
            tbody {
                @for it in page {
                    tr {
                        td.first {
                            a href=(Address::of(it)) { bdi { (it.name()) } }
                            @if let Some(route) = it.route() { p.muted { bdi { (route) } } }
                        }
                        td { (whose(it.origin(), it.scope())) }
                        td { (badge(it.state())) }
                        td.why { (sentence(it.reason().unwrap_or_default())) }
                        td.number data-label="Age" { (roughly(it.age())) }
                        td.next data-label="Next" { (it.next_step().unwrap_or_default()) }
                    }
                }
            }
        }
    }
}
