//! What an operator does and looks up, through the API.

use switchboard::client::ClientError;
use switchboard_shared::{Cursor, DeliveryId, EventId, api::*, config::Config, model::*, signature::Scheme};

use crate::{Sender, Server, Setup, eventually, name, until};

const PAGE: Option<u32> = Some(switchboard_shared::limits::PAGE_ITEMS);
const OLDEST: Option<Order> = Some(Order::Oldest);

impl Server {
    /// Expects the call to succeed.
    pub async fn call<E: Endpoint>(&self, request: E) -> E::Reply {
        self.client.call(&request).await.unwrap_or_else(|error| panic!("{}: {error}", E::PATH))
    }

    /// Expects the call to be refused with this code.
    pub async fn refuses<E: Endpoint>(&self, request: E, code: ErrorCode) -> ApiError {
        match self.client.call(&request).await {
            Err(ClientError::Refused(error)) if error.code == code => error,
            Err(error) => panic!("{} should give {code:?}, not {error:?}", E::PATH),
            Ok(_) => panic!("{} should refuse {}", E::PATH, serde_json::to_string(&request).unwrap()),
        }
    }

    /// Follows `next` to the end of a list.
    pub async fn all<T, E: Endpoint<Reply = Page<T>>>(
        &self,
        request: impl Fn(Option<Cursor>) -> E,
    ) -> Vec<T> {
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let page = self.call(request(cursor)).await;
            assert_eq!(page.unreachable_hubs, []);
            items.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                return items;
            }
        }
    }

    pub async fn apply(&self, setup: &Setup) -> Applied {
        self.apply_config(setup.config()).await
    }

    pub async fn apply_config(&self, config: Config) -> Applied {
        self.call(ApplyConfig { config, version: None, discard_waiting: false }).await
    }

    /// The tool that posts to a source, with the secret that the server shows for it.
    pub async fn sender(&self, source: &str) -> Sender {
        let secret = self.call(RevealSource { name: name(source) }).await.secret;
        self.sender_with(source, self.source(source).await.scheme.unwrap(), secret.expose())
    }

    pub fn sender_with(&self, source: &str, scheme: Scheme, secret: &str) -> Sender {
        let url = format!("{}/hooks/{source}", self.url());
        Sender { http: self.http.clone(), url, scheme, secret: secret.to_owned() }
    }

    /// The secret that deliveries to a destination are signed with.
    pub async fn signing_secret(&self, destination: &str) -> String {
        self.call(RevealDestination { name: name(destination) }).await.secret.expose().to_owned()
    }

    pub async fn set_mode(&self, destination: &str, mode: Mode) {
        self.call(SetMode { name: name(destination), mode }).await;
    }

    pub async fn pause(&self, destination: &str) -> Done {
        self.call(PauseDestination { name: name(destination) }).await
    }

    pub async fn resume(&self, destination: &str) -> Done {
        self.call(ResumeDestination { name: name(destination) }).await
    }

    pub async fn resend(&self, id: DeliveryId) -> Done {
        self.call(ResendDelivery { id, again: false }).await
    }

    pub async fn overview(&self) -> Overview {
        self.call(GetOverview::default()).await
    }

    pub async fn source(&self, name: &str) -> SourceStatus {
        self.overview().await.sources.into_iter().find(|source| &*source.name == name).unwrap()
    }

    pub async fn destination(&self, name: &str) -> DestinationStatus {
        self.overview().await.destinations.into_iter().find(|destination| &*destination.name == name).unwrap()
    }

    pub async fn metrics(&self) -> String {
        String::from_utf8(self.client.bytes(&GetMetrics {}).await.unwrap().into()).unwrap()
    }

    pub async fn event(&self, id: EventId) -> EventDetail {
        self.call(GetEvent { id }).await
    }

    pub async fn body(&self, id: EventId) -> bytes::Bytes {
        self.client.bytes(&GetEventBody { id }).await.unwrap()
    }

    /// Oldest first.
    pub async fn events(&self, filter: EventFilter) -> Vec<Event> {
        self.all(|cursor| ListEvents { filter: filter.clone(), order: OLDEST, cursor, limit: PAGE }).await
    }

    pub async fn events_from(&self, source: &str) -> Vec<Event> {
        self.events(EventFilter { source: Some(name(source)), ..Default::default() }).await
    }

    /// Oldest first.
    pub async fn deliveries(&self, filter: DeliveryFilter) -> Vec<Delivery> {
        self.all(|cursor| ListDeliveries { filter: filter.clone(), order: OLDEST, cursor, limit: PAGE }).await
    }

    pub async fn deliveries_to(&self, destination: &str) -> Vec<Delivery> {
        self.deliveries(DeliveryFilter { destination: Some(name(destination)), ..Default::default() }).await
    }

    /// The names of the destinations that have a delivery of the event, sorted.
    pub async fn routed_to(&self, id: EventId) -> Vec<String> {
        let deliveries = self.event(id).await.deliveries;
        let mut names: Vec<_> = deliveries.iter().map(|delivery| delivery.destination.to_string()).collect();
        names.sort();
        names
    }

    /// The event's latest delivery to a destination.
    pub async fn delivery_id(&self, event: EventId, destination: &str) -> DeliveryId {
        let deliveries = self.event(event).await.deliveries;
        let found = deliveries.iter().rfind(|delivery| &*delivery.destination == destination);
        found.unwrap_or_else(|| panic!("no delivery to {destination} in {deliveries:?}")).id
    }

    pub async fn delivery(&self, id: DeliveryId) -> DeliveryDetail {
        self.call(GetDelivery { id }).await
    }

    /// Waits until the delivery is as `wanted` describes.
    pub async fn delivery_when(&self, id: DeliveryId, wanted: impl Fn(&Delivery) -> bool) -> DeliveryDetail {
        let mut last = None;
        eventually(&format!("{id} is as wanted"), async || {
            let detail = self.delivery(id).await;
            if last.replace(detail.delivery.clone()).as_ref() != Some(&detail.delivery) {
                // Shown only if the test fails.
                println!("{:?}", detail.delivery);
            }
            wanted(&detail.delivery).then_some(detail)
        })
        .await
    }

    /// Waits until the event's delivery to a destination is delivered, failed or cancelled.
    pub async fn ended(&self, event: EventId, destination: &str) -> DeliveryDetail {
        let id = self.delivery_id(event, destination).await;
        self.delivery_when(id, |delivery| delivery.status != DeliveryStatus::Waiting).await
    }

    /// Waits until nothing waits for a destination.
    pub async fn drained(&self, destination: &str) -> DestinationStatus {
        eventually(&format!("nothing waits for {destination}"), async || {
            Some(self.destination(destination).await).filter(|status| status.deliveries.waiting == 0)
        })
        .await
    }

    /// Waits until no delivery waits.
    pub async fn idle(&self) {
        until("no delivery waits", async || self.overview().await.deliveries.waiting == 0).await;
    }

    /// Newest first.
    pub async fn refusals(&self, source: &str) -> Vec<Refusal> {
        self.all(|cursor| ListRefusals { source: Some(name(source)), cursor, limit: PAGE }).await
    }

    /// Newest first.
    pub async fn ledger(&self, destination: &str) -> Vec<LedgerEntry> {
        self.all(|cursor| ListLedger { name: name(destination), cursor, limit: PAGE }).await
    }

    pub async fn start_job(&self, task: Task) -> Job {
        self.call(StartJob { task, expected: None, id: None }).await
    }

    pub async fn job_ended(&self, job: &Job) -> Job {
        eventually("the job ends", async || {
            Some(self.call(GetJob { id: job.id }).await).filter(|job| job.state != JobState::Running)
        })
        .await
    }

    pub async fn run_job(&self, task: Task) -> Job {
        self.job_ended(&self.start_job(task).await).await
    }
}
