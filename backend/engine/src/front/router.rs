//! Several hubs behaving as one server: which of them a call goes to.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, future::select_ok, stream};
use switchboard_shared::{
    HubNumber, Name,
    api::{self, ApiError, Call, Encoded, Endpoint, ErrorCode},
    archive::Imported,
    model::{Applied, Changes, Count, Feed, Job, Listed, Order, Overview, Page, Plan},
};

use super::merge;
use crate::{
    admin::{assess, check_apply, metrics, page_size},
    base::Response,
};

/// Between the hubs' own parts of a cursor.
const JOINT: &str = "~";
/// The part of a hub that has nothing more to count.
const ENDED: &str = "end";
/// How many hubs are asked at once. A request or an answer can take several MB, and 32 hubs may share one isolate.
const HUBS_AT_ONCE: usize = 4;
/// How many names one request for part of an overview may hold, so that its address stays short.
const MOST_NAMES: usize = 100;

/// A host's way to reach its hubs.
pub trait Hubs {
    /// How many there are.
    fn count(&self) -> u8;

    /// Passes an API call to one hub. An error means that it could not be reached: its own refusals are responses.
    fn send(&self, hub: HubNumber, request: Encoded) -> impl Future<Output = Result<Response, ApiError>>;

    /// Gives a hub the body of the import that is being answered.
    fn send_import(&self, hub: HubNumber) -> impl Future<Output = Result<Response, ApiError>>;
}

/// Answers API calls for a server of several hubs.
pub struct ShardRouter<H>(pub H);

/// What to do about a hub that cannot be reached.
#[derive(Clone, Copy, PartialEq)]
enum IfAway {
    /// The answer would be wrong without it.
    Fail,
    /// Answer without it, and say so.
    LeaveOut,
}

impl<H: Hubs> ShardRouter<H> {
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

