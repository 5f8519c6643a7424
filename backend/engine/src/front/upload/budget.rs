//! The memory budget: a weighted semaphore over everything that requests make a host hold.
//!
//! Each size of body has its own pool, so that large uploads cannot keep small ones out. A permit grows as its
//! body arrives. Growing permits could block each other for ever, so one permit in each pool may overdraw it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use switchboard_shared::Timestamp;

use super::{MEDIUM_BYTES, SMALL_BYTES, TINY_BYTES};

const LOOK_FOR_LEAKS_EVERY: Duration = Duration::from_secs(1);

/// One part of the budget.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pool {
    /// Bodies that are read in one piece, and the first piece of every other.
    Tiny,
    /// Bodies of up to 256 KiB.
    Small,
    /// Bodies of up to 2 MiB.
    Medium,
    /// All larger bodies.
    Large,
    /// What a host holds besides bodies, such as templates' outputs that wait for their commit.
    Scratch,
}

impl Pool {
    /// The pool for a body of this many bytes.
    pub fn for_body(size: usize) -> Self {
        match size {
            _ if size <= TINY_BYTES => Self::Tiny,
            _ if size <= SMALL_BYTES => Self::Small,
            _ if size <= MEDIUM_BYTES => Self::Medium,
            _ => Self::Large,
        }
    }
}

/// A host's sizes, in bytes.
#[derive(Debug, Clone, Copy)]
pub struct PoolSizes {
    /// Of [`Pool::Tiny`].
    pub tiny: usize,
    /// Of [`Pool::Small`].
    pub small: usize,
    /// Of [`Pool::Medium`].
    pub medium: usize,
    /// Of [`Pool::Large`].
    pub large: usize,
    /// Of [`Pool::Scratch`].
    pub scratch: usize,
    /// What the requests that wait to enter one pool may hold meanwhile, in headers and state.
    pub queue: usize,
    /// A permit that has been idle for this long is taken back. For runtimes that end a request without dropping it.
    pub lease: Option<Duration>,
}

/// What a permit asks for.
#[derive(Debug, Clone, Copy)]
pub struct Demand {
    pub pool: Pool,
    /// Its new size, with what it holds already.
    pub bytes: usize,
    /// It will not ask for more.
    pub is_last: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Granted,
    Waiting,
    Refused,
}

/// A place in a pool's queue. The first is served first, and the last is dropped when the queue is full.
///
/// Among equals the newest goes first, so that a backlog of stalled uploads does not delay those after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    held: Reverse<usize>,
    is_trusted: Reverse<bool>,
    /// In the tiny pool smaller demands go first, so that filling it takes a great many connections.
    size_class: usize,
    id: Reverse<u64>,
}

struct Holder {
    pool: Pool,
    bytes: usize,
    /// What its request holds before it is granted anything.
    overhead: usize,
    is_trusted: bool,
    demand: Option<Demand>,
    active_at: Timestamp,
}

impl Holder {
    fn rank(&self, id: u64, demand: Demand) -> Rank {
        Rank {
            held: Reverse(self.bytes),
            is_trusted: Reverse(self.is_trusted),
            size_class: if demand.pool == Pool::Tiny { demand.bytes / (8 << 10) } else { 0 },
            id: Reverse(id),
        }
    }

    fn bytes_in_queue(&self) -> usize {
        if self.bytes == 0 { self.overhead } else { 0 }
    }
}

#[derive(Default)]
struct Account {
    limit: usize,
    /// Without the bytes of the permit that overdraws.
    held: usize,
    overdrawn_by: Option<u64>,
    queue: BTreeSet<Rank>,
    queued_bytes: usize,
}

struct State {
    limits: PoolSizes,
    accounts: [Account; 5],
    holders: BTreeMap<u64, Holder>,
    last_id: u64,
    looked_for_leaks_at: Timestamp,
}

impl State {
    fn account(&mut self, pool: Pool) -> &mut Account {
        let [tiny, small, medium, large, scratch] = &mut self.accounts;
        match pool {
            Pool::Tiny => tiny,
            Pool::Small => small,
            Pool::Medium => medium,
            Pool::Large => large,
            Pool::Scratch => scratch,
        }
    }

    fn ask(&mut self, id: u64, demand: Demand) {
        let has_it =
            self.holders.get(&id).is_some_and(|it| it.pool == demand.pool && it.bytes >= demand.bytes);
        let account = self.account(demand.pool);
        // The permit that overdraws never queues, because the queue is waiting for it to finish.
        let goes_first = has_it || account.queue.is_empty() || account.overdrawn_by == Some(id);
        if goes_first && self.grant(id, demand) {
            return;
        }
        let Some(holder) = self.holders.get_mut(&id) else { return };
        holder.demand = Some(demand);
        let (rank, queued_bytes) = (holder.rank(id, demand), holder.bytes_in_queue());
        let account = self.account(demand.pool);
        account.queue.insert(rank);
        account.queued_bytes += queued_bytes;
        self.serve_queues();
        while self.account(demand.pool).queued_bytes > self.limits.queue
            && let Some(last) = self.account(demand.pool).queue.last().copied()
        {
            self.remove(last.id.0);
        }
    }

