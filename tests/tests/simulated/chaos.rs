//! Deterministic simulation: from one seed, senders, an operator and every kind of fault at once.
//!
//! `SWITCHBOARD_SEEDS=0..100000` runs a range, and `SWITCHBOARD_SEEDS=17` the one that failed.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    ops::Range,
    panic::{self, AssertUnwindSafe},
    rc::Rc,
    time::Duration,
};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use switchboard_engine::transport::TryResult;
use switchboard_shared::{
    HubNumber, api,
    model::{DeliveryFilter, Mode, Outcome, Task},
};

use crate::{
    disk::{Disk, Fault},
    guarantees::{DESTINATIONS, TRANSIENT, Witness},
    host::{DAY, MINUTE, Reply, SECOND, Seen, Sim, name, status, stored_as},
};

const STEPS: usize = 60;
const MODES: [Mode; 4] = [Mode::Healthy, Mode::Off, Mode::Slow, Mode::FailTwice];
/// Senders sometimes sign with this secret, before the operator has set it.
const NEXT_SECRET: &str = "next";

/// The source's secrets are left out, so that a rotation stays.
fn random_config(random: &mut StdRng, hubs: u8, has_transient: bool) -> String {
    let mut policy = || {
        let retry = ["'quick'", "'patient'", "['1s']"].choose(random).unwrap();
        let rate = ["", "rate = '4/s'", "rate = '20/m'"].choose(random).unwrap();
        format!("retry = {retry}\n{rate}\nordered = {}\nconcurrency = {}", random.random_bool(0.6), hubs + 2)
    };
    let mut config = format!(
        r#"sources.in = {{ scheme = "github", key = "body.k" }}
        [destinations.books]
        simulated = true
        {}
        [destinations.erp]
        url = "https://erp.example/"
        {}
        [destinations.out]
        url = "https://out.example/"
        {}
        [[routes]]
        source = "in"
        to = {DESTINATIONS:?}
        [[routes]]
        source = "switchboard"
        to = ["out"]
        "#,
        policy(),
        policy(),
        policy()
    );
    if has_transient {
        config += &format!(
            "[[routes]]\nsource = 'in'\nto = ['{TRANSIENT}']\ntemplate = '[{{{{ body.k }}}}{:700}]'\n",
            ""
        );
        config += &format!("[destinations.{TRANSIENT}]\nurl = 'https://{TRANSIENT}.example/'\n{}", policy());
    }
    config
}

/// The real destinations.
struct Outside {
    random: StdRng,
    /// The chance that a try goes wrong.
    trouble: f64,
    /// The keys that were answered 200.
    succeeded: BTreeSet<String>,
}

impl Outside {
    fn reply(&mut self, seen: &Seen) -> Reply {
        let took = Duration::from_millis(self.random.random_range(0..1500));
        if !self.random.random_bool(self.trouble) {
            self.succeeded.insert(seen.key.clone());
            return (took, status(200).1);
        }
        match self.random.random_range(0..12) {
            0 => (took, TryResult::Lost),
            1 => (took, TryResult::NotStarted),
            2 => (seen.timeout, TryResult::timeout()),
            // The host is so slow that the report comes after the lease has expired.
            3 => (seen.timeout * 3, TryResult::timeout()),
            4 => (took, TryResult::Failed { cause: Outcome::Connection, detail: "reset".into() }),
            5 => status(422),
            6 if self.random.random_bool(0.3) => status(410),
            7 => (
                took,
                TryResult::Answered { status: 500, retry_after: None, body: format!("{took:900?}").into() },
            ),
            _ => (took, status(503).1),
        }
    }
}

pub struct Run {
    pub sim: Sim,
    witness: Witness,
    outside: Rc<RefCell<Outside>>,
    sent: u32,
    /// Whether some bodies are so large that they compete for memory. That is slow, so few runs have them.
    has_large_bodies: bool,
}

impl Run {
    pub fn from_seed(seed: u64, disks: &[Rc<Disk>]) -> Self {
        let (mut random, hubs) = (StdRng::seed_from_u64(!seed), disks.len() as u8);
        let config =
            random_config(&mut random, hubs, true).replacen("key =", "secret = 'simulated', key =", 1);
        let mut sim = Sim::on_disks(seed, disks, &config);
        let outside = Rc::new(RefCell::new(Outside { random, trouble: 0.3, succeeded: BTreeSet::new() }));
        let replying = outside.clone();
        sim.answer(move |seen| replying.borrow_mut().reply(seen));
        sim.network.trouble = 0.1;
        let mut run =
            Self { sim, witness: Witness::default(), outside, sent: 0, has_large_bodies: seed % 100 == 7 };
        for _ in 0..STEPS {
            match run.sim.random.random_range(0..20) {
                0..=4 => run.send_some(),
                5..=11 => run.let_time_pass(),
                12..=15 => run.operate(),
                16..=18 => run.break_something(),
                _ => {
                    run.outside.borrow_mut().trouble = *[0.0, 0.3, 1.0].choose(&mut run.sim.random).unwrap();
                    run.sim.network.trouble = *[0.0, 0.1, 0.4].choose(&mut run.sim.random).unwrap();
                }
            }
        }
        run.witness.check_books(&mut run.sim);
        run.heal();
        run.witness.check_the_end(&mut run.sim, &run.outside.borrow().succeeded);
        run
    }