    /// Answers a call that has no [`ShardRouter::sole_hub`].
    pub async fn gather(&self, call: Call) -> Result<Response, ApiError> {
        Ok(match call {
            Call::GetOverview(get) => Response::json(&self.overview(get).await?),
            Call::GetMetrics(_) => {
                metrics(&self.overview(api::GetOverview { only: None, saved: true }).await?)
            }
            Call::PollChanges(poll) => Response::json(&self.changes(poll).await?),
            Call::ListDeliveries(list) => {
                Response::json(&self.list(&list, list.order, page_size(list.limit)).await?)
            }
            Call::ListEvents(list) => {
                Response::json(&self.list(&list, list.order, page_size(list.limit)).await?)
            }
            Call::ListRefusals(list) => Response::json(&self.list(&list, None, page_size(list.limit)).await?),
            Call::ListLedger(list) => Response::json(&self.list(&list, None, page_size(list.limit)).await?),
            Call::ListActions(list) => Response::json(&self.list(&list, None, page_size(list.limit)).await?),
            Call::ListJobs(list) => {
                let parts = self.list(&list, None, usize::MAX).await?;
                Response::json(&Page { items: merge::jobs(parts.items), ..parts })
            }
            Call::CountDeliveries(all) => {
                self.count(&all.cursor, |cursor| api::CountDeliveries { cursor, ..all.clone() }).await?
            }
            Call::CountEvents(all) => {
                self.count(&all.cursor, |cursor| api::CountEvents { cursor, ..all.clone() }).await?
            }
            Call::CountTask(all) => {
                self.count(&all.cursor, |cursor| api::CountTask { cursor, ..all.clone() }).await?
            }
            Call::FollowEvents(follow) => Response::json(&self.feed(follow).await?),
            Call::StartJob(start) => Response::json(&self.start_job(&start).await?),
            Call::GetJob(get) => Response::json(&self.job(&get).await?),
            Call::StopJob(stop) => Response::json(&self.job(&stop).await?),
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

    /// Asks every hub, and adds each reply to the first as it comes. Also gives the hubs that were left out.
    async fn fold<T>(
        &self,
        if_away: IfAway,
        ask: impl AsyncFn(HubNumber) -> Result<T, ApiError>,
        mut add: impl FnMut(&mut T, T),
    ) -> Result<(T, Vec<HubNumber>), ApiError> {
        let ask = &ask;
        let mut replies =
            stream::iter(self.hubs()).map(|hub| async move { (hub, ask(hub).await) }).buffered(HUBS_AT_ONCE);
        let (mut all, mut away) =
            (Err(ErrorCode::Unavailable.because("No hub answered. Try again.")), Vec::new());
        while let Some((hub, reply)) = replies.next().await {
            match (reply, &mut all) {
                (Ok(reply), Ok(all)) => add(all, reply),
                (Ok(reply), Err(_)) => all = Ok(reply),
                (Err(error), _) if error.code != ErrorCode::Unavailable || if_away == IfAway::Fail => {
                    return Err(error);
                }
                (Err(error), _) => {
                    away.push(hub);
                    all = all.or(Err(error));
                }
            }
        }
        Ok((all?, away))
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

    async fn overview(&self, get: api::GetOverview) -> Result<Overview, ApiError> {
        let (overview, away) =
            self.fold(IfAway::LeaveOut, async |hub| self.ask(hub, &get).await, merge::add_overview).await?;
        self.finish_overview(overview, away, get.only.is_none()).await
    }

    async fn finish_overview(
        &self,
        mut overview: Overview,
        away: Vec<HubNumber>,
        is_whole: bool,
    ) -> Result<Overview, ApiError> {
        // Only hub 0 sends the routes.
        if let Some(other) =
            self.hubs().find(|hub| !away.contains(hub)).filter(|hub| is_whole && *hub != HubNumber::LEADER)
        {
            overview.routes = self.ask(other, &api::GetConfig {}).await?.config.routes;
        }
        overview.server.unreachable_hubs = away;
        assess(&mut overview);
        Ok(overview)
    }

    async fn changes(&self, poll: api::PollChanges) -> Result<Changes, ApiError> {
        let part = self.parts(&poll.cursor).or_else(|_| self.parts(&None))?;
        if poll.wait_seconds != Some(0) && poll.cursor.is_some() {
            let held = |hub| api::PollChanges {
                cursor: part(hub),
                wait_seconds: poll.wait_seconds,
                only_changed: true,
            };
            // The first to answer ends the wait. A hub that is down must not end it.
            select_ok(
                self.hubs()
                    .map(|hub| (hub, held(hub)))
                    .map(|(hub, held)| Box::pin(async move { self.ask(hub, &held).await })),
            )
            .await?;
        }
        let ask = async |hub| {
            let at_once = api::PollChanges { cursor: part(hub), wait_seconds: Some(0), ..poll };
            let changes = self.ask(hub, &at_once).await?;
            let (sources, destinations) = (&changes.overview.sources, &changes.overview.destinations);
            let names = sources.iter().map(|it| &it.name).chain(destinations.iter().map(|it| &it.name));
            let listed: Option<BTreeSet<Name>> = changes.partial.then(|| names.cloned().collect());
            Ok((BTreeMap::from([(hub, changes.cursor.clone())]), BTreeSet::from([listed]), changes))
        };
        let add = |(cursors, listed, changes): &mut (BTreeMap<_, _>, BTreeSet<_>, _), part: (_, _, _)| {
            cursors.extend::<BTreeMap<_, _>>(part.0);
            listed.extend::<BTreeSet<_>>(part.1);
            merge::add_changes(changes, part.2);
        };
        let ((mut cursors, listed, mut changes), away) = self.fold(IfAway::LeaveOut, ask, add).await?;

        // A status is the sum over all hubs. So unless all listed the same ones, those are asked for again.
        let changed = listed.iter().try_fold(BTreeSet::new(), |all, names| Some(&all | names.as_ref()?));
        let only = changed.filter(|names| away.is_empty() && names.len() <= MOST_NAMES);
        changes.partial = only.is_some();
        changes.overview = if listed.len() == 1 && listed.contains(&only) {
            self.finish_overview(changes.overview, away, only.is_none()).await?
        } else {
            let only = only.map(|names| names.iter().map(|name| &**name).collect::<Vec<_>>().join(","));
            self.overview(api::GetOverview { only, saved: false }).await?
        };
        changes.events.sort_by_key(|event| event.id);
        changes.deliveries.sort_by_key(|delivery| delivery.id);
        // When a hub is back, its empty part brings a gap and a whole overview. A hub may have gone away only for the
        // last request.
        cursors.retain(|hub, _| !changes.overview.server.unreachable_hubs.contains(hub));
        changes.cursor =
            self.hubs().map(|hub| cursors.remove(&hub).unwrap_or_default()).collect::<Vec<_>>().join(JOINT);
        Ok(changes)
    }

    async fn list<T: Listed, E: Endpoint<Reply = Page<T>>>(
        &self,
        list: &E,
        order: Option<Order>,
        limit: usize,
    ) -> Result<Page<T>, ApiError> {
        let add = |all: &mut _, part| merge::add_page(all, part, order.unwrap_or_default(), limit);
        let (page, unreachable_hubs) =
            self.fold(IfAway::LeaveOut, async |hub| self.ask(hub, list).await, add).await?;
        Ok(Page { unreachable_hubs, ..page })
    }

    async fn count<E: Endpoint<Reply = Count>>(
        &self,
        cursor: &Option<String>,
        request: impl Fn(Option<String>) -> E,
    ) -> Result<Response, ApiError> {
        let part = self.parts(cursor)?;
        let ask = async |hub| match part(hub) {
            Some(part) if part == ENDED => Ok(vec![Count { count: 0, next: None }]),
            part => Ok(vec![self.ask(hub, &request(part)).await?]),
        };
        let (counts, _) = self.fold(IfAway::Fail, ask, Vec::extend).await?;
        let parts: Vec<_> = counts.iter().map(|count| count.next.as_deref().unwrap_or(ENDED)).collect();
        let next = counts.iter().any(|count| count.next.is_some()).then(|| parts.join(JOINT));
        Ok(Response::json(&Count { count: counts.iter().map(|count| count.count).sum(), next }))
    }

    async fn feed(&self, follow: api::FollowEvents) -> Result<Feed, ApiError> {
        let part = self.parts(&follow.cursor)?;
        let ask = async |hub| self.ask(hub, &api::FollowEvents { cursor: part(hub), ..follow.clone() }).await;
        let add = |all: &mut Feed, part: Feed| {
            all.events.extend(part.events);
            (all.cursor, all.more) = ([&*all.cursor, &part.cursor].join(JOINT), all.more || part.more);
        };
        let (mut feed, _) = self.fold(IfAway::Fail, ask, add).await?;
        feed.events.sort_by_key(|event| event.id);
        Ok(feed)
    }

    /// Starts a job on hub 0, and then the other hubs' parts of it. If one cannot start, all stop.
    async fn start_job(&self, start: &api::StartJob) -> Result<Job, ApiError> {
        let job = self.ask(HubNumber::LEADER, start).await?;
        let part = api::StartJob { task: job.task.clone(), expected: job.expected, id: Some(job.id) };
        if let Err(error) = self.fold(IfAway::Fail, async |hub| self.ask(hub, &part).await, |_, _| {}).await {
            let stop = async |hub| Ok(self.ask(hub, &api::StopJob { id: job.id }).await.is_ok());
            self.fold(IfAway::LeaveOut, stop, |_, _| {}).await?;
            return Err(error);
        }
        Ok(job)
    }

    /// A hub that has yet to hear of a job is left out: its part comes with the settings.
    async fn job(&self, request: &impl Endpoint<Reply = Job>) -> Result<Option<Job>, ApiError> {
        let ask = async |hub| match self.ask(hub, request).await {
            Err(error) if error.code == ErrorCode::NotFound && hub != HubNumber::LEADER => Ok(None),
            part => part.map(Some),
        };
        let add = |all: &mut Option<Job>, part| {
            _ = all.as_mut().zip(part).map(|(all, part)| merge::add_job(all, part))
        };
        Ok(self.fold(IfAway::Fail, ask, add).await?.0)
    }

    /// One hub after another, since each holds the call and two compiled configs meanwhile.
    async fn plan(&self, plan: &api::PlanConfig) -> Result<Plan, ApiError> {
        let mut all = self.ask(HubNumber::LEADER, plan).await?;
        for hub in self.hubs().skip(1) {
            merge::add_plan(&mut all, self.ask(hub, plan).await?);
        }
        Ok(all)
    }

    /// Once hub 0 has committed, the config is applied: it brings the other hubs along, however long that takes.
    async fn apply(&self, mut apply: api::ApplyConfig) -> Result<Applied, ApiError> {
        let request = api::PlanConfig { config: std::mem::take(&mut apply.config) };
        let Plan { version, stranded, .. } = self.plan(&request).await?;
        check_apply(&apply, version, &stranded)?;
        let apply = api::ApplyConfig { config: request.config, version: Some(version), ..apply };
        self.ask(HubNumber::LEADER, &apply).await
    }

    /// One hub after another, so that the others have the settings before their events, and memory holds one copy.
    async fn import(&self) -> Result<Imported, ApiError> {
        let mut total = Imported::default();
        for hub in self.hubs() {
            let Imported { added, merged } = self.0.send_import(hub).await?.parse()?;
            total = Imported { added: total.added + added, merged: total.merged + merged };
        }
        Ok(total)
    }
}
