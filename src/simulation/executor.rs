//! Performs one action at a time, and then runs each actor that it has unblocked.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Waker};

use futures_util::future::BoxFuture;

use super::action::Action;
use super::actors;
use super::journal::Journal;
use super::port::Port;
use super::scenario::{Rule, Scenario};
use super::trace::Event;
use super::world::{Actor, Call, Row, Stage, World};
use crate::engine::Phase;

pub(super) struct Simulation {
    world: Arc<Mutex<World>>,
    tasks: Vec<Option<BoxFuture<'static, ()>>>,
}

impl Simulation {
    pub(super) fn new(scenario: Scenario) -> Self {
        let tasks = (0..=scenario.last_actor()).map(|_| None).collect();
        Self { world: Arc::new(Mutex::new(World::new(scenario))), tasks }
    }

    pub(super) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn port(&self, actor: usize) -> Port {
        Port { world: Arc::clone(&self.world), actor }
    }

    pub(super) fn perform(&mut self, action: Action) {
        self.change_world(action);
        match action {
            Action::Start(actor) => {
                let scenario = self.world().scenario.clone();
                let task = actors::start(self.port(actor), &scenario);
                self.tasks[actor] = Some(task);
            }
            Action::DropFuture(actor) => self.end_task(actor),
            Action::Crash(actor) => self.kill(actor),
            Action::Rebind => (0..self.tasks.len()).for_each(|actor| self.kill(actor)),
            _ => {}
        }
        for actor in 0..self.tasks.len() {
            while self.is_ready(actor) {
                self.poll(actor);
            }
        }
    }

    fn change_world(&self, action: Action) {
        let world = &mut *self.world();
        world.note(Event::Did(action));
        match action {
            Action::Start(actor) | Action::Continue(actor) => {
                if action == Action::Start(actor) {
                    let own = world.scenario.deploy(actor).journal;
                    world.actors[actor].journal = if world.is_rebound { 1 } else { own };
                }
                let state = &mut world.actors[actor];
                (state.stage, state.woken) = (Stage::Running, true);
            }
            Action::Request(actor, fate) => world.answer_request(actor, fate),
            Action::Journal(actor, fate) => world.answer_journal(actor, fate),
            Action::Credential(actor, fate) => world.answer_credential(actor, fate),
            Action::LookUp(actor, fate) => world.answer_look_up(actor, fate),
            Action::ShutDown(actor) => {
                let Actor { lifecycle, woken, .. } = &mut world.actors[actor];
                lifecycle.enter(if lifecycle.is_stopping() {
                    Phase::Stopped
                } else {
                    Phase::Stopping
                });
                *woken = true;
            }
            Action::Prune => {
                let leaves_tombstones = !world.scenario.lacks(Rule::PruningLeavesTombstones);
                world.journals.iter_mut().for_each(|journal| journal.prune(leaves_tombstones));
            }
            Action::Restore(write) => world.journals[0] = world.backups.split_off(write).remove(0),
            Action::Rebind => {
                let unaccounted = !world.scenario.lacks(Rule::RebindPutsRowsInDoubt);
                (world.is_rebound, world.row) = (true, Some(Row { unaccounted }));
            }
            Action::Wake(actor) | Action::TimeOut(actor) => {
                let timer = world.actors[actor].timer.expect("a waiting actor has a timer");
                world.pass(timer - world.clock.steady());
            }
            Action::Stall(actor) => world.actors[actor].stage = Stage::Stalled,
            Action::DropFuture(_) | Action::Crash(_) => {}
            Action::StrayLands(place) => world.land_stray(place),
            Action::StrayIsLost(place) => drop(world.strays.remove(place)),
            Action::PowerCut => world.journals.iter_mut().for_each(Journal::lose_unsynced_writes),
            Action::Wait(duration) => world.pass(duration),
            Action::Suspend(duration) => {
                world.pass(duration);
                world.clock.suspended += duration;
            }
            Action::Jump(whose, jump) => world.clock.jump(whose, jump, &world.scenario),
        }
    }

    fn is_ready(&self, actor: usize) -> bool {
        let world = self.world();
        let state = &world.actors[actor];
        state.stage == Stage::Running
            && (state.woken || state.timer.is_some_and(|timer| timer <= world.clock.steady()))
    }

    fn poll(&mut self, actor: usize) {
        {
            let state = &mut self.world().actors[actor];
            (state.woken, state.timer) = (false, None);
        }
        let task = self.tasks[actor].as_mut().expect("a running actor has a task");
        if task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_ready() {
            return self.end_task(actor);
        }
        let mut world = self.world();
        if world.actors[actor].call.as_ref().is_some_and(Call::is_abandoned) {
            world.abandon_call(actor);
        }
    }

    /// What the task spawned takes its place.
    fn end_task(&mut self, actor: usize) {
        self.tasks[actor] = None;
        let mut world = self.world();
        let next = world.actors[actor].spawned.take();
        // A call made as the task was dropped is one that its successor waits for.
        if next.is_none() || world.actors[actor].call.as_ref().is_some_and(Call::is_abandoned) {
            world.abandon_call(actor);
        }
        let state = &mut world.actors[actor];
        state.stage = if next.is_some() { Stage::Running } else { Stage::Gone };
        state.woken = true;
        drop(world);
        self.tasks[actor] = next;
    }

    fn kill(&mut self, actor: usize) {
        while self.tasks[actor].is_some() {
            self.end_task(actor);
        }
    }
}

/// A spawned task holds the world that holds it.
impl Drop for Simulation {
    fn drop(&mut self) {
        (0..self.tasks.len()).for_each(|actor| self.kill(actor));
    }
}
