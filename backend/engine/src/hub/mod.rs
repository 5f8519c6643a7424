//! A hub owns one database: its events, their deliveries and the queue they make.
//!
//! A host feeds it groups of webhooks and reports through [`Hub::turn`], and admin calls through
//! [`Hub::admin`], and gives it a turn at [`Hub::next_wake`] at the latest.

mod activity;
mod alerts;
mod changes;
mod claim;
mod clock;
mod deliveries;
mod finish;
mod health;
mod intake;
mod jobs;
mod lane;
mod mail;
mod outlook;
mod punctual;
mod recent;
mod refusals;
mod replay;
mod retention;
mod retry_after;
mod set_back;
mod settings;
mod simulated;
mod tally;
mod turn;

use std::{
    collections::{BTreeMap, VecDeque},
    rc::Rc,
    sync::Arc,
};

pub(crate) use changes::Change;
pub(crate) use deliveries::Resent;
pub(crate) use finish::interrupted;
pub(crate) use health::FAILURE_THRESHOLD;
pub use mail::Mail;
use rand::{RngExt, SeedableRng, rngs::StdRng};
pub(crate) use replay::{Recipients, is_backfilled};
use switchboard_shared::{
    HubNumber, Name, Serial, Timestamp,
    api::ErrorCode,
    model::{HostKind, Usage},
};
pub use turn::{Answer, Group, Turn};

use self::{
    activity::Activity, changes::ChangeLog, jobs::RunningJob, lane::Flights, lane::Lane, tally::Tally,
};
use crate::{
    Rules,
    error::{Error, Result, refuse},
    setup::{self, Settings},
    sql::Sql,
    store::{Meta, Store},
};

/// What a hub has to know about where it runs.
#[derive(Debug, Clone, Copy)]
pub struct Host {
    pub kind: HostKind,
    pub hub: HubNumber,
    pub hubs: u8,
    pub allow_private: bool,
    /// Whether a destination's address may be a bare IP address.
    pub reaches_ip_addresses: bool,
    /// The most tries in flight, to all destinations together.
    pub most_tries: usize,
}

impl Host {
    pub fn is_leader(self) -> bool {
        self.hub == HubNumber::LEADER
    }
}

pub struct Hub {
    pub(crate) host: Host,
    pub(crate) store: Store,
    pub(crate) random: StdRng,
    /// The time that the host gave with the call in progress.
    pub(crate) now: Timestamp,
    /// What the host has counted of its platform's resources.
    pub usage: Option<Usage>,
    /// What other hubs have in flight in the same memory.
    pub neighbours_bytes: usize,

    // A copy of what is stored. It is read again after a transaction fails.
    is_stale: bool,
    pub(crate) rules: Arc<Rules>,
    pub(crate) tally: Tally,
    pub(crate) last_serial: Serial,
    pub(crate) lanes: BTreeMap<Name, Lane>,
    pub(crate) jobs: VecDeque<RunningJob>,

    // What only this process knows.
    pub(crate) flights: Flights,
    pub(crate) changes: ChangeLog,
    pub(crate) activity: Activity,
    recent: recent::Recent,
    post: mail::Post,
    strangers: refusals::Strangers,
    /// Bytes stored since the database's size was last looked at.
    unmeasured_bytes: u64,
    last_arrival_at: Timestamp,
    /// After a storage fault, sending and chores each rest until their time.
    resting: turn::Resting,
}

impl Hub {
    /// Opens the database, and creates or migrates it as needed. `seed` must be secret and fresh.
    pub fn open(sql: Rc<dyn Sql>, host: Host, seed: [u8; 32], now: Timestamp) -> Result<Self> {
        let mut random = StdRng::from_seed(seed);
        let mut hub = Self {
            host,
            store: Store::new(sql),
            now,
            usage: None,
            neighbours_bytes: 0,
            is_stale: true,
            rules: Arc::new(Rules::new(Settings::default(), host)),
            tally: Tally::default(),
            last_serial: Serial::MIN,
            lanes: BTreeMap::new(),
            jobs: VecDeque::new(),
            flights: Flights::default(),
            changes: ChangeLog::new(random.random()),
            activity: Activity::default(),
            recent: recent::Recent::default(),
            post: mail::Post::default(),
            strangers: refusals::Strangers::default(),
            unmeasured_bytes: u64::MAX,
            last_arrival_at: Timestamp::EPOCH,
            resting: turn::Resting::default(),
            random,
        };
        hub.store.clone().transaction(|| hub.prepare())?;
        hub.refresh()?;
        hub.set_now(now);
        hub.activity = Activity::after(hub.last_serial, now);
        Ok(hub)
    }

