//! Looking up destinations' names.

use std::{
    collections::HashMap,
    io,
    net::IpAddr,
    sync::{Arc, Mutex, PoisonError},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use switchboard_engine::transport::address;

type Lookup = Shared<BoxFuture<'static, Result<Vec<IpAddr>, Unresolved>>>;

/// Checks what a name resolves to. The connection then goes to those very addresses.
pub struct Resolver {
    allow_private: bool,
    /// A lookup that hangs holds a thread past its try's timeout, so the tries to one name share one.
    under_way: Arc<Mutex<HashMap<String, Lookup>>>,
}

#[derive(Debug, Clone, thiserror::Error)]
pub enum Unresolved {
    #[error(transparent)]
    Unknown(Arc<io::Error>),
    #[error("{}", address::PRIVATE_ADDRESS)]
    Private,
}

impl Resolver {
    pub fn new(allow_private: bool) -> Self {
        Self { allow_private, under_way: Arc::default() }
    }

    fn start_lookup(&self, name: String) -> Lookup {
        let (allow_private, under_way) = (self.allow_private, self.under_way.clone());
        let look_up = async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await.map(Vec::from_iter);
            under_way.lock().unwrap_or_else(PoisonError::into_inner).remove(&name);
            let found =
                found.map_err(|error| Unresolved::Unknown(error.into()))?.into_iter().map(|it| it.ip());
            let found =
                alternate_families(found.filter(|ip| allow_private || address::is_public(*ip)).collect());
            if found.is_empty() { Err(Unresolved::Private) } else { Ok(found) }
        };
        let lookup = look_up.boxed().shared();
        // It has to end even if every try gives up on it.
        tokio::spawn(lookup.clone());
        lookup
    }

    pub async fn resolve(&self, name: &str) -> Result<Vec<IpAddr>, Unresolved> {
        let lookup = {
            let mut under_way = self.under_way.lock().unwrap_or_else(PoisonError::into_inner);
            under_way
                .entry(name.to_owned())
                .or_insert_with_key(|name| self.start_lookup(name.clone()))
                .clone()
        };
        lookup.await
    }
}

/// IPv6 and IPv4 in turn, so that a network where one of them is broken costs one attempt.
fn alternate_families(ips: Vec<IpAddr>) -> Vec<IpAddr> {
    let (mut v4, mut v6) = (0, 0);
    let with_turn = |ip: IpAddr| {
        let turn = if ip.is_ipv4() { &mut v4 } else { &mut v6 };
        *turn += 1;
        (*turn, ip)
    };
    let mut ips: Vec<_> = ips.into_iter().map(with_turn).collect();
    ips.sort_by_key(|(turn, _)| *turn);
    ips.into_iter().map(|(_, ip)| ip).collect()
}
