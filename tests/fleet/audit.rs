//! Holding all that the consumers said against the server's books.

use std::collections::{BTreeMap, HashMap, HashSet};

use onceward::Outcome;

use crate::programs::{Action, Charge, Message, Receipt};

/// A delivery that was answered.
#[derive(Debug)]
pub struct Report {
    pub consumer: usize,
    pub receipt: Receipt,
    /// Whether the server had been heard to charge the order before the message was delivered.
    pub charged_before: bool,
    /// And by the time of the receipt.
    pub charged_after: bool,
}

/// Each message's one charge, by the message's id.
pub struct Audit<'a>(HashMap<&'a str, &'a Charge>);

impl<'a> Audit<'a> {
    pub fn one_effect_each(messages: &'a [Message], charges: &'a [Charge]) -> Self {
        let mut by_order = HashMap::new();
        for charge in charges {
            let earlier = by_order.insert(&charge.order, charge);
            assert!(earlier.is_none(), "a second effect: {earlier:?}, then {charge:?}");
        }
        assert_eq!(charges.len(), messages.len());
        let charge_of = |message: &'a Message| {
            let charge = by_order[&message.order];
            assert_eq!(charge.amount, message.amount);
            (message.id.as_str(), charge)
        };
        Self(messages.iter().map(charge_of).collect())
    }

    pub fn no_false_report(&self, reports: &[Report]) {
        for report @ Report { receipt, .. } in reports {
            let charge = self.0[receipt.id.as_str()];
            let has_its_key = receipt.key.as_ref() == Some(&charge.key);
            let is_true = match receipt.outcome {
                Outcome::Applied => {
                    report.charged_after && has_its_key && receipt.charge == Some(charge.id.clone())
                }
                // Only a later call can have made the charge, and it drew a new key.
                Outcome::NotApplied => !report.charged_before && !has_its_key,
                Outcome::Unknown => true,
            };
            assert!(is_true, "a false report: {report:?}, but the books have {charge:?}");
            assert_ne!(receipt.action, Action::DeadLetter, "{report:?}");
        }
    }

    pub fn two_consumers_each(&self, reports: &[Report]) {
        let mut heard = HashMap::<_, HashSet<_>>::new();
        for report in reports {
            heard.entry(report.receipt.id.as_str()).or_default().insert(report.consumer);
        }
        assert!(self.0.keys().all(|id| heard[id].len() >= 2));
    }

    pub fn state_agrees(&self, payments: &BTreeMap<String, (String, String)>) {
        assert_eq!(payments.len(), self.0.len());
        for (&id, charge) in &self.0 {
            assert_eq!(payments[id], (charge.order.clone(), charge.id.clone()));
        }
    }
}
