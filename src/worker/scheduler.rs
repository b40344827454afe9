//! Whose rows a worker leases next, and which of them it starts. No I/O: time is an argument.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::breakers::{Breakers, Permit};
use super::places::{Group, Places, Tally};
use crate::operation::RecordId;
use crate::outbox::audience::{Audience, Takes};
use crate::outbox::table::{Bulk, Change, Lane, Priority, RowId, Stored, Update};

/// For all the rows that are not small. The others are bounded by their number.
const MAX_BYTES: usize = 32 << 20;
const MAX_ROWS_IN_A_LEASE: usize = 1000;
/// How long after rows have waited in vain none is leased that could not start at once.
const CONGESTED_FOR: Duration = Duration::from_secs(5);

/// A row that is leased.
pub(super) struct Ticket {
    pub(super) row: Stored,
    /// The table does not know it for a row that no worker has read before.
    pub(super) route: Arc<str>,
}

/// A ticket that has a place.
pub(super) struct Started {
    pub(super) ticket: Ticket,
    /// `None` if a circuit breaker holds it back, and it is only to be looked at.
    pub(super) permit: Option<Permit>,
}

pub(super) struct Scheduler {
    pub(super) breakers: Breakers,
    concurrency: usize,
    /// How long a row may wait for a place before it is given back.
    patience: Duration,
    /// The scopes that have lanes, in the order in which they are served.
    offers: VecDeque<Vec<Lane>>,
    polls: usize,
    congested_until: Option<Instant>,
    places: Places,
    /// Every row that waits or runs.
    held: BTreeMap<RowId, Held>,
    names: HashSet<RecordId>,
    bytes: usize,
    bytes_of: Tally<Group>,
    waiting: HashMap<Group, VecDeque<(Ticket, Instant)>>,
    /// The keys of `waiting`, in the order in which they are served.
    rotation: VecDeque<Group>,
    /// Rows to give back untried.
    pub(super) released: Vec<Update>,
}

struct Held {
    group: Group,
    name: RecordId,
    bytes: usize,
}

impl Ticket {
    fn group(&self) -> Group {
        (self.row.name.scope.clone(), self.route.clone())
    }

    fn priority(&self) -> Priority {
        self.row.lane.as_ref().map_or(Priority::Urgent, |lane| lane.priority)
    }

    pub(super) fn update(&self, change: Change) -> Update {
        let route = Some(self.route.clone()).filter(|route| *route != self.row.route);
        Update { route, ..Update::of(self.row.id, change) }
    }
}

impl Scheduler {
    pub(super) fn new(concurrency: usize, patience: Duration, breakers: Breakers) -> Self {
        Self {
            breakers,
            concurrency,
            patience,
            offers: VecDeque::new(),
            polls: 0,
            congested_until: None,
            places: Places::new(concurrency),
            held: BTreeMap::new(),
            names: HashSet::new(),
            bytes: 0,
            bytes_of: Tally::default(),
            waiting: HashMap::new(),
            rotation: VecDeque::new(),
            released: Vec::new(),
        }
    }

    pub(super) fn held(&self) -> impl ExactSizeIterator<Item = RowId> {
        self.held.keys().copied()
    }

    /// Whether it has room for rows, and knows of none.
    pub(super) fn is_hungry(&self) -> bool {
        self.offers.is_empty() && self.room() > 0
    }

    /// Takes in what a poll found. Scopes that had nothing go before those that are being served.
    pub(super) fn offer(&mut self, mut lanes: Vec<Lane>, takes: &Takes) {
        let mut is_ours = HashMap::new();
        lanes.retain(|lane| {
            let judge = || takes.objection(&Audience::parse(&lane.audience)).is_none();
            *is_ours.entry(lane.audience.clone()).or_insert_with(judge)
        });
        // Each poll begins elsewhere, so that probes do not all come from the first lane.
        self.polls += 1;
        let start = self.polls.wrapping_mul(7919) % lanes.len().max(1);
        lanes.rotate_left(start);

        let served: HashMap<_, _> =
            (1..).zip(&self.offers).map(|(place, it)| (it[0].scope.clone(), place)).collect();
        let mut scopes = BTreeMap::<(usize, usize), Vec<Lane>>::new();
        let mut found = HashMap::new();
        for lane in lanes {
            let count = found.len();
            let as_found = *found.entry(lane.scope.clone()).or_insert(count);
            scopes
                .entry((served.get(&lane.scope).copied().unwrap_or(0), as_found))
                .or_default()
                .push(lane);
        }
        self.offers = scopes.into_values().collect();
        self.offers.iter_mut().for_each(|lanes| lanes.sort_by_key(|lane| lane.priority));
    }

