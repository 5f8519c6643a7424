//! Getting a webhook to the hub that it belongs to, although another may be down.

use switchboard_shared::{HubNumber, api::ApiError};

use crate::intake::Hint;

/// Sends a webhook to its `home` if the front knows that, and otherwise to the hub that `guess` names. Any hub can say
/// where a webhook belongs.
///
/// `send` gives a hub's reply, or fails if that hub cannot be reached. `hint_of` reads the reply's hint. `send` may be
/// called twice for one webhook, so that has to have a [`crate::Webhook::nonce`].
pub async fn send_to_its_hub<Reply>(
    hubs: u8,
    home: Option<HubNumber>,
    guess: impl FnOnce() -> HubNumber,
    mut send: impl AsyncFnMut(HubNumber) -> Result<Reply, ApiError>,
    hint_of: impl Fn(&Reply) -> Option<&Hint>,
) -> Result<Reply, ApiError> {
    let first = home.unwrap_or_else(|| if hubs > 1 { guess() } else { HubNumber::LEADER });
    let (reply, first_failure) = match send(first).await {
        // A hub that is down must not take the other hubs' events with it.
        Err(failure) if home.is_none() && hubs > 1 => {
            (send(HubNumber((first.0 + 1) % hubs)).await?, Some(failure))
        }
        reply => (reply?, None),
    };
    match (hint_of(&reply), first_failure) {
        (Some(Hint::Elsewhere(home)), Some(failure)) if *home == first => Err(failure),
        (Some(Hint::Elsewhere(home)), _) => send(*home).await,
        _ => Ok(reply),
    }
}
