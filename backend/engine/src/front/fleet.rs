//! Several hubs behaving as one server: which of them a call goes to.

use futures_util::future::{join_all, select_ok};
use switchboard_shared::{
    HubNumber,
    api::{self, ApiError, Call, Encoded, Endpoint, ErrorCode},
    archive::Imported,
    model::{Applied, Changes, Count, Feed, Job, Listed, Order, Overview, Page, Plan},
};

use super::{merge, metrics};
use crate::{
    Response,
    admin::{check_apply, page_size},
};

/// Between the hubs' own parts of a cursor.
const JOINT: &str = "~";
/// The part of a hub that has nothing more to count.
const ENDED: &str = "end";

/// A host's way to reach its hubs.
pub trait Hubs {
    fn count(&self) -> u8;

    /// An error means that the hub could not be reached. Its own refusals are responses.
    fn send(&self, hub: HubNumber, request: Encoded) -> impl Future<Output = Result<Response, ApiError>>;

    /// Gives a hub the body of the import that is being answered.
    fn send_import(&self, hub: HubNumber) -> impl Future<Output = Result<Response, ApiError>>;
}

pub struct Fleet<H>(pub H);

/// The answers of the hubs that gave one, and the numbers of those that did not.
type Partial<T> = (Vec<T>, Vec<HubNumber>);

impl<H: Hubs> Fleet<H> {
    /// The hub that can answer a call by itself, if there is one.
    pub fn sole_hub(&self, call: &Call) -> Option<HubNumber> {
        let hub = match call {
            _ if self.0.count() == 1 => HubNumber::LEADER,
            Call::GetDelivery(api::GetDelivery { id })
            | Call::ResendDelivery(api::ResendDelivery { id, .. })
            | Call::CancelDelivery(api::CancelDelivery { id }) => id.event.0.hub(),
            Call::GetEvent(api::GetEvent { id })
            | Call::GetEventBody(api::GetEventBody { id })
            | Call::ReplayEvent(api::ReplayEvent { id, .. })
            | Call::EraseEvent(api::EraseEvent { id }) => id.0.hub(),
            Call::GetRefusal(get) => get.id.0.hub(),
            Call::Export(export) => export.cursor.map_or(HubNumber::LEADER, |cursor| cursor.serial.hub()),
            Call::GetConfig(_)
            | Call::GetOpenApi(_)
            | Call::RevealSource(_)
            | Call::RotateSourceSecret(_)
            | Call::RetireSourceSecret(_)
            | Call::RevealDestination(_)
            | Call::RotateDestinationSecret(_)
            | Call::SetAddress(_)
            | Call::SetMode(_)
            | Call::PauseDestination(_)
            | Call::ResumeDestination(_)
            | Call::TestDestination(_) => HubNumber::LEADER,
            _ => return None,
        };
        // Any hub can say that a made-up id does not exist.
        Some(if hub.0 < self.0.count() { hub } else { HubNumber::LEADER })
    }

    /// Answers a call that has no [`Fleet::sole_hub`].
    pub async fn gather(&self, call: Call) -> Result<Response, ApiError> {
        Ok(match call {
            Call::GetOverview(_) => Response::json(&self.overview().await?),
            Call::GetMetrics(_) => metrics(&self.overview().await?),
            Call::PollChanges(poll) => Response::json(&self.changes(poll).await?),
            Call::ListDeliveries(list) => self.list(&list, list.order, list.limit).await?,
            Call::ListEvents(list) => self.list(&list, list.order, list.limit).await?,
            Call::ListRefusals(list) => self.list(&list, None, list.limit).await?,
            Call::ListLedger(list) => self.list(&list, None, list.limit).await?,
            Call::ListActions(list) => self.list(&list, None, list.limit).await?,
            Call::ListJobs(list) => {
                let (pages, unreachable) = self.ask_those_reachable(|_| list.clone()).await?;
                Response::json(&merge::job_pages(pages, unreachable))
            }
            Call::CountDeliveries(all) => {
                self.count(&all.cursor, |cursor| api::CountDeliveries { cursor, ..all.clone() }).await?
            }
            Call::CountEvents(all) => {
                self.count(&all.cursor, |cursor| api::CountEvents { cursor, ..all.clone() }).await?
            }
            Call::FollowEvents(follow) => Response::json(&self.feed(follow).await?),
            Call::StartJob(start) => {
                Response::json(&self.spread_job(self.ask(HubNumber::LEADER, &start).await?).await?)
            }
            Call::GetJob(get) => Response::json(&merge::jobs(self.ask_all(&get).await?).first()),
            Call::StopJob(stop) => Response::json(&merge::jobs(self.ask_all(&stop).await?).first()),
            Call::PlanConfig(plan) => Response::json(&self.plan(&plan).await?),
            Call::ApplyConfig(apply) => Response::json(&self.apply(apply).await?),
            Call::Import(_) => Response::json(&self.import().await?),
            _ => return Err(ErrorCode::NotFound.because("This call belongs to one hub.")),
        })
    }