    fn prepare(&mut self) -> Result<()> {
        self.store.migrate()?;
        self.check_hub_count()?;
        if self.host.is_leader() && self.store.meta::<Settings>(Meta::Settings)?.is_none() {
            let mut config = setup::first_config()?;
            setup::fill_secrets(&mut config, &Default::default(), &mut self.random);
            self.change_settings(|settings| settings.config = config)?;
            self.tally.save_if_needed(&self.store, Serial::MIN)?;
        }
        Ok(())
    }

    /// Another count would look for repeats on the wrong hub, and hide some hubs' events.
    fn check_hub_count(&self) -> Result<()> {
        match self.store.meta::<u8>(Meta::Hubs)? {
            Some(stored) if stored == self.host.hubs => Ok(()),
            Some(stored) if stored > 1 || Tally::load(&self.store, &self.rules)?.has_received_events() => {
                refuse_hub_count(stored, self.host.hubs)
            }
            _ => self.store.set_meta(Meta::Hubs, &self.host.hubs),
        }
    }

    /// Reads the stored state again, if a failed transaction may have left the copy ahead of it.
    pub(crate) fn refresh(&mut self) -> Result<()> {
        if !self.is_stale {
            return Ok(());
        }
        let settings: Settings = self.store.meta(Meta::Settings)?.unwrap_or_default();
        if settings != self.rules.settings {
            self.rules = Arc::new(Rules::new(settings, self.host));
        }
        let stored = Tally::load(&self.store, &self.rules)?;
        // A rollback does not undo what the clock has shown.
        let clock = std::mem::replace(&mut self.tally, stored).clock;
        if clock.is_started() {
            self.tally.clock = clock;
        }
        self.last_serial = self.store.last_serial()?.max(self.tally.through).max(self.last_serial);
        self.jobs = self.store.running_jobs()?.into_iter().map(RunningJob::new).collect();
        self.load_lanes()?;
        self.is_stale = false;
        Ok(())
    }

    /// Runs `work` in one transaction, together with whatever it means for the tally.
    pub(crate) fn write<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.refresh()?;
        let result = self.store.clone().transaction(|| {
            self.follow_set_back()?;
            let output = work(self)?;
            self.tally.save_if_needed(&self.store, self.last_serial)?;
            Ok(output)
        });
        if let Err(error) = &result {
            self.flights.abandon_unsent(!matches!(error, Error::Refused(_)));
            (self.is_stale, self.recent) = (true, recent::Recent::default());
            // If this fails too, the next call tries again and reports it.
            self.refresh().ok();
        } else {
            self.tally.clock.mark_followed();
        }
        result
    }

    pub(crate) fn next_serial(&mut self) -> Serial {
        self.last_serial = self.last_serial.next(self.now, self.host.hub);
        self.last_serial
    }

    pub fn host(&self) -> Host {
        self.host
    }

    /// The rules to inspect webhooks with. They change only in [`Hub::admin`], [`Hub::receive`] and [`Hub::do_chores`].
    pub fn rules(&self) -> &Arc<Rules> {
        &self.rules
    }

    /// Rises whenever a held poll for changes would have something to say.
    pub fn version(&self) -> u64 {
        self.changes.version()
    }
}

fn refuse_hub_count<T>(held: u8, wanted: u8) -> Result<T> {
    let message = format!(
        "This server's data is spread over {held} hubs, but HUBS is {wanted}. Set HUBS back to {held}. \
         To change the number, export, and import into a new deployment."
    );
    refuse(ErrorCode::Unavailable, message)
}
