//! Looking up destinations' names.

use std::{
    collections::HashMap,
    io,
    net::SocketAddr,
    sync::{Arc, Mutex, PoisonError},
};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use switchboard_engine::address;

type Lookup = Shared<BoxFuture<'static, Result<Vec<SocketAddr>, Unresolved>>>;

/// Checks what a name resolves to. The connection then goes to those very addresses.
pub struct Guard {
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

impl Guard {
    pub fn new(allow_private: bool) -> Self {
        Self { allow_private, under_way: Arc::default() }
    }

    fn start_lookup(&self, name: String) -> Lookup {
        let (allow_private, under_way) = (self.allow_private, self.under_way.clone());
        let look_up = async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await.map(Vec::from_iter);
            under_way.lock().unwrap_or_else(PoisonError::into_inner).remove(&name);
            let mut found = found.map_err(|error| Unresolved::Unknown(error.into()))?;
            found.retain(|found| allow_private || address::is_public(found.ip()));
            if found.is_empty() { Err(Unresolved::Private) } else { Ok(found) }
        };
        let lookup = look_up.boxed().shared();
        // It has to end even if every try gives up on it.
        tokio::spawn(lookup.clone());
        lookup
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let mut under_way = self.under_way.lock().unwrap_or_else(PoisonError::into_inner);
        let entry = under_way.entry(name.as_str().to_owned());
        let lookup = entry.or_insert_with_key(|name| self.start_lookup(name.clone())).clone();
        Box::pin(async move { Ok(Box::new(lookup.await?.into_iter()) as Addrs) })
    }
}