    fn hubs(&self) -> impl Iterator<Item = HubNumber> + use<H> {
        (0..self.0.count()).map(HubNumber)
    }

    async fn ask<E: Endpoint>(&self, hub: HubNumber, request: &E) -> Result<E::Reply, ApiError> {
        let encoded = request.encode().map_err(|error| ErrorCode::BadRequest.because(error.to_string()))?;
        self.0.send(hub, encoded).await?.parse()
    }

    async fn ask_each<E: Endpoint>(
        &self,
        request: impl Fn(HubNumber) -> E,
    ) -> Vec<Result<E::Reply, ApiError>> {
        join_all(
            self.hubs()
                .map(|hub| (hub, request(hub)))
                .map(|(hub, request)| async move { self.ask(hub, &request).await }),
        )
        .await
    }

    /// For what would be wrong with a hub missing.
    async fn ask_all<E: Endpoint + Clone>(&self, request: &E) -> Result<Vec<E::Reply>, ApiError> {
        self.ask_each(|_| request.clone()).await.into_iter().collect()
    }

    async fn ask_those_reachable<E: Endpoint>(
        &self,
        request: impl Fn(HubNumber) -> E,
    ) -> Result<Partial<E::Reply>, ApiError> {
        let (mut replies, mut unreachable) = (Vec::new(), Vec::new());
        for (hub, reply) in self.hubs().zip(self.ask_each(request).await) {
            match reply {
                Ok(reply) => replies.push(reply),
                Err(error)
                    if error.code != ErrorCode::Unavailable
                        || unreachable.len() + 1 == self.hubs().count() =>
                {
                    return Err(error);
                }
                Err(_) => unreachable.push(hub),
            }
        }
        Ok((replies, unreachable))
    }

    /// Each hub's own part of a cursor.
    fn parts(
        &self,
        cursor: &Option<String>,
    ) -> Result<impl Fn(HubNumber) -> Option<String> + use<H>, ApiError> {
        let parts: Vec<_> = cursor.iter().flat_map(|cursor| cursor.split(JOINT)).map(str::to_owned).collect();
        if cursor.is_some() && parts.len() != self.hubs().count() {
            return Err(
                ErrorCode::BadRequest.because("This cursor is not from this server. Start again without it.")
            );
        }
        Ok(move |hub: HubNumber| parts.get(usize::from(hub.0)).cloned())
    }

    async fn overview(&self) -> Result<Overview, ApiError> {
        let (overviews, unreachable) = self.ask_those_reachable(|_| api::GetOverview {}).await?;
        merge::overviews(overviews, unreachable)
    }

    async fn changes(&self, poll: api::PollChanges) -> Result<Changes, ApiError> {
        let part = self.parts(&poll.cursor).or_else(|_| self.parts(&None))?;
        let at_once = |hub| api::PollChanges { cursor: part(hub), wait_seconds: Some(0) };
        if poll.wait_seconds != Some(0) {
            let held = |hub| (hub, api::PollChanges { wait_seconds: poll.wait_seconds, ..at_once(hub) });
            // The first to answer ends the wait. A hub that is down must not end it.
            let waits =
                self.hubs().map(held).map(|(hub, poll)| Box::pin(async move { self.ask(hub, &poll).await }));
            select_ok(waits).await?;
        }
        let (changes, unreachable) = self.ask_those_reachable(at_once).await?;
        let mut cursors = changes.iter().map(|changes| changes.cursor.clone());
        // When a hub is back, its empty part brings a gap, and the lists are loaded again.
        let own_part =
            |hub| if unreachable.contains(&hub) { String::new() } else { cursors.next().unwrap_or_default() };
        let cursor = self.hubs().map(own_part).collect::<Vec<_>>().join(JOINT);
        merge::changes(changes, cursor, unreachable)
    }

