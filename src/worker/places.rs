//! How many rows run at once, and whose they may be. No I/O.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

/// A scope, and a route within it.
pub(super) type Group = (Arc<str>, Arc<str>);

/// One in this many places is kept for those who have few.
const RESERVED_ONE_IN: usize = 8;

/// A call may hang, and nothing tells beforehand which will. So no group takes all the places, and
/// neither do the many routes of one scope, or the many scopes on one route.
pub(super) struct Places {
    free: usize,
    reserved: usize,
    running: Tally<Group>,
    routes_in_scope: Tally<Arc<str>>,
    scopes_on_route: Tally<Arc<str>>,
}

impl Places {
    pub(super) fn new(concurrency: usize) -> Self {
        Self {
            free: concurrency,
            reserved: if concurrency < 4 { 0 } else { (concurrency / RESERVED_ONE_IN).max(1) },
            running: Tally::default(),
            routes_in_scope: Tally::default(),
            scopes_on_route: Tally::default(),
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.free == 0
    }

    pub(super) fn has_room_for(&self, group: &Group) -> bool {
        let alike = || self.routes_in_scope.get(&group.0).max(self.scopes_on_route.get(&group.1));
        self.free > self.reserved
            || (self.running.get(group) < self.free && alike() < (RESERVED_ONE_IN - 1) * self.free)
    }

    pub(super) fn take(&mut self, group: &Group) {
        self.free -= 1;
        if self.running.add(group, 1) == 1 {
            self.routes_in_scope.add(&group.0, 1);
            self.scopes_on_route.add(&group.1, 1);
        }
    }

    pub(super) fn give_back(&mut self, group: &Group) {
        self.free += 1;
        if self.running.remove(group, 1) == 0 {
            self.routes_in_scope.remove(&group.0, 1);
            self.scopes_on_route.remove(&group.1, 1);
        }
    }
}

/// A count for each key, which forgets those that reach zero.
pub(super) struct Tally<K>(HashMap<K, usize>);

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Hash + Eq + Clone> Tally<K> {
    pub(super) fn get(&self, key: &K) -> usize {
        self.0.get(key).copied().unwrap_or(0)
    }

    pub(super) fn add(&mut self, key: &K, amount: usize) -> usize {
        *self.0.entry(key.clone()).and_modify(|count| *count += amount).or_insert(amount)
    }

    pub(super) fn remove(&mut self, key: &K, amount: usize) -> usize {
        let left = self.get(key).saturating_sub(amount);
        match self.0.get_mut(key) {
            Some(count) if left > 0 => *count = left,
            _ => drop(self.0.remove(key)),
        }
        left
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives places to calls that never end, from the groups in turn, until none gets another.
    fn hang(places: &mut Places, groups: &[Group]) {
        while let Some(group) = groups
            .iter()
            .filter(|it| places.has_room_for(it))
            .min_by_key(|it| places.running.get(it))
        {
            places.take(group);
        }
    }

    #[test]
    fn what_hangs_leaves_a_place_for_another_route_and_another_scope() {
        for many in [1, 2, 3, 10, 30, 1000] {
            let names = || (0..many).map(|n| Arc::<str>::from(n.to_string()));
            let one_route: Vec<Group> = names().map(|scope| (scope, "slow".into())).collect();
            let one_scope: Vec<Group> = names().map(|route| ("slow".into(), route)).collect();
            for groups in [one_route, one_scope] {
                let mut places = Places::new(64);
                hang(&mut places, &groups);
                assert!(places.free <= 8, "{many}");
                assert!(places.has_room_for(&("healthy".into(), "healthy".into())), "{many}");
            }
        }
    }

    #[test]
    fn a_tenant_that_hangs_leaves_its_route_to_others_and_its_other_routes_to_itself() {
        for concurrency in [4, 8, 64, 256] {
            let mut places = Places::new(concurrency);
            hang(&mut places, &[("a".into(), "reports".into())]);
            assert!(places.has_room_for(&("b".into(), "reports".into())));
            assert!(places.has_room_for(&("a".into(), "codes".into())));
        }
    }
}
