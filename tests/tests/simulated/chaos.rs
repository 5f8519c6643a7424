//! Deterministic simulation: from one seed, senders, an operator and every kind of fault at once.
//!
//! `SWITCHBOARD_SEEDS=0..100000` runs a range, and `SWITCHBOARD_SEEDS=17` the one that failed.

use std::{cell::RefCell, collections::BTreeSet, panic, rc::Rc, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use switchboard_engine::outbound::Ending;
use switchboard_shared::{
    api,
    model::{DeliveryFilter, Mode, Outcome, Task},
};

use crate::{
    disk::Fault,
    guarantees::Witness,
    host::{DAY, MINUTE, Reply, SECOND, Seen, Sim, name, status, stored_as},
};

const STEPS: usize = 60;
const DESTINATIONS: [&str; 3] = ["books", "erp", "out"];
const MODES: [Mode; 4] = [Mode::Healthy, Mode::Off, Mode::Slow, Mode::FailTwice];

fn random_config(random: &mut StdRng) -> String {
    let mut policy = || {
        let retry = ["'quick'", "'patient'", "['1s']"].choose(random).unwrap();
        let rate = ["", "rate = '2/s'", "rate = '20/m'"].choose(random).unwrap();
        format!("retry = {retry}\n{rate}\nordered = {}\nconcurrency = 3", random.random_bool(0.6))
    };
    format!(
        r#"routes = [{{ source = "in", to = {DESTINATIONS:?} }}, {{ source = "switchboard", to = ["out"] }}]
        sources.in = {{ scheme = "github", secret = "simulated", key = "body.k" }}
        [destinations.books]
        simulated = true
        {}
        [destinations.erp]
        url = "https://erp.example/"
        {}
        [destinations.out]
        url = "https://out.example/"
        {}"#,
        policy(),
        policy(),
        policy()
    )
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
            0 => (took, Ending::Lost),
            1 => (took, Ending::NotStarted),
            2 => (seen.timeout, Ending::timeout()),
            // The host is so slow that the report comes after the claim has run out.
            3 => (seen.timeout * 3, Ending::timeout()),
            4 => (took, Ending::Failed { cause: Outcome::Connection, detail: "reset".into() }),
            5 => status(422),
            6 if self.random.random_bool(0.3) => status(410),
            _ => (took, status(503).1),
        }
    }
}

pub struct Run {
    pub sim: Sim,
    witness: Witness,
    outside: Rc<RefCell<Outside>>,
    sent: u32,
}

impl Run {
    pub fn from_seed(seed: u64) -> Self {
        let mut random = StdRng::seed_from_u64(!seed);
        let mut sim = Sim::seeded(seed, &random_config(&mut random));
        let outside = Rc::new(RefCell::new(Outside { random, trouble: 0.3, succeeded: BTreeSet::new() }));
        let replying = outside.clone();
        sim.answer(move |seen| replying.borrow_mut().reply(seen));
        let mut run = Self { sim, witness: Witness::default(), outside, sent: 0 };
        for _ in 0..STEPS {
            match run.sim.random.random_range(0..20) {
                0..=4 => run.send_some(),
                5..=11 => run.let_time_pass(),
                12..=15 => run.operate(),
                16..=18 => run.break_something(),
                _ => run.outside.borrow_mut().trouble = *[0.0, 0.3, 1.0].choose(&mut run.sim.random).unwrap(),
            }
        }
        run.witness.check_books(&mut run.sim);
        run.heal();
        run.witness.check_the_end(&mut run.sim, &run.outside.borrow().succeeded, &DESTINATIONS);
        run
    }

