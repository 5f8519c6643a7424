//! `switchboard deliveries`

use anyhow::Result;
use switchboard_shared::{
    DeliveryId, EventId, IdempotencyKey, Timestamp,
    api::{CancelDelivery, GetDelivery, ListDeliveries, ResendDelivery},
    model::{DeliveryDetail, DeliveryFilter, Task},
};

use super::{
    filters::{DeliveryFlags, Sorting},
    jobs::{self, Bulk},
    session::{Paging, Session, require_every_hub},
};
use crate::{
    exit::Exit,
    output::{self, Table},
    text,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List deliveries, newest first
    #[command(after_help = "Examples:
  switchboard deliveries list --status failed
  switchboard deliveries list --destination erp --since 2h --json")]
    List {
        #[command(flatten)]
        sorting: Sorting,
        #[command(flatten)]
        paging: Paging,
        #[command(flatten)]
        filter: DeliveryFlags,
    },
    /// Count deliveries
    #[command(after_help = "Examples:\n  switchboard deliveries count --status waiting --destination erp")]
    Count(DeliveryFlags),
    /// Show a delivery with every try
    #[command(after_help = "Examples:\n  switchboard deliveries show dl_75e2a1c40000_1")]
    Show {
        /// Its id, or the webhook-id that its destination saw
        #[arg(value_parser = parse_sought)]
        id: Sought,
    },
    /// Give deliveries a fresh set of tries, under the same keys
    ///
    /// With a filter it counts first, asks, and then runs on the server. A filter without --status takes the
    /// failed ones.
    #[command(after_help = "Examples:
  switchboard deliveries resend dl_75e2a1c40000_1
  switchboard deliveries resend --status failed --yes
  switchboard deliveries resend --destination erp --since 12h")]
    #[command(override_usage = "switchboard deliveries resend <ID>... [--again]
       switchboard deliveries resend <FILTER, such as --status failed> [--yes]")]
    #[command(alias = "retry")]
    Resend {
        /// Also resend the named ones that were delivered
        #[arg(long, conflicts_with = "filter")]
        again: bool,
        #[command(flatten)]
        chosen: Chosen,
    },
    /// Give up on waiting or failed deliveries
    ///
    /// With a filter it counts first, asks, and then runs on the server.
    #[command(after_help = "Examples:
  switchboard deliveries cancel dl_75e2a1c40000_1
  switchboard deliveries cancel --destination old-erp --status waiting")]
    #[command(override_usage = "switchboard deliveries cancel <ID>...
       switchboard deliveries cancel <FILTER, such as --destination NAME> [--yes]")]
    Cancel(Chosen),
}

#[derive(clap::Args)]
pub struct Chosen {
    /// The deliveries, unless a filter such as --status failed chooses them
    #[arg(value_name = "ID", required_unless_present = "filter", conflicts_with = "filter")]
    ids: Vec<DeliveryId>,
    #[command(flatten)]
    bulk: Bulk,
    #[command(flatten)]
    filter: DeliveryFlags,
}

#[derive(Clone, Copy)]
pub enum Sought {
    Id(DeliveryId),
    Key(IdempotencyKey),
}

fn parse_sought(typed: &str) -> Result<Sought, String> {
    if let Ok(event) = typed.parse::<EventId>() {
        return Err(format!("that is an event. `switchboard events show {event}` lists its deliveries"));
    }
    let by_id = |_| typed.parse().map(Sought::Id).map_err(|error| error.to_string());
    typed.trim().parse().map(Sought::Key).or_else(by_id)
}

async fn find(session: &Session, sought: Sought) -> Result<DeliveryId> {
    let key = match sought {
        Sought::Id(id) => return Ok(id),
        Sought::Key(key) => key,
    };
    let filter = DeliveryFilter { text: Some(key.to_string()), ..Default::default() };
    let mut request = ListDeliveries { filter, ..Default::default() };
    loop {
        let page = session.client.call(&request).await?;
        if let Some(delivery) = page.items.iter().find(|delivery| delivery.key == key) {
            return Ok(delivery.id);
        }
        require_every_hub(page.unreachable_hubs)?;
        let missing = || Exit::NotFound.because(format!("No delivery has the idempotency key {key}."));
        request.cursor = Some(page.next.ok_or_else(missing)?);
    }
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::List { sorting, paging, filter } => {
                let filter = checked(session, filter).await?;
                let request = ListDeliveries { filter, order: sorting.order(), ..Default::default() };
                session.list(request, paging, "deliveries").await
            }
            Self::Count(filter) => {
                let count = session.client.count_deliveries(&checked(session, filter).await?).await?;
                session.format.say(&serde_json::json!({ "count": count }), count);
                Ok(())
            }
            Self::Show { id } => {
                let detail = session.client.call(&GetDelivery { id: find(session, id).await? }).await?;
                let now = session.overview().await?.now;
                session.format.show(&detail, |detail| show(session, detail, now));
                Ok(())
            }
            Self::Resend { chosen: Chosen { ids, bulk, filter }, .. } if ids.is_empty() => {
                jobs::start(session, Task::Resend { filter: checked(session, filter).await? }, bulk).await
            }
            Self::Resend { chosen, again } => {
                session.act_on_each(chosen.ids.into_iter().map(|id| ResendDelivery { id, again })).await
            }
            Self::Cancel(Chosen { ids, bulk, filter }) if ids.is_empty() => {
                jobs::start(session, Task::Cancel { filter: checked(session, filter).await? }, bulk).await
            }
            Self::Cancel(chosen) => {
                session.act_on_each(chosen.ids.into_iter().map(|id| CancelDelivery { id })).await
            }
        }
    }
}

async fn checked(session: &Session, flags: DeliveryFlags) -> Result<DeliveryFilter> {
    let filter = DeliveryFilter::from(flags);
    session.check_names(filter.source.as_ref(), filter.destination.as_ref()).await?;
    Ok(filter)
}

fn show(session: &Session, detail: &DeliveryDetail, now: Timestamp) {
    let delivery = &detail.delivery;
    let replay = if delivery.replay { ", made by a replay" } else { "" };
    output::fields([
        ("Delivery", format!("{}{replay}", delivery.id)),
        ("Event", format!("{} {} {}", delivery.event, delivery.source, delivery.event_type)),
        ("Sender's id", delivery.sender_id.clone()),
        ("Received", text::date_and_time(delivery.received_at)),
        ("To", delivery.destination.to_string()),
        ("Idempotency key", delivery.key.to_string()),
        ("Status", delivery.status.to_string()),
        ("Next", text::outlook(delivery, now)),
        ("Tries left", delivery.wait.as_ref().map(|_| delivery.tries_left.to_string()).unwrap_or_default()),
        ("Body sent", detail.body.clone().unwrap_or_default()),
    ]);
    Table::new(session.format, now).print_below(&detail.tries);
    // The table cuts a long answer, and the last one is what a person came for.
    if let Some(tried) = delivery.last_try.as_ref().filter(|tried| text::width(&tried.answer) > 30) {
        output::lines(&format!("\nLast answer:\n{}", tried.answer));
    }
}