    async fn list<T: Listed, E>(
        &self,
        list: &E,
        order: Option<Order>,
        limit: Option<u32>,
    ) -> Result<Response, ApiError>
    where
        E: Endpoint<Reply = Page<T>> + Clone,
        Page<T>: serde::Serialize,
    {
        let (pages, unreachable_hubs) = self.ask_those_reachable(|_| list.clone()).await?;
        Ok(Response::json(&Page {
            unreachable_hubs,
            ..merge::pages(pages, order.unwrap_or_default(), page_size(limit))
        }))
    }

    async fn count<E: Endpoint<Reply = Count>>(
        &self,
        cursor: &Option<String>,
        request: impl Fn(Option<String>) -> E,
    ) -> Result<Response, ApiError> {
        let part = self.parts(cursor)?;
        let count_on = async |hub| match part(hub) {
            Some(part) if part == ENDED => Ok(Count { count: 0, next: None }),
            part => self.ask(hub, &request(part)).await,
        };
        let counts = join_all(self.hubs().map(count_on)).await.into_iter().collect::<Result<Vec<_>, _>>()?;
        let parts: Vec<_> = counts.iter().map(|count| count.next.as_deref().unwrap_or(ENDED)).collect();
        let next = counts.iter().any(|count| count.next.is_some()).then(|| parts.join(JOINT));
        Ok(Response::json(&Count { count: counts.iter().map(|count| count.count).sum(), next }))
    }

    async fn feed(&self, follow: api::FollowEvents) -> Result<Feed, ApiError> {
        let part = self.parts(&follow.cursor)?;
        let feeds = self.ask_each(|hub| api::FollowEvents { cursor: part(hub), ..follow.clone() }).await;
        let feeds = feeds.into_iter().collect::<Result<Vec<_>, _>>()?;
        let cursor = feeds.iter().map(|feed| feed.cursor.as_str()).collect::<Vec<_>>().join(JOINT);
        let more = feeds.iter().any(|feed| feed.more);
        let mut events: Vec<_> = feeds.into_iter().flat_map(|feed| feed.events).collect();
        events.sort_by_key(|event| event.id);
        Ok(Feed { events, cursor, more })
    }

    /// Starts the other hubs' parts of a job that hub 0 has started. If one cannot, all stop.
    async fn spread_job(&self, job: Job) -> Result<Job, ApiError> {
        let start = api::StartJob { task: job.task.clone(), expected: job.expected, id: Some(job.id) };
        if let Err(error) = self.ask_all(&start).await {
            self.ask_each(|_| api::StopJob { id: job.id }).await;
            return Err(error);
        }
        Ok(job)
    }

    async fn plan(&self, plan: &api::PlanConfig) -> Result<Plan, ApiError> {
        merge::plans(self.ask_all(plan).await?)
    }

    async fn apply(&self, apply: api::ApplyConfig) -> Result<Applied, ApiError> {
        let plan = self.plan(&api::PlanConfig { config: apply.config.clone() }).await?;
        check_apply(&apply, plan.version, &plan.stranded)?;
        let applied =
            self.ask(HubNumber::LEADER, &api::ApplyConfig { version: Some(plan.version), ..apply }).await?;
        for job in &applied.jobs {
            self.spread_job(job.clone()).await?;
        }
        Ok(applied)
    }

    /// One hub after another, so that the others have the set-up before its events, and memory holds one copy.
    async fn import(&self) -> Result<Imported, ApiError> {
        let mut total = Imported::default();
        for hub in self.hubs() {
            let Imported { added, merged } = self.0.send_import(hub).await?.parse()?;
            total = Imported { added: total.added + added, merged: total.merged + merged };
        }
        Ok(total)
    }
}
