//! The forms that change one operation. Each carries the revision that its visitor was shown.

use http::StatusCode;
use maud::{Markup, html};
use serde::Deserialize;

use super::address::Address;
use super::layout::{Problem, Reply, sentence};
use super::{READ_ONLY, Ui, operation};
use crate::{Action, Finding, JournalErrorKind, OperationInfo, Outcome, Revision};

#[derive(Deserialize)]
pub(super) struct Decision {
    revision: Option<Revision>,
    action: Option<Action>,
    found: Option<Outcome>,
    #[serde(default)]
    note: String,
}

pub(super) async fn submit(ui: &Ui, address: &Address, form: Decision) -> Result<Reply, Problem> {
    let operation = operation::find(ui, address).await?;
    let Err(problem) = decide(ui, (&operation, address.row), &form).await else {
        return Ok(Reply::SeeOther(match form.action {
            Some(Action::Discard) => Address::list(super::address::ATTENTION),
            action => Address { action, resolved: action.is_none(), ..Address::of(&operation) },
        }));
    };
    if problem.status.is_server_error() {
        return Err(problem);
    }
    let notice =
        html! { p.notice.bad role="alert" { b { "Nothing was changed. " } (problem.detail) } };
    let operation = operation::find(ui, address).await?;
    let content = operation::content(ui, &operation, notice, &form.note);
    Ok(Reply::Screen { status: problem.status, title: operation.name().into(), content })
}

async fn decide(
    ui: &Ui,
    (operation, shown_row): (&OperationInfo, Option<i64>),
    form: &Decision,
) -> Result<(), Problem> {
    let refuse = |status, why| Err(Problem::new(status, "", why));
    if operation.check_revision(form.revision).is_err()
        || operation.row().map(|row| row.id()) != shown_row
    {
        return refuse(StatusCode::CONFLICT, "It has changed since you opened it. Look again.");
    }
    let finding = match (form.action, form.found, form.note.trim()) {
        (Some(action), None, note) => {
            operation.check(action)?;
            return Ok(ui.admin.with_note(note).act(operation, action).await?);
        }
        (None, Some(Outcome::Applied), note) if !note.is_empty() => Finding::applied(note),
        (None, Some(Outcome::NotApplied), note) if !note.is_empty() => Finding::not_applied(note),
        _ => return refuse(StatusCode::BAD_REQUEST, "Choose what you found, and write a note."),
    };
    operation.check_finding(&finding)?;
    Ok(ui.admin.resolve(operation, form.revision, finding).await?)
}

pub(super) fn forms(ui: &Ui, it: &OperationInfo, note: &str) -> Markup {
    if !ui.allows_actions {
        return html! { h2 { "Actions" } p.card.padded.muted { "This page is read-only. " (READ_ONLY) } };
    }
    let is_paused = it.check(Action::Unpause).is_ok();
    let pause = if is_paused { Action::Unpause } else { Action::Pause };
    html! {
        @if it.check_finding(&Finding::applied("")).is_ok() {
            h2 { "Resolve" }
            (form(it, html! { .card.padded { (findings(it, note)) } }))
        }
        h2 { "Actions" }
        (form(it, html! {
            ul.card.actions {
                (button(it, Action::Retry))
                (button(it, pause))
                (button(it, Action::Cancel))
                @if it.check(Action::Discard).is_ok() { (button(it, Action::Discard)) }
                li {
                    label for="why" { "Why" }
                    textarea #why name="note" rows="1" maxlength="500" placeholder="Optional, for the history" {}
                }
            }
        }))
    }
}

fn form(it: &OperationInfo, fields: Markup) -> Markup {
    html! {
        form method="post" action=(Address::of(it)) {
            @if let Some(revision) = it.revision() { input type="hidden" name="revision" value=(revision); }
            (fields)
        }
    }
}

fn findings(it: &OperationInfo, note: &str) -> Markup {
    let too_early = it.check_finding(&Finding::not_applied("")).err();
    html! {
        fieldset {
            legend { "What did you find at the provider?" }
            label.choice {
                input type="radio" name="found" value="applied" required;
                span { b { "It was applied." } " It is never sent again." }
            }
            label.choice {
                input type="radio" name="found" value="not_applied" disabled[too_early.is_some()];
                span {
                    b { "It was not applied." } " "
                    @match &too_early {
                        Some(error) => span.muted { "Not yet: " (error.why()) "." },
                        None if it.row().is_some() => "A worker sends it again, if it has time left.",
                        None => "The app's next call sends it again.",
                    }
                }
            }
        }
        label { "Note" textarea name="note" rows="2" maxlength="500" required placeholder="Where you looked, and what you saw" { (note) } }
        button.primary { "Record finding" }
    }
}

fn button(it: &OperationInfo, action: Action) -> Markup {
    let (label, effect) = match action {
        Action::Retry => ("Retry", "Skips its wait. It is sent only if a repeat is harmless."),
        Action::Pause => ("Pause", "Keeps workers and recovery away while you look."),
        Action::Unpause => ("Unpause", "Lets workers and recovery take it again."),
        Action::Cancel => ("Cancel", "It is never sent, and its name cannot be used again."),
        Action::Discard => ("Discard", "Deletes its row. The app hears nothing more of it."),
    };
    html! {
        @match it.check(action) {
            Err(error) if error.kind() == JournalErrorKind::NotFound => {}
            Err(error) => li { button disabled { (label) } span.muted { (sentence(error.why())) } },
            Ok(()) if matches!(action, Action::Cancel | Action::Discard) => li {
                details {
                    summary.button { (label) "…" }
                    button.danger name="action" value=(action) { "Yes, " (action) }
                }
                span { (effect) }
            },
            Ok(()) => li { button name="action" value=(action) { (label) } span { (effect) } },
        }
    }
}
