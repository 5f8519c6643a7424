//! `switchboard send`

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use switchboard_shared::{
    Headers, Name,
    api::{ErrorCode, GetEvent},
    config::{Field, SourceConfig},
    limits::BODY_BYTES,
    signature::Scheme,
};

use super::{filters::not_blank, session::Session};
use crate::{
    client::ClientError,
    exit::Exit,
    output::{self, Consent},
    sender::{self, Receipt, Sample, Sender, Signature},
    text,
};

const AT_ONCE: usize = 16;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  switchboard send shop --type orders/paid
  switchboard send code --file push.json --type push
  switchboard send payments --repeat       # the second is answered, and changes nothing
  switchboard send payments --forged       # refused, so it exits with 1
  switchboard send forms --count 500")]
pub struct Args {
    /// The source to post to, in its own scheme and with its own secret
    source: Name,
    /// The event's type [default: one of the tool's usual ones]
    #[arg(long = "type", value_name = "TYPE", value_parser = not_blank)]
    event_type: Option<String>,
    /// Send this file's bytes instead of a sample; - is standard input
    #[arg(long)]
    file: Option<PathBuf>,
    /// The sender's id for the event [default: a new one]
    #[arg(long, value_parser = not_blank)]
    id: Option<String>,
    /// Add or replace a header
    #[arg(short = 'H', long = "header", value_name = "NAME:VALUE", value_parser = parse_header)]
    headers: Vec<(String, String)>,
    /// Send the same event twice
    #[arg(long)]
    repeat: bool,
    /// Sign it with a wrong secret
    #[arg(long)]
    forged: bool,
    /// Sign it ten minutes ago
    #[arg(long, conflicts_with = "forged")]
    old: bool,
    /// Send this many events
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    count: u64,
    #[command(flatten)]
    consent: Consent,
}

fn parse_header(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once(':').ok_or("write it as name:value")?;
    Ok((name.trim().to_ascii_lowercase(), value.to_owned()))
}

pub async fn run(session: &Session, args: Args) -> Result<()> {
    let sender = Sender::for_source(&session.client, &args.source).await?;
    args.check_against(sender.config())?;
    let body = args.file.as_deref().map(read_body).transpose()?;
    let signature = match (args.forged, args.old) {
        (true, _) => Signature::Forged,
        (_, true) => Signature::Old,
        _ => Signature::Right,
    };
    let real = sender::real_addresses(&session.overview().await?, std::slice::from_ref(&args.source));
    if signature == Signature::Right && !real.is_empty() {
        args.consent.to(&format!("send what could reach {}", sender::list_addresses(&real)))?;
    }

    let post = async |_| {
        let sample =
            args.with_headers(sender.event(args.event_type.as_deref(), args.id.as_deref(), body.clone()));
        let mut receipts = vec![sender.post(&sample, signature).await?];
        if args.repeat {
            receipts.push(sender.post(&sample, signature).await?);
        }
        anyhow::Ok(receipts)
    };
    let mut posts = stream::iter(0..args.count).map(post).buffered(AT_ONCE);
    let bar = (args.count > 1 && !session.format.json).then(|| output::progress_bar(args.count));
    let (mut stored, mut repeats, mut refused, mut refusal) = (0, 0, 0, None);
    while let Some(receipts) = posts.next().await {
        for receipt in receipts? {
            if bar.is_none() {
                report(session, &receipt).await?;
            }
            match receipt {
                Receipt::Accepted { repeat: false, .. } => stored += 1,
                Receipt::Accepted { repeat: true, .. } => repeats += 1,
                Receipt::Refused(error) => (refused, refusal) = (refused + 1, Some(error)),
            }
        }
        bar.iter().for_each(|bar| bar.inc(1));
    }
    if let Some(bar) = bar {
        bar.finish_and_clear();
        let (stored, repeats) = (text::count(stored, "event"), text::count(repeats, "repeat"));
        output::line(format_args!("{stored} stored, {repeats}, {} refused", text::number(refused)));
    }
    match refusal {
        None => Ok(()),
        // The server could not store it, and lists no refusal for that.
        Some(error) if error.code == ErrorCode::Unavailable => Err(ClientError::Refused(error).into()),
        Some(error) => {
            Err(Exit::Failed
                .because(format!("Not accepted. {error} `switchboard refusals list` has the cause.")))
        }
    }
}

impl Args {
    /// Refuses flags that this source would silently ignore.
    fn check_against(&self, config: &SourceConfig) -> Result<()> {
        let (scheme, has_file) = (config.scheme, self.file.is_some());
        let tool = if scheme == Scheme::Hmac { &self.source } else { sender::tool_name(scheme) };
        let in_body = |text: &Option<String>| {
            text.iter().flat_map(|it| Field::all_in(it)).any(|it| matches!(it, Field::Body(_)))
        };
        let id_in_body = scheme == Scheme::Stripe || in_body(&config.id);
        let type_in_body = matches!(scheme, Scheme::Stripe | Scheme::Standard) || in_body(&config.event_type);
        let problem = match scheme {
            _ if self.old && !sender::signs_time(scheme) => {
                "signs no time, so no signature is too old. Try --repeat"
            }
            Scheme::Shopify | Scheme::Github if has_file && self.event_type.is_none() => {
                "sends the type in a header, so --file needs --type"
            }
            _ if type_in_body && has_file && self.event_type.is_some() => {
                "has the type in the body, so put it in the file and leave out --type"
            }
            _ if id_in_body && has_file && self.id.is_some() => {
                "has the id in the body, so put it in the file and leave out --id"
            }
            Scheme::Hmac if config.id.is_none() && self.id.is_some() => {
                "reads no id, so give it `id` in the config or leave out --id"
            }
            Scheme::Hmac if config.event_type.is_none() && self.event_type.is_some() => {
                "reads no type, so give it `type` in the config or leave out --type"
            }
            _ => return Ok(()),
        };
        Err(Exit::Usage.because(format!("{tool} {problem}.")))
    }

    fn with_headers(&self, sample: Sample) -> Sample {
        let kept =
            sample.headers.iter().filter(|(name, _)| self.headers.iter().all(|(given, _)| given != name));
        let mut headers = Headers::from_iter(kept);
        headers.extend(self.headers.iter().cloned());
        Sample { headers, ..sample }
    }
}

fn read_body(path: &Path) -> Result<Bytes> {
    let mut body = Vec::new();
    let mut read = || {
        let input: Box<dyn Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        input.take(BODY_BYTES as u64 + 1).read_to_end(&mut body)
    };
    if read().with_context(|| format!("Cannot read {}", path.display()))? > BODY_BYTES {
        return Err(Exit::Usage.because(format!("A body may have {} MiB at most.", BODY_BYTES >> 20)));
    }
    Ok(body.into())
}

async fn report(session: &Session, receipt: &Receipt) -> Result<()> {
    let sentence = match receipt {
        _ if session.format.json => String::new(),
        Receipt::Refused(error) => error.code.status().to_string(),
        Receipt::Accepted { id, repeat: true } => format!("200 {id} again: a repeat, which changes nothing"),
        Receipt::Accepted { id, repeat: false } => {
            let detail = session.client.call(&GetEvent { id: *id }).await?;
            let names: Vec<_> = detail.deliveries.iter().map(|delivery| &*delivery.destination).collect();
            let routed =
                if names.is_empty() { "unrouted".to_owned() } else { format!("to {}", names.join(", ")) };
            format!("200 {id} {} ({}), {routed}", detail.event.event_type, detail.event.sender_id)
        }
    };
    session.format.say(receipt, sentence);
    Ok(())
}
