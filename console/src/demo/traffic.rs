//! The tools of the live demo, which keep sending while the console is open.

use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use switchboard_shared::api::GetOverview;
use tokio::task::JoinSet;

use crate::{
    client::Client,
    sender::{Receipt, Sender, Signature},
};

/// With four tools, about one event a second: lively, and slow enough to read.
const PAUSE_MILLIS: std::ops::Range<u64> = 1500..6500;

/// Starts a sender for each source. They stop when the set is dropped.
pub async fn start(client: &Client) -> Result<JoinSet<()>> {
    let overview = client.call(&GetOverview::default()).await?;
    let sources = overview.sources.iter().filter(|source| source.scheme.is_some());
    let senders = try_join_all(sources.map(|source| Sender::for_source(client, &source.name))).await?;
    Ok(senders.into_iter().map(|sender| keep_sending(client.clone(), sender)).collect())
}

async fn keep_sending(client: Client, mut sender: Sender) {
    loop {
        let receipt = sender.post(&sender.sample(None), Signature::Right).await;
        // The console shows an outage by itself. A refusal means that the secret was changed in it.
        if matches!(receipt, Ok(Receipt::Refused(_))) {
            sender = Sender::for_source(&client, sender.source()).await.unwrap_or(sender);
        }
        tokio::time::sleep(Duration::from_millis(rand::random_range(PAUSE_MILLIS))).await;
    }
}
