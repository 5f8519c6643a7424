//! `switchboard sources`

use std::collections::BTreeSet;

use anyhow::Result;
use switchboard_shared::{
    Name,
    api::{RetireSourceSecret, RevealSource, RotateSourceSecret},
    model::{Overview, SourceStatus},
    signature::Scheme,
};

use super::{
    secrets::{NewSecret, WhichSecret},
    session::{Session, source_in},
};
use crate::{
    client::hook_address,
    output::{self, Consent, Table},
    sender, text,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the sources
    #[command(after_help = "Examples:\n  switchboard sources list")]
    List,
    /// Show a source, its address, and where that goes in the tool's settings
    #[command(after_help = "Examples:\n  switchboard sources show shop")]
    Show { name: Name },
    /// Print a source's secret
    #[command(after_help = "Examples:\n  switchboard sources secret code")]
    Secret {
        name: Name,
        #[command(flatten)]
        which: WhichSecret,
    },
    /// Give a source a new secret; the old one also passes until it is retired
    #[command(after_help = "Examples:
  switchboard sources rotate code                # make one, and print it
  switchboard sources rotate payments --stdin    # set the one that Stripe shows")]
    Rotate {
        name: Name,
        #[command(flatten)]
        new: NewSecret,
    },
    /// Stop accepting a source's previous secret
    #[command(after_help = "Examples:\n  switchboard sources retire code")]
    Retire {
        name: Name,
        #[command(flatten)]
        consent: Consent,
    },
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::List => {
                let overview = session.overview().await?;
                Table::new(session.format, overview.now).print(&overview.sources);
            }
            Self::Show { name } => {
                let overview = session.overview().await?;
                session.format.show(source_in(&overview, &name)?, |source| show(session, &overview, source));
            }
            Self::Secret { name, which } => {
                which.print(session, &session.client.call(&RevealSource { name }).await?)?
            }
            Self::Rotate { name, new } => rotate(session, name, new).await?,
            Self::Retire { name, consent } => retire(session, name, consent).await?,
        }
        Ok(())
    }
}

async fn retire(session: &Session, name: Name, consent: Consent) -> Result<()> {
    let overview = session.overview().await?;
    let source = source_in(&overview, &name)?;
    if source.previous_secret_matched_at > source.secret_matched_at {
        let when = text::ago(source.previous_secret_matched_at, overview.now);
        output::remark(format_args!(
            "The latest event of {name}, {when}, was still signed with the previous secret."
        ));
        consent.to("retire it")?;
    }
    session.act(&RetireSourceSecret { name }).await
}

async fn rotate(session: &Session, name: Name, new: NewSecret) -> Result<()> {
    let secret = new.read()?;
    let overview = session.overview().await?;
    let source = source_in(&overview, &name)?;
    let lacks_prefix = secret.as_ref().is_some_and(|secret| !secret.expose().starts_with("whsec_"));
    new.print(session, &session.client.call(&RotateSourceSecret { name: name.clone(), secret }).await?);
    if lacks_prefix && source.scheme == Some(Scheme::Stripe) {
        output::remark(
            "Stripe's signing secrets start with whsec_, and this one does not. \
             Paste all of the endpoint's signing secret, not an API key.",
        );
    }
    output::remark(format_args!(
        "The previous secret also passes until `switchboard sources retire {name}`. \
         `switchboard sources show {name}` says when each last matched."
    ));
    if source.recheckable > 0 {
        output::remark(format_args!(
            "`switchboard refusals recheck --source {name}` admits the refused requests that now verify."
        ));
    }
    Ok(())
}

fn show(session: &Session, overview: &Overview, source: &SourceStatus) {
    let (name, now) = (&source.name, overview.now);
    let if_signed = |value: String| source.scheme.map(|_| value).unwrap_or_default();
    let matched = |time| format!("last matched: {}", text::ago(time, now));
    let routes = overview.routes.iter().filter(|route| route.source.includes(name));
    let destinations: BTreeSet<_> = routes.flat_map(|route| &route.to).map(|name| &**name).collect();
    output::fields([
        ("Source", name.to_string()),
        ("Scheme", source.scheme.map_or("built in: the server's own alerts", sender::tool_name).to_owned()),
        ("Address", if_signed(hook_address(session.client.url(), name))),
        (
            "Secret",
            if_signed(format!(
                "see `switchboard sources secret {name}`; {}",
                matched(source.secret_matched_at)
            )),
        ),
        (
            "Previous secret",
            if source.has_previous_secret {
                matched(source.previous_secret_matched_at)
            } else {
                String::new()
            },
        ),
        ("Order key", source.key.clone().unwrap_or_default()),
        ("Routed to", Vec::from_iter(destinations).join(", ")),
        ("Received", format!("{}, {} stored", text::number(source.received), text::number(source.stored))),
        ("Last event", text::ago(source.last_event_at, now)),
        ("Expected every", source.expect_every.map(|period| period.to_string()).unwrap_or_default()),
        ("Repeats", text::repeats(source)),
        (
            "Refused",
            if_signed(format!(
                "{}, {} kept for a re-check",
                text::number(source.refused),
                text::number(source.recheckable)
            )),
        ),
    ]);
    if let Some(scheme) = source.scheme {
        output::lines(&format!(
            "\n{}\n\nTo set a secret that the tool chose: switchboard sources rotate {name} --stdin",
            textwrap::fill(sender::where_to_paste(scheme), 78)
        ));
    }
}
