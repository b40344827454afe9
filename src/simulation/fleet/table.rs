//! An outbox's table on the virtual clock, as `outbox::table` describes it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::{Duration, SystemTime};

use super::node::Node;
use super::plan::Flaw;
use super::world::Event;
use crate::crypto::Keys;
use crate::operation::RecordId;
use crate::outbox::presence::{Presence, Seen};
use crate::outbox::receipt::{Hearing, Mark};
use crate::outbox::row::Row;
use crate::outbox::table::{
    Binding, Change, Edit, Filter, Lane, Lease, Listed, Polled, Progress, Refused, RowId, Stored,
    Table, TableFuture, Token, Update,
};
use crate::types::runtime::{FOREVER, Moment, Runtime};
use crate::{Backlog, OperationState, Outcome};

pub(super) struct ModelTable {
    jobs: BTreeMap<RowId, Job>,
    marks: HashMap<String, Mark>,
    flaw: Option<Flaw>,
}

struct Job {
    /// It has a lane in the stages that have one.
    row: Stored,
    is_behind: bool,
    deadline: Option<SystemTime>,
    lease: Option<(Token, SystemTime)>,
    expedited: bool,
}

impl Job {
    /// When its stage changes next.
    fn wake(&self) -> Option<SystemTime> {
        match &self.row.lane {
            None => (!self.is_behind).then_some(self.row.due),
            Some(lane) => self.deadline.filter(|_| !lane.text.contains("\turgent\t")),
        }
    }

    fn enter(&mut self, stage: &str, flaw: Option<Flaw>) {
        let Stored { name, route, audience, .. } = &self.row;
        let text = match flaw {
            Some(Flaw::ScopesShareALane) => format!("\t{stage}\ts\t\t{audience}"),
            _ => format!("{}\t{stage}\ts\t{route}\t{audience}", name.scope),
        };
        (self.row.lane, self.is_behind) = (Some(Lane::parse(&text)), false);
    }

    fn is_leased(&self, now: SystemTime) -> bool {
        self.lease.is_some_and(|(_, until)| until > now)
    }
}

impl ModelTable {
    pub(super) fn new(flaw: Option<Flaw>) -> Self {
        Self { jobs: BTreeMap::new(), marks: HashMap::new(), flaw }
    }

    pub(super) fn commit(&mut self, id: RowId, row: &Row, as_of: Moment) {
        let (text, now) = (row.encode(&Keys::default()).unwrap(), as_of.wall);
        let due = now + row.delay;
        let deadline = Some(due + row.valid_for.unwrap_or(Row::DEFAULT_VALID_FOR));
        let own_route = (self.flaw == Some(Flaw::EachRowHasItsOwnRoute)).then(|| id.to_string());
        let row = Stored {
            id,
            newest_id: id,
            name: row.id.clone(),
            lane: None,
            route: own_route.unwrap_or_else(|| row.route()).into(),
            audience: row.audience(&Keys::default()).to_string().into(),
            order_key: row
                .order_key
                .clone()
                .filter(|_| self.flaw != Some(Flaw::OrderKeysAreIgnored)),
            holds_key: false,
            leased: false,
            queued: now,
            first_due: due,
            valid_from: due,
            due,
            now,
            as_of,
            progress: Progress {
                state: OperationState::Queued,
                obstacle: None,
                reason: String::new(),
                attempts: 0,
                step: 0,
                told: false,
                unaccounted: false,
            },
            size: text.len(),
            text: Some(text.into()),
        };
        let mut job = Job { row, is_behind: false, deadline, lease: None, expedited: false };
        if job.row.order_key.is_none() && due == now {
            job.enter("first", self.flaw);
        }
        self.jobs.insert(id, job);
    }

    /// Whether it is empty, but for stuck rows that `may_stay` and what waits behind those.
    pub(super) fn is_done(&self, may_stay: impl Fn(&RecordId) -> bool) -> bool {
        let is_stuck = |Job { row, .. }: &Job| {
            row.progress.state == OperationState::Stuck && row.progress.told && may_stay(&row.name)
        };
        self.jobs.values().all(|job| is_stuck(self.head(&job.row).unwrap_or(job)))
    }

    /// Says whether it is news, and then marks it as heard.
    pub(super) fn hear(&mut self, hearing: Hearing) -> bool {
        let last = self.marks.get(&hearing.mark).copied();
        let is_news = hearing.is_news(last);
        if is_news && self.flaw != Some(Flaw::MarksAreForgotten) {
            let Hearing { mark, generation, newest_job, outcome, .. } = hearing;
            let newest_job = last.map_or(0, |last| last.newest_job).max(newest_job);
            let ended = outcome != Outcome::Unknown;
            self.marks.insert(mark, Mark { generation, newest_job, ended });
        }
        is_news
    }