    /// Shares the room out among the scopes, and within each among its most pressing lanes. A lane
    /// that cannot be served now is forgotten until the next poll.
    pub(super) fn pick(&mut self, now: Instant) -> Vec<(Lane, usize)> {
        let (mut room, mut bytes, mut picks) = (self.room(), self.bytes, Vec::new());
        for scopes_left in (1..=self.offers.len()).rev() {
            let Some(lanes) = (room > 0).then(|| self.offers.pop_front()).flatten() else { break };
            let (mut share, mut priority) = ((room / scopes_left).max(1), None);
            let (mut lanes, mut kept) = (VecDeque::from(lanes), Vec::new());
            while share > 0
                && let Some(lane) =
                    lanes.front().filter(|it| priority.is_none_or(|ours| ours == it.priority))
            {
                let peers =
                    lanes.iter().take(share).take_while(|it| it.priority == lane.priority).count();
                let rows = (share / peers).min(self.allowance(lane, bytes, now));
                let Some(lane) = lanes.pop_front().filter(|_| rows > 0) else { continue };
                bytes += if lane.bulk == Bulk::Small { 0 } else { rows * lane.bulk.at_most() };
                (share, room, priority) = (share - rows, room - rows, Some(lane.priority));
                picks.push((lane.clone(), rows));
                kept.push(lane);
            }
            let mut lanes = Vec::from(lanes);
            lanes.extend(kept);
            lanes.sort_by_key(|lane| lane.priority);
            self.offers.extend(Some(lanes).filter(|lanes| !lanes.is_empty()));
        }
        picks
    }

    /// Takes in what a lease gave for these picks. Says when they will be overdue.
    pub(super) fn accept(
        &mut self,
        picks: &[(Lane, usize)],
        mut tickets: Vec<Ticket>,
        now: Instant,
    ) -> Instant {
        let mut missing: HashMap<_, _> =
            picks.iter().map(|(lane, rows)| (lane.text.clone(), *rows)).collect();
        for lane in tickets.iter().filter_map(|it| it.row.lane.as_ref()) {
            missing.get_mut(&lane.text).into_iter().for_each(|rows| *rows = rows.saturating_sub(1));
        }
        // The scopes that were picked from have just gone to the back.
        let picked = self.offers.len().saturating_sub(picks.len());
        for mut lanes in self.offers.split_off(picked) {
            lanes.retain(|lane| missing.get(&lane.text).is_none_or(|&rows| rows == 0));
            self.offers.extend(Some(lanes).filter(|lanes| !lanes.is_empty()));
        }

        tickets.sort_by_key(|it| (it.row.due, it.row.id));
        // A row is here already if its lease ran out, and we took it again.
        tickets.retain(|it| !self.held.contains_key(&it.row.id));
        for ticket in tickets {
            let (group, name) = (ticket.group(), ticket.row.name.clone());
            if self.is_blocked(&group, now) || !self.names.insert(name.clone()) {
                self.released.push(ticket.update(Change::Release { audience: None }));
                continue;
            }
            let size = ticket.row.text.as_ref().map_or(0, Vec::len);
            let bytes = if size > Bulk::Small.at_most() { size } else { 0 };
            if bytes > 0 {
                self.bytes += bytes;
                self.bytes_of.add(&group, bytes);
            }
            let queue = self.waiting.entry(group.clone()).or_default();
            self.rotation.extend(queue.is_empty().then(|| group.clone()));
            let place = queue.partition_point(|(ahead, _)| ahead.priority() <= ticket.priority());
            self.held.insert(ticket.row.id, Held { group, name, bytes });
            queue.insert(place, (ticket, now));
        }
        now + self.patience
    }