    fn send_some(&mut self) {
        let sim = &mut self.sim;
        let mut next = || {
            self.sent += 1;
            let number =
                if sim.random.random_bool(0.3) { sim.random.random_range(1..=self.sent) } else { self.sent };
            let (id, key) = (format!("e{number}"), (number % 5) as u8);
            let padding = if self.has_large_bodies && number % 2 == 0 { 1_200_000 } else { 0 };
            let body = format!(r#"{{"k":{key}}}"#) + &" ".repeat(padding);
            let webhook = if sim.random.random_bool(0.15) {
                sim.signed_with(NEXT_SECRET, &id, &body)
            } else {
                sim.signed(&id, &body)
            };
            (id, key, webhook)
        };
        let (first, second) = (next(), next());
        let may_send = sim.random.random_bool(0.6);
        if sim.nodes.len() == 1 && sim.random.random_bool(0.5) {
            let arrivals =
                [&first, &second].map(|(.., webhook)| sim.hub().settings().inspect(webhook.clone()));
            for ((id, key, _), answer) in
                [first, second].into_iter().zip(sim.commit(arrivals.into(), may_send))
            {
                self.witness.note_answer(&id, key, stored_as(&answer), answer.status);
            }
        } else {
            let answer = sim.post_webhook(first.2, may_send);
            self.witness.note_answer(&first.0, first.1, stored_as(&answer), answer.status);
        }
        self.witness.check_new_tries(sim);
    }

    fn wake(&mut self, hubs: Vec<HubNumber>) {
        self.sim.deliver_peer_messages();
        for hub in hubs {
            self.sim.commit_on(hub, Vec::new(), true);
            self.witness.check_new_tries(&mut self.sim);
            self.sim.maintain(hub);
        }
    }

    /// Alarms come on time, late, twice, or not until something else has happened.
    fn let_time_pass(&mut self) {
        for _ in 0..self.sim.random.random_range(1..5 + self.sim.nodes.len()) {
            let Some(at) = self.sim.next_happening() else { return };
            self.sim.now = at.clamp(self.sim.now, self.sim.now + 5 * MINUTE);
            match self.sim.random.random_range(0..12) {
                0 => {
                    self.sim.now =
                        self.sim.now + Duration::from_millis(self.sim.random.random_range(0..60_000))
                }
                1 => self.wake(self.sim.hubs().collect()),
                2 => return,
                _ => {}
            }
            self.wake(self.sim.due_hubs());
        }
    }

    fn operate(&mut self) {
        let sim = &mut self.sim;
        let destination = name(["books", "erp", "out", TRANSIENT].choose(&mut sim.random).unwrap());
        let recent = sim.call(&api::ListDeliveries { limit: Some(12), ..Default::default() }).items;
        let chosen = recent.choose(&mut sim.random).map(|delivery| delivery.id);
        let filter = DeliveryFilter { destination: Some(destination.clone()), ..Default::default() };
        let job = |task| api::StartJob { task, expected: None, id: None };
        // Any of these may fail, as the disk and the network may.
        match (sim.random.random_range(0..30), chosen) {
            (0..=1, _) => drop(sim.try_call(&api::PauseDestination { name: destination })),
            (2..=5, _) => drop(sim.try_call(&api::ResumeDestination { name: destination })),
            (6..=8, _) => {
                let mode = *MODES.choose(&mut sim.random).unwrap();
                drop(sim.try_call(&api::SetMode { name: name("books"), mode }));
            }
            (9..=12, _) => {
                let (hubs, has_transient, discard) =
                    (sim.nodes.len() as u8, sim.random.random(), sim.random.random_bool(0.8));
                let config = random_config(&mut sim.random, hubs, has_transient);
                drop(sim.apply_with(&config, discard));
                self.witness.note_apply(sim, discard);
            }
            (13..=16, Some(id)) => drop(sim.try_call(&api::ResendDelivery { id, again: true })),
            (17..=19, Some(id)) => {
                self.witness.cancelled.insert(id);
                drop(sim.try_call(&api::CancelDelivery { id }));
            }
            (20, Some(id)) => {
                drop(sim.try_call(&api::ReplayEvent { id: id.event, to: Some(destination), raw: false }))
            }
            (21..=22, _) => drop(sim.try_call(&job(Task::Resend { filter }))),
            (23, _) if sim.random.random_bool(0.3) => {
                self.witness.cancelled_in_bulk = true;
                drop(sim.try_call(&job(Task::Cancel { filter })));
            }
            (24, _) => {
                let to = sim.random.random_bool(0.5).then(|| name(TRANSIENT));
                let raw = to.is_some() && sim.random.random();
                drop(sim.try_call(&job(Task::Replay { filter: Default::default(), to, raw })));
            }
            (25, _) => {
                drop(sim.try_call(&api::RotateSourceSecret {
                    name: name("in"),
                    secret: Some(NEXT_SECRET.into()),
                }))
            }
            (26, _) => drop(sim.try_call(&job(Task::Recheck { source: None }))),
            (27, _) => self.witness.check_totals(sim),
            (28, _) => self.witness.check_poll(sim),
            _ => self.witness.check_books(sim),
        }
    }

    fn break_something(&mut self) {
        let sim = &mut self.sim;
        let hub = HubNumber(sim.random.random_range(0..sim.nodes.len() as u8));
        let fault = match sim.random.random_range(0..if sim.nodes.len() > 1 { 10 } else { 8 }) {
            0..=1 => Fault::Statement(sim.random.random_range(0..30)),
            2 => Fault::Commit(sim.random.random_range(0..3)),
            3 => Fault::Full(sim.random.random_range(2..12)),
            4..=5 => Fault::Crash {
                after_commits: sim.random.random_range(0..3),
                is_committed: sim.random.random(),
            },
            6 => return sim.restart_hub(hub),
            7 => return self.jump_the_clock(),
            8 => return sim.node(hub).is_away = true,
            _ => return sim.nodes.iter_mut().for_each(|node| node.is_away = false),
        };
        sim.node(hub).disk.fault.set(Some(fault));
    }

    fn jump_the_clock(&mut self) {
        let sim = &mut self.sim;
        let (jump, forward) =
            (*[SECOND, MINUTE, DAY / 4].choose(&mut sim.random).unwrap(), sim.random.random_bool(0.5));
        sim.jump(|time| if forward { time + jump } else { time - jump });
        self.witness.clock_jumped();
        // Every host reads its clock at least once an hour.
        self.wake(self.sim.hubs().skip(1).collect());
    }

    /// Everything is well again. From here on a hub is woken only when it asks.
    fn heal(&mut self) {
        for node in &mut self.sim.nodes {
            node.disk.fault.set(None);
            node.is_away = false;
        }
        (self.outside.borrow_mut().trouble, self.sim.network.trouble) = (0.0, 0.0);
        self.sim.call(&api::SetMode { name: name("books"), mode: Mode::Healthy });
        self.run_until_quiet();
        self.witness.check_alerts(&mut self.sim);
        self.witness.check_discarded(&mut self.sim);
        let hubs = self.sim.nodes.len() as u8;
        let config = random_config(&mut self.sim.random, hubs, true);
        self.sim.apply(&config).unwrap();
        for paused in self.sim.overview().destinations.into_iter().filter(|it| it.paused.is_some()) {
            self.sim.call(&api::ResumeDestination { name: paused.name });
        }
        self.run_until_quiet();
        self.sim.call(&api::StartJob {
            task: Task::Resend { filter: Default::default() },
            expected: None,
            id: None,
        });
        self.run_until_quiet();
    }

    fn run_until_quiet(&mut self) {
        for _ in 0..20_000 {
            let Some(at) = self.sim.next_happening().filter(|at| *at < self.sim.now + 5 * DAY) else {
                return;
            };
            self.sim.now = self.sim.now.max(at);
            self.wake(self.sim.due_hubs());
        }
        panic!("the hubs never come to rest");
    }
}

fn run_seeds(hubs: u8, by_default: Range<u64>) {
    let seeds = std::env::var("SWITCHBOARD_SEEDS").map_or(by_default, |seeds| match seeds.split_once("..") {
        Some((first, end)) => first.parse().unwrap()..end.parse().unwrap(),
        None => seeds.parse().map(|seed| seed..seed + 1).unwrap(),
    });
    let (mut events, mut tries, mut crashes, mut failed) = (0, 0, 0, Vec::new());
    let mut disks = Disk::several(hubs);
    for seed in seeds.clone() {
        match panic::catch_unwind(AssertUnwindSafe(|| Run::from_seed(seed, &disks))) {
            Ok(Run { sim, witness, .. }) => {
                (events, tries, crashes) =
                    (events + witness.accepted.len(), tries + sim.seen.len(), crashes + sim.crashes);
                disks.iter().for_each(|disk| disk.wipe());
            }
            Err(_) if failed.len() == 9 => break,
            Err(_) => {
                failed.push(seed);
                disks = Disk::several(hubs);
            }
        }
    }
    assert!(failed.is_empty(), "seeds {failed:?} failed; run one alone with SWITCHBOARD_SEEDS={}", failed[0]);
    println!("seeds {seeds:?} on {hubs} hubs: {events} events, {tries} tries, {crashes} crashes");
    assert!(events > 0 && tries > 0, "nothing happened, so nothing was checked");
}

#[test]
fn the_guarantees_hold_through_every_fault_on_one_hub() {
    run_seeds(1, 0..80);
}

#[test]
fn the_guarantees_hold_through_every_fault_on_four_hubs() {
    run_seeds(4, 0..60);
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let disks = Disk::several(4);
    let [on_new_disks, _, on_wiped_disks] = [3, 4, 3].map(|seed| {
        let seen = format!("{:?}", Run::from_seed(seed, &disks).sim.seen);
        disks.iter().for_each(|disk| disk.wipe());
        seen
    });
    assert_eq!(on_new_disks, on_wiped_disks);
}
