//! What the console asks the outside world to do.

use std::time::Duration;

use bytes::Bytes;
use switchboard_shared::{
    Name,
    api::{Encoded, Endpoint},
};

use super::{
    message::{Answer, Message},
    state::Sending,
};
use crate::client::{self, ClientError};

pub enum Effect {
    Request(Request),
    Send(Sending, Vec<Name>),
    Copy(String),
    Suspend,
    Quit,
    /// Quit with an error.
    Fail(ClientError),
}

pub struct Request {
    pub delay: Duration,
    pub encoded: Answer<Encoded>,
    /// Runs off the input path, so it may take its time over a large body.
    pub reply: Box<dyn FnOnce(Answer<Bytes>) -> Message + Send>,
}

impl Request {
    pub fn json<E: Endpoint, M: Into<Message>>(
        request: &E,
        reply: impl FnOnce(Answer<E::Reply>) -> M + Send + 'static,
    ) -> Self {
        let unreadable = |_| ClientError::NotSwitchboard { url: "The server".to_owned(), status: 200 };
        Self::bytes(request, move |body| {
            reply(body.and_then(|body| serde_json::from_slice(&body).map_err(unreadable)))
        })
    }

    pub fn bytes<M: Into<Message>>(
        request: &impl Endpoint,
        reply: impl FnOnce(Answer<Bytes>) -> M + Send + 'static,
    ) -> Self {
        Self {
            delay: Duration::ZERO,
            encoded: client::encode(request),
            reply: Box::new(|body| reply(body).into()),
        }
    }
}

impl From<Request> for Effect {
    fn from(request: Request) -> Self {
        Self::Request(request)
    }
}
