use std::{sync::Arc, time::Duration};

use rand::{SeedableRng, rngs::StdRng};
use switchboard_shared::{EventId, Serial, Timestamp, config::Config};

use crate::{
    base::{Clock, Error, Host, Result, SetBack},
    config::{CompiledConfig, Settings, Switches},
    store::{Journal, Meta, Save, Saved, SavedState, Store},
};

/// For this long after a webhook, searches and jobs take smaller steps.
const BUSY_FOR: Duration = Duration::from_millis(250);

/// What every part of a hub may read. Parts change it only through a [`super::Tx`].
pub struct Context {
    pub store: Store,
    pub host: Host,
    /// The time that the host gave with the call in progress.
    pub now: Timestamp,
    pub settings: Arc<Settings>,
    pub(super) journal: Journal,
    pub(super) clock: Saved<Clock>,
    pub(super) last_serial: Serial,
    pub(super) events_past_checkpoint: u32,
    pub(super) random: StdRng,
    last_webhook_at: Timestamp,
    /// Whether the host has given the time since the hub was opened.
    has_read_clock: bool,
}

impl Context {
    /// It is empty until [`Context::load`].
    pub fn new(store: Store, host: Host, seed: [u8; 32], now: Timestamp) -> Result<Self> {
        let compiled = CompiledConfig::of(&Config::default(), host)?;
        Ok(Self {
            store,
            host,
            now,
            settings: Arc::new(Settings { compiled, switches: Switches::default(), host }),
            journal: Journal::default(),
            clock: Saved::new("clock"),
            last_serial: Serial::MIN,
            events_past_checkpoint: 0,
            random: StdRng::from_seed(seed),
            last_webhook_at: Timestamp::EPOCH,
            has_read_clock: false,
        })
    }

    /// Reads the stored settings and journal, at the start or after a rollback.
    pub fn load(&mut self) -> Result<()> {
        let switches: Switches = self.store.meta(Meta::Switches)?.unwrap_or_default();
        if switches != self.settings.switches {
            let compiled = match switches.config_version {
                version if version == self.settings.switches.config_version => self.settings.compiled.clone(),
                // A new hub's first settings were rolled back.
                0 => CompiledConfig::of(&Config::default(), self.host)?,
                _ => {
                    let json = self
                        .store
                        .meta(Meta::Config)?
                        .ok_or_else(|| Error::damaged("the config is missing"))?;
                    CompiledConfig::from_json(json, self.host)?
                }
            };
            self.settings = Arc::new(Settings { compiled, switches, host: self.host });
        }
        self.journal = Journal::load(&self.store)?;
        // A rollback does not undo what the clock has shown, so only the first load reads it.
        if !self.has_read_clock {
            self.clock.load(&self.journal);
        }
        self.last_serial = self.store.last_serial()?.max(self.journal.checkpoint()).max(self.last_serial);
        self.events_past_checkpoint = 0;
        Ok(())
    }

    /// For each event past the checkpoint, while the hub is loaded.
    pub fn recover_event(&mut self, received_at: Timestamp) {
        self.events_past_checkpoint += 1;
        if !self.has_read_clock {
            self.clock.edit().advance_to(received_at);
        }
    }

    /// Takes the time that the host gave with a call. Gives the step back, if the clock has made one.
    pub fn set_now(&mut self, now: Timestamp) -> Option<SetBack> {
        (self.now, self.has_read_clock) = (now, true);
        self.clock.edit().read(now, self.last_serial)
    }

    pub fn note_webhook(&mut self) {
        self.last_webhook_at = self.now;
    }

    /// Whether webhooks are coming in. Other work then takes small steps, so that no webhook waits long behind one.
    pub fn is_taking_webhooks(&self) -> bool {
        self.now < self.last_webhook_at.pause_ends(BUSY_FOR, self.now)
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// When to save a change that opening the hub could work out from the rows of `event`. It reads only those past
    /// the checkpoint.
    pub fn save_urgency(&self, event: EventId) -> Save {
        if self.journal.covers(event) { Save::Now } else { Save::Later }
    }

    pub fn config(&self) -> &Config {
        self.settings.config()
    }

    pub fn storage_limit(&self) -> Option<u64> {
        self.config().storage_limit.map(|limit| limit.as_u64()).or(self.host.limits.storage_bytes)
    }

    /// How long senders' ids and refusals are kept.
    pub fn id_retention(&self) -> Duration {
        self.config().retention().0.max(switchboard_shared::limits::SENDER_ID_RETENTION)
    }
}

#[cfg(test)]
impl Context {
    /// Hub `hub` of `hubs`, on a database of its own, with a config in JSON.
    pub fn for_test(hub: u8, hubs: u8, config: serde_json::Value) -> Self {
        use switchboard_shared::{HubNumber, model::HostKind};

        let limits = crate::base::Limits {
            tries_in_flight: 1000,
            bytes_in_flight: 1 << 20,
            storage_bytes: None,
            rows_per_search: 100,
            job_pause: Duration::ZERO,
        };
        let (kind, hub) = (HostKind::Local, HubNumber(hub));
        let host = Host { kind, hub, hubs, allow_private: false, reaches_ip_addresses: true, limits };
        let mut context =
            Self::new(Store::in_memory(), host, [0; 32], Timestamp::from_seconds(1_800_000_000)).unwrap();
        context.set_now(context.now);
        super::Tx::new(&mut context)
            .change_settings(Some(&serde_json::from_value(config).unwrap()), |_| {})
            .unwrap();
        context
    }
}
