//! The headless demo: what Switchboard promises, step by step, each checked against a running server.

use anyhow::{Context, Result, bail, ensure};
use switchboard_shared::{
    api::{
        ErrorCode, GetEvent, GetEventBody, GetOverview, ListRefusals, ResendDelivery, RevealDestination,
        SetAddress,
    },
    config::Retry,
    model::{DeliveryDetail, DeliveryStatus, Mode, RefusalReason},
    signature::{Key, Scheme, Signing},
};

use super::{Venue, endpoint::Endpoint, stage::Stage};
use crate::{
    client::Client,
    exit::Exit,
    output::Format,
    sender::{self, Receipt, Sample, Sender, Signature},
    text,
};

const SIMULATED: [&str; 4] = ["accounting", "warehouse", "team-chat", "crm"];
const OFF: (&str, Mode) = ("warehouse", Mode::Off);
const SLOW: (&str, Mode) = ("team-chat", Mode::Slow);
const FAIL_TWICE: (&str, Mode) = ("crm", Mode::FailTwice);
const NEEDS: &str = "The story needs a new server's set-up, as `switchboard init` writes it";

/// Whether the story ever puts this destination in this mode.
pub fn sets(destination: &str, mode: Mode) -> bool {
    mode == Mode::Healthy && SIMULATED.contains(&destination)
        || [OFF, SLOW, FAIL_TWICE].contains(&(destination, mode))
}

pub async fn tell(client: &Client, venue: Venue, format: Format) -> Result<()> {
    let stage = Stage::new(client, format);
    let sender = async |name: &str| Sender::for_source(client, &name.parse()?).await.context(NEEDS);
    let (shop, payments, code, forms) =
        tokio::try_join!(sender("shop"), sender("payments"), sender("code"), sender("forms"))?;
    prepare(&stage).await?;

    for (sender, event_type) in
        [(&shop, "orders/paid"), (&payments, "invoice.paid"), (&code, "push"), (&forms, "form.submitted")]
    {
        let claim = format!("An event signed as {} is delivered", sender::tool_name(sender.scheme()));
        stage.check(&claim, is_delivered(&stage, sender, &sender.sample(Some(event_type)))).await;
    }
    stage.check("A repeat changes nothing", repeat(&stage, &payments)).await;
    let all = [&shop, &payments, &code, &forms];
    stage.check("A wrong signature is refused", refused(&stage, &all, Signature::Forged)).await;
    stage.check("An old signature is refused", refused(&stage, &[&payments, &forms], Signature::Old)).await;

    // Each has a destination of its own, so their waits overlap.
    tokio::join!(
        stage.check("A destination that was off gets the event once it is resent", off(&stage, &shop)),
        stage.check("A slow destination applies a delivery once", slow(&stage, &code)),
        stage.check("A destination that fails twice gets the third try", fail_twice(&stage, &shop)),
    );
    // A borrowed server cannot reach this machine, and its addresses are not the demo's to change.
    if venue == Venue::Throwaway {
        stage.check("Your endpoint gets a signed copy", signed_copy(&stage, &payments)).await;
    }

    let (held, failed) = (stage.held.get(), stage.failed.get());
    if failed > 0 {
        return Err(Exit::Failed.because(format!("{failed} of {} steps did not hold.", held + failed)));
    }
    stage.narrate(format_args!("All {held} steps held."));
    Ok(())
}

async fn prepare(stage: &Stage<'_>) -> Result<()> {
    let overview = stage.client.call(&GetOverview::default()).await?;
    for name in SIMULATED {
        let found = overview.destinations.iter().find(|destination| &*destination.name == name);
        let found = found.filter(|found| found.target.is_simulated());
        let found = found.filter(|found| found.policy.retry == Retry::Quick && found.paused.is_none());
        found.with_context(|| format!("{NEEDS}: {name} must be simulated, `quick` and not paused."))?;
    }
    for name in SIMULATED {
        stage.switch(name, Mode::Healthy).await?;
    }
    stage.narrate(format_args!("Four tools send to {} ({} host).", stage.client.url(), overview.server.host));
    Ok(())
}

async fn is_delivered(stage: &Stage<'_>, sender: &Sender, sample: &Sample) -> Result<String> {
    let id = stage.post_new(sender, sample).await?;
    let stored = stage.client.call(&GetEvent { id }).await?;
    ensure!(
        stored.event.sender_id == sample.id && stored.event.event_type == sample.event_type,
        "its id or type changed"
    );
    ensure!(stage.client.bytes(&GetEventBody { id }).await? == sample.body, "its body changed");
    let mut names = Vec::new();
    for delivery in stored.deliveries.iter().filter(|delivery| SIMULATED.contains(&&*delivery.destination)) {
        let detail = stage.outcome(delivery.id, DeliveryStatus::Delivered).await?;
        stage.applied(&detail).await?;
        names.push(text::title(&delivery.destination));
    }
    ensure!(!names.is_empty(), "no route takes it to a simulated destination");
    Ok(format!("{} {} was applied by {}", sender.source(), sample.event_type, names.join(" and ")))
}

async fn repeat(stage: &Stage<'_>, sender: &Sender) -> Result<String> {
    let sample = sender.sample(None);
    let id = stage.post_new(sender, &sample).await?;
    let deliveries = async || anyhow::Ok(stage.client.call(&GetEvent { id }).await?.deliveries.len());
    let before = deliveries().await?;
    let receipt = sender.post(&sample, Signature::Right).await?;
    ensure!(receipt == Receipt::Accepted { id, repeat: true }, "the second answer was {receipt:?}");
    ensure!(deliveries().await? == before, "it made more deliveries");
    Ok(format!("{} came twice, got 200 twice, and is stored once", sample.id))
}

