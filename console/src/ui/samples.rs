//! Made-up events that a key sends in a source's name.

use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use switchboard_shared::{Name, model::Done};

use super::{message::Answer, state::Sending};
use crate::{
    client::{Client, ClientError},
    sender::{Receipt, Sender, Signature},
    text,
};

const BURST: usize = 200;
const BURST_AT_ONCE: usize = 8;

/// Sends as the first of `sources`, or a burst as all of them, and says what the server made of it.
pub async fn send(client: &Client, sending: Sending, sources: &[Name]) -> Answer<Done> {
    let senders = try_join_all(sources.iter().map(|source| Sender::for_source(client, source))).await?;
    let Some(sender) = senders.first() else {
        return Err(ClientError::Unsendable("no source can send such an event".to_owned()));
    };
    let sample = sender.sample(None);
    let (how, signature) = match sending {
        Sending::Burst => return burst(senders).await,
        Sending::Sample => ("", Signature::Right),
        Sending::Forged => (", forged", Signature::Forged),
        Sending::Old => (", too old", Signature::Old),
        Sending::Repeat => {
            sender.post(&sample, Signature::Right).await?;
            (" twice", Signature::Right)
        }
    };
    let outcome = match sender.post(&sample, signature).await? {
        Receipt::Accepted { repeat: false, id } => format!("stored as {id}"),
        Receipt::Accepted { repeat: true, .. } => "200 both times, stored once".to_owned(),
        Receipt::Refused(error) if signature == Signature::Right => return Err(ClientError::Refused(error)),
        Receipt::Refused(error) => {
            format!("refused with {}. Screen 6 shows why", error.code.status().as_u16())
        }
    };
    let message = format!("{} sent {}{how}: {outcome}.", text::title(sender.source()), sample.event_type);
    Ok(Done::changed(message))
}

async fn burst(senders: Vec<Sender>) -> Answer<Done> {
    let post = |sender: Sender| async move {
        match sender.post(&sender.sample(None), Signature::Right).await? {
            Receipt::Accepted { .. } => Ok(()),
            Receipt::Refused(error) => Err(ClientError::Refused(error)),
        }
    };
    let posts = stream::iter(senders.into_iter().cycle().take(BURST)).map(post);
    posts.buffer_unordered(BURST_AT_ONCE).try_collect::<()>().await?;
    Ok(Done::changed(format!("Sent a burst of {BURST} events, and all were stored.")))
}