    pub(super) fn marked_up_to(&self, mark: &str) -> RowId {
        self.marks.get(mark).map_or(RowId::MAX, |mark| mark.newest_job)
    }

    pub(super) fn expedite(&mut self, row: RowId, now: SystemTime) {
        if let Some(job) = self.jobs.get_mut(&row) {
            job.enter("urgent", self.flaw);
            (job.row.due, job.expedited) = (job.row.due.min(now), true);
        }
    }

    /// The row that holds this one's order key, or else is next to.
    fn head(&self, row: &Stored) -> Option<&Job> {
        let line = (Some(row.order_key.as_ref()?), &row.name.scope);
        let in_line = |job: &&Job| (job.row.order_key.as_ref(), &job.row.name.scope) == line;
        self.jobs.values().filter(in_line).min_by_key(|job| !job.row.holds_key)
    }

    fn admit(&mut self, now: SystemTime) -> u64 {
        let due = self.jobs.values().filter(|job| job.wake().is_some_and(|wake| wake <= now));
        let due: Vec<_> = due.map(|job| job.row.id).collect();
        due.iter().for_each(|&id| self.admit_one(id, now));
        due.len() as u64
    }

    fn admit_one(&mut self, id: RowId, now: SystemTime) {
        let may_go = self.head(&self.jobs[&id].row).is_none_or(|head| head.row.id == id);
        let job = self.jobs.get_mut(&id).unwrap();
        match job.row.progress.attempts {
            _ if !may_go => return (job.row.lane, job.is_behind) = (None, true),
            _ if job.deadline.is_some_and(|it| it <= now) => job.enter("urgent", self.flaw),
            0 => job.enter("first", self.flaw),
            _ => job.enter("retry", self.flaw),
        }
        if job.row.order_key.is_some() && !job.row.holds_key {
            (job.row.holds_key, job.row.valid_from) = (true, now);
        }
    }

    fn lease(
        &mut self,
        lane: &Lane,
        rows: usize,
        lease: Lease,
        as_of: Moment,
        now: SystemTime,
    ) -> Vec<Stored> {
        let is_in_lane = |job: &Job| job.row.lane.as_ref() == Some(lane);
        let is_barred = |job: &Job| {
            let mut twins =
                self.jobs.values().filter(|twin| twin.row.name.name == job.row.name.name);
            twins.any(|twin| twin.is_leased(now) || (twin.row.id < job.row.id && is_in_lane(twin)))
        };
        let mut ready: Vec<_> = self.jobs.values().filter(|job| is_in_lane(job)).collect();
        ready.sort_by_key(|job| job.row.due);
        let ready = ready.into_iter().filter(|job| !is_barred(job)).take(rows);
        let ready: Vec<_> = ready.map(|job| job.row.id).collect();

        let newest_id = self.newest_id();
        let length = if self.flaw == Some(Flaw::LeasesNeverEnd) { FOREVER } else { lease.length };
        let take = |id| {
            let job = self.jobs.get_mut(&id).unwrap();
            (job.lease, job.expedited) = (Some((lease.token, now + length)), false);
            Stored { newest_id, leased: true, now, as_of, ..job.row.clone() }
        };
        ready.into_iter().map(take).collect()
    }

    fn newest_id(&self) -> RowId {
        self.jobs.keys().next_back().copied().unwrap_or_default()
    }

    fn leased_by(&mut self, id: RowId, token: Token) -> Option<&mut Job> {
        self.jobs.get_mut(&id).filter(|job| job.lease.is_some_and(|(holder, _)| holder == token))
    }

    fn change(&mut self, id: RowId, change: Change, token: Token, now: SystemTime) {
        let Some(job) = self.leased_by(id, token) else { return };
        job.lease = None;
        match change {
            Change::Release { .. } => {}
            Change::PutBack { wait, deadline, progress } => {
                (job.deadline, job.row.progress) = (deadline.map(|it| now + it), progress);
                if !job.expedited {
                    let due = job.row.first_due.max(now + wait);
                    (job.row.lane, job.is_behind, job.row.due) = (None, false, due);
                }
            }
            Change::Remove { .. } => {
                let removed = self.jobs.remove(&id).unwrap();
                if let Some(next) = self.head(&removed.row).filter(|next| next.is_behind) {
                    self.admit_one(next.row.id, now);
                }
            }
        }
    }
}

