//! From operations and their keys to a contract that declares those keys and no others.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use onceward::{Class, ConfigError, Contract, KeyRule};

use super::keys::{Key, Place};
use super::spec::{Operation, Spec};

type Found<'a> = (&'a Operation<'a>, Option<Key>);

pub struct Draft {
    pub contract: Contract,
    pub keyed: usize,
    /// The writes that have no key, and that HTTP does not call idempotent.
    pub never_repeated: Vec<String>,
}

impl Draft {
    pub fn new(
        spec: &Spec,
        mut found: Vec<Found<'_>>,
        retention: Duration,
    ) -> Result<Self, ConfigError> {
        drop_unusable_keys(spec, &mut found);
        drop_disputed_keys(spec, &mut found);

        let keyed: Vec<_> =
            found.iter().filter_map(|(operation, key)| Some((operation, key.as_ref()?))).collect();
        let usual = most_common(keyed.iter().map(|(_, key)| &key.place));
        let mut contract = Contract::http();
        if let Some(place) = usual {
            contract = contract.key(rule_at(place).retention(retention))?;
        }
        for (operation, key) in &keyed {
            let place =
                if Some(&key.place) == usual { KeyRule::default() } else { rule_at(&key.place) };
            contract = contract.keyed_route(&operation.to_string(), limited(place, key))?;
        }

        let mut never_repeated = Vec::new();
        for (operation, _) in found.iter().filter(|(_, key)| key.is_none()) {
            let class = Contract::http().classify(&operation.method, &operation.path);
            // `POST /orders/search` must not take the key of `POST /orders/{id}`.
            let path = matchable_path(operation);
            if contract.classify(&operation.method, &path) == Class::Keyed {
                let pattern = format!("{} {path}", operation.method);
                match Contract::http().route(&pattern, class) {
                    Ok(_) => contract = contract.route(&pattern, class)?,
                    Err(error) => spec.warn(format_args!(
                        "{operation} has no key, but a keyed route matches it; give it a route by hand: {error}"
                    )),
                }
            }
            if class == Class::NonIdempotent {
                never_repeated.push(operation.to_string());
            }
        }
        Ok(Self { contract, keyed: keyed.len(), never_repeated })
    }
}

/// Drops each key that a contract cannot hold, or whose path it cannot spell.
fn drop_unusable_keys(spec: &Spec, found: &mut [Found<'_>]) {
    for (operation, declared) in found {
        let Some(key) = declared else { continue };
        let rule = limited(rule_at(&key.place), key).retention(Duration::MAX);
        let why = match Contract::http().keyed_route(&operation.to_string(), rule) {
            Err(error) => error.to_string(),
            Ok(_) if operation.path.contains('*') => "its path has a wildcard".to_owned(),
            Ok(_) => continue,
        };
        spec.warn(format_args!("{operation} is left undeclared: {why}"));
        *declared = None;
    }
}

/// Operations such as `POST /v1/{name}` and `POST /v1/{parent}` are one route to a client, so
/// their key counts only if they agree on it.
fn drop_disputed_keys(spec: &Spec, found: &mut [Found<'_>]) {
    let mut by_shape: HashMap<_, Vec<&mut Found<'_>>> = HashMap::new();
    for entry in found {
        by_shape.entry((entry.0.method.clone(), shape(entry.0))).or_default().push(entry);
    }
    for twins in
        by_shape.into_values().filter(|twins| twins.iter().any(|twin| twin.1 != twins[0].1))
    {
        for (operation, key) in twins {
            if key.take().is_some() {
                spec.warn(format_args!(
                    "{operation} is left undeclared: another operation has its path but not its key"
                ));
            }
        }
    }
}

/// The path's segments, without the names of its placeholders.
fn shape(operation: &Operation<'_>) -> Vec<String> {
    let unnamed = |segment: &str| {
        let pieces =
            segment.split('{').map(|piece| piece.split_once('}').map_or(piece, |split| split.1));
        pieces.collect::<Vec<_>>().join("{}")
    };
    matchable_path(operation)
        .split('/')
        .filter(|segment| !segment.is_empty())
        .map(unnamed)
        .collect()
}

/// Some files tell operations on one path apart by a query or a fragment, which no route can.
fn matchable_path(operation: &Operation<'_>) -> String {
    operation.path.split(['?', '#']).next().unwrap_or_default().replace(' ', "%20")
}

fn most_common<'a>(places: impl Iterator<Item = &'a Place>) -> Option<&'a Place> {
    let mut counts = BTreeMap::new();
    places.for_each(|place| *counts.entry(place).or_insert(0_usize) += 1);
    counts.into_iter().rev().max_by_key(|(_, count)| *count).map(|(place, _)| place)
}

fn rule_at(place: &Place) -> KeyRule {
    match place {
        Place::Header(name) => KeyRule::header(name),
        Place::Query(name) => KeyRule::query(name),
        Place::Body(pointer) => KeyRule::body(pointer),
    }
}

fn limited(rule: KeyRule, key: &Key) -> KeyRule {
    match key.max_length {
        Some(length) => rule.max_length(length),
        None => rule,
    }
}
