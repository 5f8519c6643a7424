//! The alarm, from which every try starts.
//!
//! Only one alarm handler runs at a time, so the handler loops, and takes new work while slow tries are in
//! flight. While it runs it also makes the commits, so that an event and the start of its try share one.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use futures_channel::oneshot;
use switchboard_shared::Timestamp;
use wasm_bindgen::JsValue;
use worker::{console_error, js_sys, wasm_bindgen_futures::spawn_local};

use super::Object;
use crate::runtime::{let_others_in, message_of, now, within};

/// How long the handler waits for more work before it ends. Setting the alarm again costs a row and an fsync.
const LINGER: Duration = Duration::from_millis(200);
/// An invocation gets 30 s of CPU, and on the free plan 1,000 calls to other objects.
const LONGEST_RUN: Duration = Duration::from_secs(20);
const MOST_CALLS: usize = 900;
/// On Cloudflare the clock stands still while code runs, so it cannot tell how much CPU was used.
const MOST_ROUNDS: usize = 2000;
/// An alarm that is this late may have been dropped by the platform.
const OVERDUE: Duration = Duration::from_secs(5);
const RETRY_AFTER_FAULT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Alarm {
    set_for: Cell<Option<Timestamp>>,
    is_running: Cell<bool>,
    /// Dropping it wakes the running handler.
    sleeper: RefCell<Option<oneshot::Sender<()>>>,
    commit_is_planned: Cell<bool>,
}

impl Object {
    pub(super) async fn read_alarm(&self) {
        if let Ok(Some(millis)) = self.state.storage().get_alarm().await {
            self.alarm.set_for.set(Some(Timestamp::from_millis(millis)));
        }
    }

    /// Wakes the running handler, or sets the alarm for the engine's next work. Call this after every change,
    /// with no await between, so that the alarm is in the same commit.
    pub(super) fn schedule_next_work(&self) {
        if self.alarm.is_running.get() {
            self.alarm.sleeper.take();
            return;
        }
        let wanted =
            self.with_engine(
                |engine| if engine.has_tries_in_flight() { Some(now()) } else { engine.next_wake() },
            );
        if let Ok(Some(at)) = wanted
            && let Err(error) = self.set_alarm(at)
        {
            console_error!("cannot set the alarm: {}", message_of(&error));
        }
    }

    /// Keeps an alarm that is already set for an earlier time, because its handler will set the next one.
    fn set_alarm(&self, at: Timestamp) -> Result<(), JsValue> {
        let now = now();
        // An alarm that its own handler sets for the current time may never fire.
        let at = at.max(now + Duration::from_millis(1));
        if self.alarm.set_for.get().is_none_or(|set| at < set || set + OVERDUE < now) {
            // If storing it fails, the platform resets the object, and no answer gets out.
            drop(
                self.state
                    .storage()
                    .as_raw()
                    .set_alarm(js_sys::Date::new(&(at.millis() as f64).into()), js_sys::Object::new())?,
            );
            self.alarm.set_for.set(Some(at));
            self.usage.borrow_mut().rows_written += 1;
        }
        Ok(())
    }

    /// Call this after adding a webhook or a report to the batch.
    pub(super) fn commit_soon(self: &Rc<Self>) {
        if self.alarm.is_running.get() {
            self.alarm.sleeper.take();
        } else if !self.alarm.commit_is_planned.replace(true) {
            let object = self.clone();
            spawn_local(async move {
                let_others_in().await;
                object.alarm.commit_is_planned.set(false);
                if !object.alarm.is_running.get() {
                    object.commit_waiting_batch(false);
                }
                object.schedule_next_work();
            });
        }
    }

    /// Never leaves the object with waiting work and no alarm. The platform drops one that fails six times.
    pub(super) async fn run_alarm(self: &Rc<Self>) -> Result<(), JsValue> {
        self.alarm.is_running.set(true);
        let opened = self.ensure_open().await;
        if opened.is_ok() {
            self.work_until_idle().await;
        }
        self.alarm.is_running.set(false);
        self.alarm.set_for.set(None);
        self.couriers.drop_stubs();
        if let Err(fault) = opened {
            console_error!("the hub cannot open: {fault}");
            return self.set_alarm(now() + RETRY_AFTER_FAULT);
        }
        self.schedule_next_work();
        Ok(())
    }

    /// The loop ends only right after a commit, so that no webhook is left waiting for one.
    async fn work_until_idle(self: &Rc<Self>) {
        let (ends_at, mut calls, mut last_work) = (now() + LONGEST_RUN, 0, now());
        for round in 1.. {
            let has_members = !self.batch.borrow().is_empty();
            self.commit_waiting_batch(true);
            if let Ok(Err(fault)) = self.with_engine(|engine| engine.run_maintenance(now())) {
                console_error!("storage failed: {fault}");
            }
            calls += self.send_peer_messages() + self.send_batches(MOST_CALLS.saturating_sub(calls));

            let Ok((wake, is_busy)) =
                self.with_engine(|engine| (engine.next_wake(), engine.has_tries_in_flight()))
            else {
                return;
            };
            if has_members || is_busy {
                last_work = now();
            }
            let wake = [wake, self.unsent_tries.next_send(now())]
                .into_iter()
                .flatten()
                .fold(ends_at, Timestamp::min);
            let is_idle = !is_busy && last_work + LINGER <= now() && now() + LINGER < wake;
            if is_idle || calls >= MOST_CALLS || round >= MOST_ROUNDS || ends_at <= now() {
                return;
            }
            let lingers_until =
                if is_busy || last_work + LINGER <= now() { wake } else { last_work + LINGER };
            let sleep = wake.min(lingers_until).since(now());
            let was_woken = !sleep.is_zero() && {
                let (sleeper, woken) = oneshot::channel();
                self.alarm.sleeper.replace(Some(sleeper));
                within(sleep, woken).await.is_some()
            };
            if !was_woken {
                // Cloudflare holds the clock at the earliest pending timer, so an unbroken chain of timers
                // stops it. Waiting for storage, with no timer pending, lets it catch up. If the write
                // fails, the platform resets the object.
                self.state.storage().sync().await.ok();
            }
            let_others_in().await;
        }
    }

    fn send_peer_messages(self: &Rc<Self>) -> usize {
        let messages = self.with_engine(|engine| engine.take_peer_messages(now())).unwrap_or_default();
        let calls = messages.len();
        if calls > 0 {
            let object = self.clone();
            spawn_local(async move { drop(object.carry(messages).await) });
        }
        calls
    }
}
