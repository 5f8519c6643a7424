//! Each command from start to exit, with a large database. Each row names the slowest of its family.
//!
//! The commands that move every event are in `bulk`, and `serve` is in `start`. `demo` keeps a story's pace.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use switchboard::sender::{Sender, Signature};
use switchboard_shared::{
    api::{GetConfig, ListDeliveries, ListJobs, ListRefusals},
    config::DestinationConfig,
    model::Page,
};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    time::{sleep, timeout},
};
use xtask::process::PATIENCE;

use crate::{
    bench::{Bench, Host},
    bodies::EVENT_TYPE,
    load::Load,
    report::{Figure::Time, Row},
    rig::{Rig, in_rounds},
    server::Server,
    stock::Deliveries,
};

/// They run in this order. `{name}` stands for a value that the server holds.
const FAMILIES: [(&str, &[&str]); 10] = [
    ("offline", &["init {host}-starter.toml", "completions bash", "man"]),
    ("login", &["login {url} --name bench", "servers", "logout bench"]),
    ("config", &["config", "plan {host}.toml", "apply {host}.toml --yes"]),
    ("status", &["status", "actions", "metrics", "openapi"]),
    (
        "deliveries",
        &[
            "deliveries list --limit 50",
            "deliveries list --status failed",
            "deliveries count",
            "deliveries count --status waiting",
            "deliveries show {delivery}",
            "deliveries cancel {delivery}",
            "deliveries resend {delivery}",
        ],
    ),
    (
        "events",
        &[
            "events list --limit 50",
            "events search order --limit 50",
            "events count",
            "events show {event}",
            "events body {event}",
            "events replay {event} --to books --raw --yes",
            "events erase {old_event} --yes",
            "send stripe --yes",
        ],
    ),
    (
        // No counter answers these and no page fills, so each reads every row.
        "whole-database",
        &["events search absent", "events count --type order*", "deliveries list --type absent*"],
    ),
    (
        "destinations",
        &[
            "destinations list",
            "destinations show archive",
            "destinations pause archive",
            "destinations resume archive",
            "destinations test books",
            "destinations set books off",
            "destinations ledger books",
            "destinations add another {sink} --source *",
            "destinations address another {sink}moved",
            "destinations secret another",
            "destinations rotate another",
        ],
    ),
    (
        "sources",
        &[
            "sources list",
            "sources show stripe",
            "sources secret stripe",
            "sources rotate stripe",
            "sources retire stripe --yes",
        ],
    ),
    (
        "refusals and jobs",
        &[
            "refusals list",
            "refusals show {refusal}",
            "refusals recheck --yes",
            "jobs list",
            "jobs show {job}",
            "jobs wait {job}",
            "jobs stop {job}",
        ],
    ),
];

pub async fn run(bench: &Bench, host: Host) -> Result<Vec<Row>> {
    let stock = bench.stock(host).await?;
    let rig = stock.rig(bench, Deliveries::Delivered, |config| {
        config
            .destinations
            .insert("books".parse()?, DestinationConfig { simulated: true, ..Default::default() });
        Ok(())
    });
    let rig = rig.await?;
    let server = &rig.subject;
    let [tail] = in_rounds(async || Ok([tail(&rig).await?])).await?;
    let mut rows = vec![Row::new("Sender to a line of `tail`", Time(tail))];

    let values = prepare(bench, host, &rig).await?;
    let [bare] = in_rounds(async || Ok([server.time("--version").await?])).await?;
    for (family, lines) in FAMILIES {
        let mut slowest = (Duration::ZERO, "");
        for &line in lines {
            let filled = values.iter().fold(line.to_owned(), |line, (name, value)| line.replace(name, value));
            slowest = slowest.max((server.time(&filled).await?, line));
        }
        let (took, line) = slowest;
        let measure = format!("Slowest of {} {family} commands: `{line}`, {}", lines.len(), stock.size());
        rows.push(
            Row::new(measure.replace("{host}", "switchboard"), Time(took)).beside("`--version`", Time(bare)),
        );
    }
    Ok(rows)
}

/// Makes a config file, a waiting delivery, a refusal and a job for the commands to work on.
async fn prepare(bench: &Bench, host: Host, rig: &Rig<Server<'_>>) -> Result<[(&'static str, String); 8]> {
    let (server, client) = (&rig.subject, &rig.subject.client);
    let mut config = client.call(&GetConfig {}).await?.config;
    config.routes[0].types = Some(vec!["*".into()]);
    std::fs::write(bench.home().join(format!("{host}.toml")), toml::to_string(&config)?)?;

    let old_event = newest(client.call(&ListDeliveries::default()).await?)?.event;
    server.time("destinations pause sink-0").await?;
    let sender = Sender::for_source(client, &"stripe".parse()?).await?;
    for signature in [Signature::Right, Signature::Forged] {
        sender.post(&sender.sample(None), signature).await?;
    }
    server.time("refusals recheck --yes").await?;
    let delivery = newest(client.call(&ListDeliveries::default()).await?)?;
    Ok([
        ("{host}", host.to_string()),
        ("{url}", client.url().to_owned()),
        ("{sink}", rig.sinks[0].url.clone()),
        ("{delivery}", delivery.id.to_string()),
        ("{event}", delivery.event.to_string()),
        ("{old_event}", old_event.to_string()),
        ("{refusal}", newest(client.call(&ListRefusals::default()).await?)?.id.to_string()),
        ("{job}", newest(client.call(&ListJobs::default()).await?)?.id.to_string()),
    ])
}

fn newest<T>(page: Page<T>) -> Result<T> {
    page.items.into_iter().next().context("A list is empty")
}

async fn tail(rig: &Rig<Server<'_>>) -> Result<Duration> {
    let mut tail = rig.subject.command("tail").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut remarks = BufReader::new(tail.stderr.take().context("no pipe")?).lines();
    let mut lines = BufReader::new(tail.stdout.take().context("no pipe")?).lines();
    // It remarks that it is following, and rests a moment before its first poll.
    timeout(PATIENCE, remarks.next_line()).await??;
    sleep(Duration::from_millis(300)).await;
    let shown = async {
        while !lines.next_line().await?.context("`tail` ended")?.contains(EVENT_TYPE) {}
        Ok(Instant::now())
    };
    let load = Load::flat_out(1);
    let (carried, shown_at) =
        timeout(PATIENCE, async { tokio::try_join!(rig.carry(&load), shown) }).await??;
    Ok(shown_at - carried.sent.began)
}