impl Table for Node {
    fn poll(&self, _: &str, _: Option<&str>) -> TableFuture<'_, Polled> {
        self.query(|world| {
            let (jobs, now) = (world.table.jobs.values(), world.now().wall);
            let wake = jobs.clone().filter_map(Job::wake).min();
            let lanes: BTreeSet<_> = jobs.filter_map(|job| job.row.lane.as_ref()).collect();
            Polled {
                journal: None,
                admit_in: wake.map(|wake| wake.duration_since(now).unwrap_or(Duration::ZERO)),
                lanes: lanes.into_iter().cloned().collect(),
            }
        })
    }

    fn admit(&self, _: &str) -> TableFuture<'_, u64> {
        self.query(|world| world.table.admit(world.now().wall))
    }

    fn lease(
        &self,
        _: &Binding,
        picks: &[(Lane, usize)],
        lease: Lease,
    ) -> TableFuture<'_, Vec<Stored>> {
        let (picks, as_of) = (picks.to_vec(), self.now());
        self.query(move |world| {
            let now = world.now().wall;
            let take = |(lane, rows)| world.table.lease(&lane, rows, lease, as_of, now);
            let rows: Vec<_> = picks.into_iter().flat_map(take).collect();
            for row in &rows {
                if !world.has_ended(&row.name) {
                    world.note(Event::Leased(row.name.name.parse().unwrap(), row.id));
                }
            }
            rows
        })
    }

    fn renew(&self, rows: &[RowId], lease: Lease) -> TableFuture<'_, ()> {
        let rows = rows.to_vec();
        self.query(move |world| {
            let until = world.now().wall + lease.length;
            for row in rows {
                if let Some(job) = world.table.leased_by(row, lease.token) {
                    job.lease = Some((lease.token, until));
                }
            }
        })
    }

    fn update(&self, updates: &[Update], token: Token) -> TableFuture<'_, Result<(), Refused>> {
        let updates = updates.to_vec();
        self.query(move |world| {
            for Update { id, receipt, change, .. } in updates {
                if let Some(receipt) = receipt {
                    world.acknowledge(&receipt.text, false);
                }
                world.table.change(id, change, token, world.now().wall);
            }
            Ok(())
        })
    }

    fn mark(&self, mark: &str) -> TableFuture<'_, Option<Mark>> {
        let mark = mark.to_owned();
        self.query(move |world| world.table.marks.get(&mark).copied())
    }

    fn list(&self, filter: &Filter, _: RowId) -> TableFuture<'_, Vec<Listed>> {
        let filter = filter.clone();
        self.query(move |world| {
            let (table, newest_id) = (&world.table, world.table.newest_id());
            let is_listed =
                |job: &&Job| filter.passes(&job.row) && table.flaw != Some(Flaw::NoRowIsListed);
            let rows = table
                .jobs
                .values()
                .filter(is_listed)
                .map(|job| Stored { newest_id, ..job.row.clone() });
            rows.map(|row| Listed { row, behind: None, followers: 0 }).collect()
        })
    }

    fn bind(&self, binding: &Binding) -> TableFuture<'_, String> {
        Box::pin(std::future::ready(Ok(binding.journal.clone())))
    }

    fn heartbeat(&self, _: &Binding, _: &Presence) -> TableFuture<'_, bool> {
        self.query(|_| false)
    }

    fn edit(&self, edit: Edit) -> TableFuture<'_, u64> {
        let Edit::Expedite(rows) = edit else { unreachable!("a worker only expedites") };
        self.query(move |world| {
            rows.iter().for_each(|&row| world.table.expedite(row, world.now().wall));
            rows.len() as u64
        })
    }

    fn insert(&self, _: String) -> TableFuture<'_, ()> {
        unreachable!("a worker does not queue")
    }

    fn lease_one(&self, _: RowId, _: Lease) -> TableFuture<'_, Option<Stored>> {
        unreachable!("a worker leases by lane")
    }

    fn backlog(&self, _: bool) -> TableFuture<'_, Vec<Backlog>> {
        unreachable!("that is for an operator")
    }

    fn workers(&self) -> TableFuture<'_, Vec<Seen>> {
        unreachable!("that is for an operator")
    }

    fn journal_of(&self, _: &str) -> TableFuture<'_, Option<String>> {
        unreachable!("a worker learns that from its poll")
    }
}
