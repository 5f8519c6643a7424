//! Every endpoint: its method, path, request, answer and access.

use http::Method;

use super::{Access, ApiError, Endpoint, Raw, Route, openapi, requests::*, wire};
use crate::{archive::Imported, model::*};

macro_rules! endpoints {
    ($($method:ident $path:literal $request:ident -> $reply:ty, $access:ident;)*) => {
        /// Any request, parsed.
        #[derive(Debug, Clone)]
        pub enum Call {
            $($request($request),)*
        }

        $(impl Endpoint for $request {
            type Reply = $reply;
            const METHOD: Method = Method::$method;
            const PATH: &str = $path;
        })*

        /// In the order they are matched.
        pub static ROUTES: &[Route] = &[$(Route {
            method: Method::$method,
            path: $path,
            access: Access::$access,
            decode: |target, body| wire::decode::<$request>(target, body).map(Call::$request),
        },)*];

        pub(super) fn describe_all(document: &mut openapi::Builder) {
            $(document.add::<$request>(Access::$access);)*
        }
    };
}

endpoints! {
    GET  "/overview"                    GetOverview             -> Overview,          Read;
    GET  "/changes"                     PollChanges             -> Changes,           Read;

    GET  "/deliveries"                  ListDeliveries          -> Page<Delivery>,    Read;
    GET  "/deliveries/count"            CountDeliveries         -> Count,             Read;
    GET  "/deliveries/{id}"             GetDelivery             -> DeliveryDetail,    Read;
    POST "/deliveries/{id}/resend"      ResendDelivery          -> Done,              Admin;
    POST "/deliveries/{id}/cancel"      CancelDelivery          -> Done,              Admin;

    GET  "/events"                      ListEvents              -> Page<Event>,       Read;
    GET  "/events/count"                CountEvents             -> Count,             Read;
    GET  "/events/feed"                 FollowEvents            -> Feed,              Read;
    GET  "/events/{id}"                 GetEvent                -> EventDetail,       Read;
    GET  "/events/{id}/body"            GetEventBody            -> Raw,               Read;
    POST "/events/{id}/replay"          ReplayEvent             -> Done,              Admin;
    POST "/events/{id}/erase"           EraseEvent              -> Done,              Admin;

    GET  "/refusals"                    ListRefusals            -> Page<Refusal>,     Read;
    GET  "/refusals/{id}"               GetRefusal              -> RefusalDetail,     Read;

    GET  "/jobs"                        ListJobs                -> Page<Job>,         Read;
    POST "/jobs"                        StartJob                -> Job,               Admin;
    POST "/jobs/count"                  CountTask               -> Count,             Admin;
    GET  "/jobs/{id}"                   GetJob                  -> Job,               Read;
    POST "/jobs/{id}/stop"              StopJob                 -> Job,               Admin;

    GET  "/config"                      GetConfig               -> CurrentConfig,     Read;
    POST "/config/plan"                 PlanConfig              -> Plan,              Admin;
    POST "/config/apply"                ApplyConfig             -> Applied,           Admin;

    GET  "/sources/{name}/secret"       RevealSource            -> Revealed,          Admin;
    POST "/sources/{name}/rotate"       RotateSourceSecret      -> Revealed,          Admin;
    POST "/sources/{name}/retire"       RetireSourceSecret      -> Done,              Admin;

    GET  "/destinations/{name}/secret"  RevealDestination       -> Revealed,          Admin;
    POST "/destinations/{name}/rotate"  RotateDestinationSecret -> Revealed,          Admin;
    POST "/destinations/{name}/address" SetAddress              -> Done,              Admin;
    POST "/destinations/{name}/mode"    SetMode                 -> Done,              Admin;
    POST "/destinations/{name}/pause"   PauseDestination        -> Done,              Admin;
    POST "/destinations/{name}/resume"  ResumeDestination       -> Done,              Admin;
    POST "/destinations/{name}/test"    TestDestination         -> Delivery,          Admin;
    GET  "/destinations/{name}/ledger"  ListLedger              -> Page<LedgerEntry>, Read;

    GET  "/actions"                     ListActions             -> Page<Action>,      Read;
    GET  "/metrics"                     GetMetrics              -> Raw,               Read;
    GET  "/openapi.json"                GetOpenApi              -> Raw,               Read;
    GET  "/export"                      Export                  -> Raw,               Admin;
    POST "/import"                      Import                  -> Imported,          Admin;
}

impl Call {
    /// Whether it can change the config or a switch, which every hub has to hear of.
    pub fn changes_settings(&self) -> bool {
        matches!(
            self,
            Self::ApplyConfig(_)
                | Self::RotateSourceSecret(_)
                | Self::RetireSourceSecret(_)
                | Self::RotateDestinationSecret(_)
                | Self::SetAddress(_)
                | Self::SetMode(_)
                | Self::PauseDestination(_)
                | Self::ResumeDestination(_)
                | Self::Import(_)
        )
    }

    /// `target` is the path with its query.
    pub fn parse(method: &Method, target: &str, body: &[u8]) -> Result<Self, ApiError> {
        (Route::find(method, target)?.decode)(target, body)
    }
}