async fn refused(stage: &Stage<'_>, senders: &[&Sender], signature: Signature) -> Result<String> {
    let reason =
        if signature == Signature::Old { RefusalReason::OldSignature } else { RefusalReason::WrongSignature };
    for sender in senders {
        let request = ListRefusals { source: Some(sender.source().clone()), ..Default::default() };
        let before = stage.client.call(&request).await?.items;
        let sample = sender.sample(None);
        match sender.post(&sample, signature).await? {
            Receipt::Refused(error) if error.code == ErrorCode::Unauthorized => {}
            other => bail!("{} answered {other:?}", sender.source()),
        }
        let is_listed = async || {
            let listed = stage.client.call(&request).await?.items;
            Ok(listed.into_iter().find(|refusal| refusal.reason == reason && !before.contains(refusal)))
        };
        stage.until(is_listed).await?;
        // A source whose last request was refused needs a person, and a borrowed server must not be left so.
        is_delivered(stage, sender, &sample)
            .await
            .context("signed rightly, the same event did not arrive")?;
    }
    let names: Vec<_> = senders.iter().map(|sender| &**sender.source()).collect();
    Ok(format!(
        "401 from {}, each listed as \"{reason}\"; signed rightly, each is delivered",
        names.join(", ")
    ))
}

/// Checks how each try ended, and returns that as a list.
fn answers(detail: &DeliveryDetail, expected: &[&str]) -> Result<String> {
    let answers: Vec<_> = detail.tries.iter().map(text::verdict).collect();
    ensure!(answers == expected, "the tries went {}, not {}", answers.join(", "), expected.join(", "));
    Ok(answers.join(", "))
}

async fn slow(stage: &Stage<'_>, sender: &Sender) -> Result<String> {
    let id = stage.send_while(SLOW, sender, "issues.opened").await?;
    let detail = stage.outcome(id, DeliveryStatus::Delivered).await?;
    stage.switch("team-chat", Mode::Healthy).await?;
    let answers = answers(&detail, &["timeout", "200"])?;
    let repeats = stage.applied(&detail).await?.repeats;
    ensure!(repeats == 1, "the ledger shows {repeats} repeats, not 1");
    Ok(format!("two tries ({answers}), applied once, one repeat ignored"))
}

async fn fail_twice(stage: &Stage<'_>, sender: &Sender) -> Result<String> {
    let id = stage.send_while(FAIL_TWICE, sender, "customers/create").await?;
    let detail = stage.outcome(id, DeliveryStatus::Delivered).await?;
    stage.switch("crm", Mode::Healthy).await?;
    stage.applied(&detail).await?;
    Ok(format!("three tries ({}), applied once", answers(&detail, &["500", "500", "200"])?))
}

async fn off(stage: &Stage<'_>, sender: &Sender) -> Result<String> {
    let id = stage.send_while(OFF, sender, "orders/create").await?;
    let failed = stage.outcome(id, DeliveryStatus::Failed).await?;
    answers(&failed, &["503"; 6])?;
    for (tried, seconds) in failed.tries.iter().zip([2.0, 4.0, 8.0, 16.0, 32.0]) {
        let pause = text::pause_after(tried).unwrap_or_default().as_secs_f64();
        // Times are kept in whole milliseconds.
        ensure!(
            (pause - seconds).abs() <= seconds / 5.0 + 0.005,
            "a pause of {pause} s is not about {seconds} s"
        );
    }
    stage.outcome(stage.delivery_of(id.event, "accounting").await?, DeliveryStatus::Delivered).await?;

    stage.narrate(
        "Warehouse, try 6: the delivery has failed. Accounting has its copy. Warehouse is switched on.",
    );
    stage.switch("warehouse", Mode::Healthy).await?;
    stage.client.call(&ResendDelivery { id, again: false }).await?;
    let resent = stage.outcome(id, DeliveryStatus::Delivered).await?;
    answers(&resent, &["503", "503", "503", "503", "503", "503", "200"])?;
    ensure!(resent.delivery.key == failed.delivery.key, "its key changed");
    stage.applied(&resent).await?;
    Ok("six tries on schedule, then try 7 under the same key".to_owned())
}

async fn signed_copy(stage: &Stage<'_>, sender: &Sender) -> Result<String> {
    let (endpoint, name) = (Endpoint::open().await?, "your-endpoint".parse()?);
    let address = SetAddress::new(name, endpoint.url()?.into());
    stage.client.call(&address).await?;
    let secret = stage.client.call(&RevealDestination { name: address.name }).await?.secret;
    let sample = sender.sample(None);
    let (_, (headers, body)) = tokio::try_join!(stage.post_new(sender, &sample), endpoint.receive())?;
    ensure!(body == sample.body, "the body changed on the way");
    let key = Key::new(Scheme::Standard, secret.expose())?;
    let verified =
        Signing::Standard.claim(&headers).and_then(|claim| claim.verify(&[key], &body, text::now()));
    ensure!(verified.is_ok(), "its signature does not pass: {verified:?}");
    Ok("the same bytes over HTTP, with a Standard Webhooks signature that passes".to_owned())
}