    /// False if the demand does not fit now.
    fn grant(&mut self, id: u64, demand: Demand) -> bool {
        let Some(&Holder { pool, bytes, .. }) = self.holders.get(&id) else { return false };
        let account = self.account(demand.pool);
        let may_overdraw = account.overdrawn_by.is_none() && (bytes > 0 || demand.is_last);
        let overdraws = account.overdrawn_by == Some(id);
        let own = if pool == demand.pool && !overdraws { bytes } else { 0 };
        let fits = !overdraws && account.held - own + demand.bytes <= account.limit;
        if !(fits || overdraws || may_overdraw) {
            return false;
        }
        self.clear(id);
        match self.account(demand.pool) {
            account if fits => account.held += demand.bytes,
            account => account.overdrawn_by = Some(id),
        }
        if let Some(holder) = self.holders.get_mut(&id) {
            (holder.pool, holder.bytes) = (demand.pool, demand.bytes);
        }
        true
    }

    /// Takes a permit out of its queue, and its bytes off its pool.
    fn clear(&mut self, id: u64) {
        let Some(holder) = self.holders.get_mut(&id) else { return };
        let queued = holder
            .demand
            .take()
            .map(|demand| (demand.pool, holder.rank(id, demand), holder.bytes_in_queue()));
        let (pool, bytes) = (holder.pool, std::mem::take(&mut holder.bytes));
        if let Some((pool, rank, queued_bytes)) = queued {
            let account = self.account(pool);
            account.queue.remove(&rank);
            account.queued_bytes -= queued_bytes;
        }
        let account = self.account(pool);
        if account.overdrawn_by.take_if(|holder| *holder == id).is_none() {
            account.held -= bytes;
        }
    }

    fn remove(&mut self, id: u64) {
        self.clear(id);
        self.holders.remove(&id);
    }

    /// Larger pools first, because a permit that moves into one frees memory in a smaller one.
    fn serve_queues(&mut self) {
        for pool in [Pool::Scratch, Pool::Large, Pool::Medium, Pool::Small, Pool::Tiny] {
            while let Some(Reverse(id)) = self.account(pool).queue.first().map(|rank| rank.id)
                && let Some(demand) = self.holders.get(&id).and_then(|holder| holder.demand)
                && self.grant(id, demand)
            {}
        }
    }

    fn take_back_leaks(&mut self, now: Timestamp) {
        let apart = |time: Timestamp| now.since(time).max(time.since(now));
        let Some(lease) =
            self.limits.lease.filter(|_| apart(self.looked_for_leaks_at) >= LOOK_FOR_LEAKS_EVERY)
        else {
            return;
        };
        self.looked_for_leaks_at = now;
        let leaked = self.holders.iter().filter(|(_, holder)| apart(holder.active_at) > lease);
        for id in leaked.map(|(id, _)| *id).collect::<Vec<_>>() {
            self.remove(id);
        }
        self.serve_queues();
    }
}

/// Clones share one budget.
#[derive(Clone)]
pub struct Budget(Arc<Mutex<State>>);

impl Budget {
    /// Nothing of it is in use.
    pub fn new(limits: PoolSizes) -> Self {
        let accounts = [limits.tiny, limits.small, limits.medium, limits.large, limits.scratch]
            .map(|limit| Account { limit, ..Account::default() });
        let (holders, looked_for_leaks_at) = (BTreeMap::new(), Timestamp::EPOCH);
        Self(Arc::new(Mutex::new(State { limits, accounts, holders, last_id: 0, looked_for_leaks_at })))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A permit for no bytes yet. A trusted one goes ahead of strangers in a queue.
    pub fn permit(&self, overhead: usize, is_trusted: bool, now: Timestamp) -> Permit {
        let mut state = self.state();
        state.last_id += 1;
        let id = state.last_id;
        let holder =
            Holder { pool: Pool::Tiny, bytes: 0, overhead, is_trusted, demand: None, active_at: now };
        state.holders.insert(id, holder);
        Permit { budget: self.clone(), id }
    }

    /// A permit for all of `bytes`, if they are free now.
    pub fn try_reserve(&self, pool: Pool, bytes: usize, now: Timestamp) -> Option<Permit> {
        let permit = self.permit(0, false, now);
        (permit.ask(Demand { pool, bytes, is_last: true }, now) == Status::Granted).then_some(permit)
    }
}

/// Gives its bytes back when dropped.
pub struct Permit {
    budget: Budget,
    id: u64,
}

impl Permit {
    /// After [`Status::Waiting`], call [`Self::poll`] until the status changes.
    pub fn ask(&self, demand: Demand, now: Timestamp) -> Status {
        self.budget.state().ask(self.id, demand);
        self.poll(now)
    }

    /// Also renews the lease.
    pub fn poll(&self, now: Timestamp) -> Status {
        let mut state = self.budget.state();
        let Some(holder) = state.holders.get_mut(&self.id) else { return Status::Refused };
        holder.active_at = now;
        if holder.demand.is_none() {
            return Status::Granted;
        }
        state.take_back_leaks(now);
        Status::Waiting
    }

