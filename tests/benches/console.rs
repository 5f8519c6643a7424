//! Measures the real console in a pseudo-terminal of 160x48, against the local host. It takes about five minutes.

use std::{
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::json;
use switchboard_shared::model::Mode;
use switchboard_tests::*;
use tokio::time::sleep;
use xtask::pty::{Pty, Screen};

const PAGE_DOWN: &str = "\x1b[6~";
const PAGE_UP: &str = "\x1b[5~";
/// As fast as a held key repeats.
const KEY_REPEAT: Duration = Duration::from_millis(30);

fn main() {
    run(async {
        key_to_paint().await.unwrap();
        change_to_screen().await.unwrap();
        ten_countdowns().await.unwrap();
        idle().await.unwrap();
    });
}

fn open(command: &Command) -> Result<Pty> {
    let console = Pty::spawn(command, 160, 48)?;
    console.wait_for(&["live"])?;
    Ok(console)
}

fn spread(mut times: Vec<Duration>) -> String {
    times.sort();
    let at = |percent: usize| times[(times.len() - 1) * percent / 100].as_secs_f64() * 1000.0;
    format!("p50 {:.1} ms, p99 {:.1} ms, most {:.1} ms, of {}", at(50), at(99), at(100), times.len())
}

/// 50,000 events to 20 paused destinations, behind a link with a round trip of 300 ms.
async fn key_to_paint() -> Result<()> {
    let names: Vec<_> = (1..=20).map(|number| format!("tool-{number}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let setup = names.iter().fold(Setup::default(), |setup, name| setup.simulated(name, json!({})));
    let server = Server::with(Host::Local, &setup.everything_to(&names)).await;
    for name in names {
        server.pause(name).await;
    }
    let code = server.sender("code").await;
    for batch in 0..50 {
        accept_all(&code.events(&format!("batch-{batch}"), "push", 1000)).await;
    }
    let link = Link::to(server.address(), Duration::from_millis(300)).await;
    let mut console = open(server.command(&[]).env("SWITCHBOARD_URL", link.url()))?;
    console.wait_for(&["1,000,000 waiting"])?;
    console.press("2")?;
    console.wait_for(&["Tries", "dl_"])?;

    // The top border ends with the selected delivery's id, and on the other screen with nothing.
    let place =
        |screen: &Screen| screen.rows(0, 160).nth(2).and_then(|top| Some(top.rsplit_once('─')?.1.to_owned()));
    let mut times = Vec::new();
    for (step, page, jump) in [("j", PAGE_DOWN, "G"), ("k", PAGE_UP, "g")].repeat(2) {
        let round = [&[step; 11][..], &[page, "4", "2"]].concat();
        for key in round.repeat(20).into_iter().chain([jump]) {
            let (before, start) = (place(&console.screen()), Instant::now());
            console.press(key)?;
            console.wait_for_frame("the key's effect", |screen| place(screen) != before)?;
            times.push(start.elapsed());
            sleep(if key == jump { Duration::from_secs(1) } else { KEY_REPEAT }).await;
        }
    }
    println!("key to paint, 1,000,000 deliveries, 300 ms link: {}", spread(times));
    Ok(())
}

/// From before a webhook is posted until its delivery is on the screen, at uneven moments.
async fn change_to_screen() -> Result<()> {
    let server = Server::start(Host::Local).await;
    let mut console = open(&server.command(&[]))?;
    console.press("2")?;
    let shop = server.sender("shop").await;
    let mut times = Vec::new();
    for number in 0..200 {
        sleep(Duration::from_millis(number * 37 % 300)).await;
        let (event_type, start) = (format!("orders/{number:03}"), Instant::now());
        shop.event(&event_type, &event_type).accept().await;
        console.wait_for(&[&event_type])?;
        times.push(start.elapsed());
    }
    println!("change to screen, loopback: {}", spread(times));
    Ok(())
}

/// Through the first five pauses of the default schedule, with the tries between them.
async fn ten_countdowns() -> Result<()> {
    let server = Server::start(Host::Local).await;
    server.set_mode("crm", Mode::Off).await;
    let mut console = open(&server.command(&[]))?;
    console.press("2")?;
    accept_all(&server.sender("shop").await.events("customer", "customers/create", 10)).await;
    console.wait_for(&["10 waiting"])?;
    let mut rates = Vec::new();
    for _ in 0..4 {
        let before = console.written().len();
        sleep(Duration::from_secs(12)).await;
        rates.push((console.written().len() - before) / 12);
    }
    let mean = rates.iter().sum::<usize>() / rates.len();
    println!("written with ten countdowns: {mean} B/s over 48 s, by quarters {rates:?}");
    Ok(())
}

/// The processor time is the whole run's, start included, as the shell's `times` gives it.
async fn idle() -> Result<()> {
    const MINUTES: u64 = 2;
    let server = Server::start(Host::Local).await;
    accept_all(&server.sender("shop").await.events("order", "orders/paid", 100)).await;
    server.idle().await;
    let link = Link::to(server.address(), Duration::ZERO).await;
    let mut shell = Command::new("sh");
    server.home.isolate(&mut shell);
    shell.args(["-c", r#""$0"; times"#]).arg(program());
    let mut console = open(shell.env("SWITCHBOARD_URL", link.url()).env("SWITCHBOARD_TOKEN", TOKEN))?;
    sleep(Duration::from_secs(2)).await;
    let before = link.requests();
    sleep(Duration::from_secs(60 * MINUTES)).await;
    let requests = (link.requests() - before) as f64 / MINUTES as f64;
    console.press("q")?;
    console.ended()?;
    let printed = console.screen().contents();
    let children = printed.lines().last().context("`times` printed nothing")?;
    let seconds = |time: &str| time.strip_prefix("0m")?.strip_suffix('s')?.parse::<f64>().ok();
    let used: f64 = children.split_whitespace().map(seconds).sum::<Option<_>>().context(printed.clone())?;
    println!("idle: {requests} requests a minute, {:.2}% of a core", used / (60 * MINUTES) as f64 * 100.0);
    Ok(())
}