    /// The next row to run, if one may. Groups take turns.
    pub(super) fn start(&mut self, now: Instant) -> Option<Started> {
        let mut passed_over = 0;
        while passed_over < self.rotation.len() && !self.places.is_full() {
            let group = self.rotation.pop_front()?;
            if !self.places.has_room_for(&group) {
                self.rotation.push_back(group);
                passed_over += 1;
                continue;
            }
            let queue = self.waiting.get_mut(&group)?;
            let (ticket, _) = queue.pop_front()?;
            match queue.is_empty() {
                true => drop(self.waiting.remove(&group)),
                false => self.rotation.push_back(group.clone()),
            }
            let permit = self.breakers.permit(ticket.row.id, &group, ticket.priority(), now);
            if permit.is_some() || ticket.priority() == Priority::Urgent {
                self.places.take(&group);
                return Some(Started { ticket, permit });
            }
            self.release(&ticket);
        }
        None
    }

    /// For a row that was started.
    pub(super) fn finish(&mut self, row: RowId) {
        if let Some(group) = self.forget(row) {
            self.places.give_back(&group);
        }
    }

    /// Gives back the rows that have waited too long, which makes room for others here and lets
    /// another worker have them. Says when to ask again.
    pub(super) fn release_overdue(&mut self, now: Instant) -> Option<Instant> {
        let patience = self.patience;
        if self.release_where(|since| since + patience <= now) {
            self.congested_until = Some(now + CONGESTED_FOR);
        }
        self.waiting.values().flatten().map(|&(_, since)| since + patience).min()
    }

    pub(super) fn release_all(&mut self) {
        self.release_where(|_| true);
    }

    fn release_where(&mut self, is_due: impl Fn(Instant) -> bool) -> bool {
        let before = self.released.len();
        for group in std::mem::take(&mut self.rotation) {
            let queue = self.waiting.remove(&group).unwrap_or_default();
            let (due, rest): (VecDeque<_>, _) =
                queue.into_iter().partition(|&(_, since)| is_due(since));
            due.iter().for_each(|(ticket, _)| self.release(ticket));
            if !rest.is_empty() {
                self.waiting.insert(group.clone(), rest);
                self.rotation.push_back(group);
            }
        }
        self.released.len() > before
    }

    fn release(&mut self, ticket: &Ticket) {
        self.forget(ticket.row.id);
        self.released.push(ticket.update(Change::Release { audience: None }));
    }

    fn forget(&mut self, row: RowId) -> Option<Group> {
        let Held { group, name, bytes } = self.held.remove(&row)?;
        self.names.remove(&name);
        if bytes > 0 {
            self.bytes -= bytes;
            self.bytes_of.remove(&group, bytes);
        }
        Some(group)
    }

    /// As many rows are leased ahead as may run. Nothing is until half of those have started, so
    /// that one statement takes many.
    fn room(&self) -> usize {
        let room = (2 * self.concurrency).saturating_sub(self.held.len());
        if room >= self.concurrency.div_ceil(2) { room.min(MAX_ROWS_IN_A_LEASE) } else { 0 }
    }

    fn is_blocked(&self, group: &Group, now: Instant) -> bool {
        self.congested_until.is_some_and(|until| now < until) && !self.places.has_room_for(group)
    }

    /// A group may have about half of the bytes that the others leave.
    fn allowance(&mut self, lane: &Lane, bytes: usize, now: Instant) -> usize {
        let (group, free) =
            ((lane.scope.clone(), lane.route.clone()), MAX_BYTES.saturating_sub(bytes));
        let rows = match lane.bulk {
            _ if self.is_blocked(&group, now) => return 0,
            Bulk::Small => usize::MAX,
            _ if self.bytes_of.get(&group) >= free => return 0,
            bulk => (free / 4 / bulk.at_most()).max(1),
        };
        rows.min(self.breakers.allowance(lane, now))
    }
}