    /// Whether others wait for memory in this permit's pool.
    pub fn is_contended(&self) -> bool {
        let mut state = self.budget.state();
        let pool = state.holders.get(&self.id).map(|holder| holder.pool);
        pool.is_some_and(|pool| !state.account(pool).queue.is_empty())
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut state = self.budget.state();
        state.remove(self.id);
        state.serve_queues();
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::{Status::*, *};

    const NOW: Timestamp = Timestamp::EPOCH;
    const LIMITS: PoolSizes = PoolSizes {
        tiny: 100,
        small: 100,
        medium: 100,
        large: 100,
        scratch: 100,
        queue: 20,
        lease: Some(Duration::from_secs(60)),
    };

    fn part(bytes: usize) -> Demand {
        Demand { pool: Pool::Small, bytes, is_last: false }
    }

    fn whole(bytes: usize) -> Demand {
        Demand { is_last: true, ..part(bytes) }
    }

    fn asking(budget: &Budget, demand: Demand, expected: Status) -> Permit {
        let permit = budget.permit(10, false, NOW);
        assert_eq!(permit.ask(demand, NOW), expected);
        permit
    }

    /// The permits that fill the small pool and overdraw it.
    fn fill(budget: &Budget) -> [Permit; 2] {
        [(); 2].map(|()| asking(budget, whole(100), Granted))
    }

    #[test]
    fn a_full_pool_leaves_the_others_free() {
        let budget = Budget::new(LIMITS);
        let _full = fill(&budget);
        assert!(budget.try_reserve(Pool::Small, 1, NOW).is_none());
        assert!(budget.try_reserve(Pool::Medium, 100, NOW).is_some());
    }

    #[test]
    fn uploads_that_fill_a_pool_finish_one_after_another() {
        let budget = Budget::new(LIMITS);
        let [first, second] = [10, 90].map(|bytes| asking(&budget, part(bytes), Granted));
        assert_eq!([first.ask(part(20), NOW), second.ask(part(500), NOW)], [Granted, Waiting]);
        assert!(first.is_contended());
        assert_eq!(first.ask(whole(900), NOW), Granted);
        drop(first);
        assert_eq!(second.poll(NOW), Granted);
    }

    #[test]
    fn a_full_queue_drops_its_oldest_stranger_and_serves_its_newest() {
        let budget = Budget::new(PoolSizes { queue: 30, ..LIMITS });
        let [first, second] = fill(&budget);
        let operator = budget.permit(10, true, NOW);
        assert_eq!(operator.ask(whole(100), NOW), Waiting);
        let strangers = [(); 3].map(|()| asking(&budget, whole(100), Waiting));
        drop(first);
        assert_eq!(operator.poll(NOW), Granted);
        drop(second);
        assert_eq!(strangers.each_ref().map(|permit| permit.poll(NOW)), [Refused, Waiting, Granted]);
    }

    #[test]
    fn a_leaked_permit_is_taken_back_after_its_lease() {
        let budget = Budget::new(LIMITS);
        std::mem::forget(fill(&budget));
        let waiting = asking(&budget, whole(100), Waiting);
        let statuses = [59, 60, 61, 62].map(|seconds| waiting.poll(NOW + Duration::from_secs(seconds)));
        assert_eq!((statuses[1], statuses[3]), (Waiting, Granted));
    }

    #[test]
    fn no_order_of_calls_passes_a_limit_or_loses_a_byte() {
        let (budget, mut random) = (Budget::new(LIMITS), StdRng::seed_from_u64(1));
        let mut permits: Vec<_> = (0..30).map(|_| (budget.permit(5, false, NOW), 0)).collect();
        for _ in 0..20_000 {
            let (permit, bytes) = &mut permits[random.random_range(0..30)];
            if permit.poll(NOW) == Refused || random.random_ratio(1, 5) {
                (*permit, *bytes) = (budget.permit(5, random.random(), NOW), 0);
            } else if permit.poll(NOW) == Granted {
                *bytes += random.random_range(1..30);
                let pool = if *bytes < 40 { Pool::Small } else { Pool::Large };
                permit.ask(Demand { pool, bytes: *bytes, is_last: random.random() }, NOW);
            }
            let mut state = budget.state();
            for pool in [Pool::Small, Pool::Large] {
                let &mut Account { held, overdrawn_by, queued_bytes, .. } = state.account(pool);
                let holders =
                    state.holders.iter().filter(|(id, it)| it.pool == pool && Some(**id) != overdrawn_by);
                assert_eq!(holders.map(|(_, holder)| holder.bytes).sum::<usize>(), held);
                assert!(held <= 100 && queued_bytes <= LIMITS.queue);
            }
        }
        drop(permits);
        let is_empty =
            |it: &Account| it.held + it.queued_bytes + it.queue.len() == 0 && it.overdrawn_by.is_none();
        assert!(budget.state().accounts.iter().all(is_empty));
    }
}