    fn send_some(&mut self) {
        let numbers: Vec<u32> = (0..self.sim.random.random_range(1..3))
            .map(|_| {
                self.sent += 1;
                if self.sim.random.random_bool(0.3) {
                    self.sim.random.random_range(1..=self.sent)
                } else {
                    self.sent
                }
            })
            .collect();
        let key = |number| (number % 3) as u8;
        let arrivals = numbers
            .iter()
            .map(|&number| self.sim.arrival(&format!("e{number}"), &format!(r#"{{"k":{}}}"#, key(number))));
        let (arrivals, may_send) = (arrivals.collect(), self.sim.random.random_bool(0.6));
        for (number, answer) in numbers.into_iter().zip(self.sim.turn(arrivals, may_send)) {
            match stored_as(&answer) {
                Some(event) => self.witness.accept(&format!("e{number}"), event, key(number)),
                None => assert_eq!(answer.status, 503),
            }
        }
        self.witness.check_new_tries(&mut self.sim);
    }

    fn wake(&mut self) {
        self.sim.turn(Vec::new(), true);
        self.witness.check_new_tries(&mut self.sim);
        self.sim.do_chores();
    }

    /// Alarms come on time, late, twice, or not until something else has happened.
    fn let_time_pass(&mut self) {
        for _ in 0..self.sim.random.random_range(1..6) {
            let Some(at) = self.sim.next_happening() else { return };
            self.sim.now = at.clamp(self.sim.now, self.sim.now + 5 * MINUTE);
            match self.sim.random.random_range(0..12) {
                0 => {
                    self.sim.now =
                        self.sim.now + Duration::from_millis(self.sim.random.random_range(0..60_000))
                }
                1 => self.wake(),
                2 => return,
                _ => {}
            }
            self.wake();
        }
    }

    fn operate(&mut self) {
        let sim = &mut self.sim;
        let destination = name(DESTINATIONS.choose(&mut sim.random).unwrap());
        let recent = sim.call(&api::ListDeliveries { limit: Some(12), ..Default::default() }).items;
        let chosen = recent.choose(&mut sim.random).map(|delivery| delivery.id);
        let filter = DeliveryFilter { destination: Some(destination.clone()), ..Default::default() };
        let job = |task| api::StartJob { task, expected: None, id: None };
        // Any of these may fail, as the disk may.
        match (sim.random.random_range(0..24), chosen) {
            (0..=1, _) => drop(sim.try_call(&api::PauseDestination { name: destination })),
            (2..=5, _) => drop(sim.try_call(&api::ResumeDestination { name: destination })),
            (6..=8, _) => {
                let mode = *MODES.choose(&mut sim.random).unwrap();
                drop(sim.try_call(&api::SetMode { name: name("books"), mode }));
            }
            (9..=10, _) => {
                let config = random_config(&mut sim.random);
                drop(sim.apply(&config));
                self.witness.rates_changed();
            }
            (11..=14, Some(id)) => drop(sim.try_call(&api::ResendDelivery { id, again: true })),
            (15..=17, Some(id)) => {
                self.witness.cancelled.insert(id);
                drop(sim.try_call(&api::CancelDelivery { id }));
            }
            (18, Some(id)) => {
                drop(sim.try_call(&api::ReplayEvent { id: id.event, to: Some(destination), raw: false }))
            }
            (19..=20, _) => drop(sim.try_call(&job(Task::Resend { filter }))),
            (21, _) if sim.random.random_bool(0.3) => {
                self.witness.cancelled_in_bulk = true;
                drop(sim.try_call(&job(Task::Cancel { filter })));
            }
            (22, _) => {
                drop(sim.try_call(&job(Task::Replay { filter: Default::default(), to: None, raw: false })))
            }
            _ => self.witness.check_books(sim),
        }
    }

    fn break_something(&mut self) {
        let sim = &mut self.sim;
        let fault = match sim.random.random_range(0..8) {
            0..=1 => Fault::Statement(sim.random.random_range(0..30)),
            2 => Fault::Commit(sim.random.random_range(0..3)),
            3 => Fault::Full(sim.random.random_range(2..12)),
            4..=5 => Fault::Crash {
                after_commits: sim.random.random_range(0..3),
                is_committed: sim.random.random(),
            },
            6 => return sim.restart(),
            _ => return self.jump_the_clock(),
        };
        sim.disk.fault.set(Some(fault));
    }

    fn jump_the_clock(&mut self) {
        let sim = &mut self.sim;
        let (jump, forward) =
            (*[SECOND, MINUTE, DAY / 4].choose(&mut sim.random).unwrap(), sim.random.random_bool(0.5));
        // The network's own time does not jump.
        for time in sim.reports.iter_mut().map(|(at, _)| at).chain([&mut sim.now]) {
            *time = if forward { *time + jump } else { *time - jump };
        }
        self.witness.clock_jumped();
    }

    /// Everything is well again. From here on the hub is woken only when it asks.
    fn heal(&mut self) {
        self.sim.disk.fault.set(None);
        self.outside.borrow_mut().trouble = 0.0;
        self.sim.call(&api::SetMode { name: name("books"), mode: Mode::Healthy });
        self.run_until_quiet();
        for destination in DESTINATIONS {
            if self.sim.destination(destination).paused.is_some() {
                self.sim.call(&api::ResumeDestination { name: name(destination) });
            }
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
        for _ in 0..5000 {
            let Some(at) = self.sim.next_happening().filter(|at| *at < self.sim.now + 5 * DAY) else {
                return;
            };
            self.sim.now = self.sim.now.max(at);
            self.wake();
        }
        panic!("the hub never comes to rest");
    }
}

#[test]
fn the_guarantees_hold_through_every_fault() {
    let seeds = std::env::var("SWITCHBOARD_SEEDS").unwrap_or_else(|_| "0..120".into());
    let seeds: std::ops::Range<u64> = match seeds.split_once("..") {
        Some((first, end)) => first.parse().unwrap()..end.parse().unwrap(),
        None => seeds.parse().map(|seed| seed..seed + 1).unwrap(),
    };
    let (mut events, mut tries, mut crashes) = (0, 0, 0);
    for seed in seeds.clone() {
        let Ok(run) = panic::catch_unwind(|| Run::from_seed(seed)) else {
            panic!("seed {seed} failed; run it alone with SWITCHBOARD_SEEDS={seed}");
        };
        (events, tries, crashes) =
            (events + run.witness.accepted.len(), tries + run.sim.seen.len(), crashes + run.sim.crashes);
    }
    println!("seeds {seeds:?}: {events} events, {tries} tries, {crashes} crashes");
    assert!(events > 0 && tries > 0, "nothing happened, so nothing was checked");
}

#[test]
fn a_seed_always_gives_the_same_run() {
    let [first, second] = [7, 7].map(|seed| format!("{:?}", Run::from_seed(seed).sim.seen));
    assert_eq!(first, second);
}
