//! Webhooks that reach one isolate at the same moment go to their hub in one call.
//!
//! The first one makes the call and the others wait for it. Each still gets only its own answer, after the
//! hub's commit. A lone webhook waits for nothing.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    pin::pin,
    rc::Rc,
    time::Duration,
};

use futures_util::future::{Either, select};
use http::Method;
use switchboard_engine::front::upload;
use switchboard_shared::{
    HubNumber, Timestamp,
    api::{ApiError, ErrorCode},
};
use wasm_bindgen::JsValue;
use worker::{
    Delay, Env,
    js_sys::{Function, Promise, Uint8Array},
    wasm_bindgen_futures::JsFuture,
};

use super::SCREEN;
use crate::{
    link::Message,
    packing::pack,
    protocol::{self, Envelope, Replies, Reply},
    runtime::{hub_count, let_others_in, now, unavailable, within},
};

/// A convoy that has not left by now never will: the runtime dropped its first request.
const ABANDONED_AFTER: Duration = Duration::from_secs(1);
/// It waits for more only while each moment brings some.
const MOST_ROUNDS: usize = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(25);

struct Convoy {
    formed_at: Timestamp,
    bytes: Cell<usize>,
    webhooks: RefCell<Vec<(Envelope, Uint8Array)>>,
    /// A request may be woken by another only through a promise of its own, which these resolve.
    followers: RefCell<Vec<Function>>,
    replies: RefCell<Result<Vec<Option<Reply>>, ApiError>>,
}

thread_local!(static FORMING: RefCell<BTreeMap<HubNumber, Rc<Convoy>>> = RefCell::default());

fn unanswered() -> ApiError {
    ErrorCode::Unavailable.because("The hub did not answer. Send the event again; it is stored only once.")
}

/// `timer` is one that the request has running already. Without any, the runtime would take it for hung.
pub async fn send(
    env: &Env,
    hub: HubNumber,
    envelope: Envelope,
    body: Uint8Array,
    timer: Option<Delay>,
) -> Result<Reply, ApiError> {
    let (bytes, now) = (envelope.headers.as_text().len() + body.length() as usize + 100, now());
    // A convoy stays small enough never to wait for room at the hub.
    let has_room = |convoy: &Rc<Convoy>| {
        convoy.bytes.get() + bytes <= upload::FREE_BYTES && now < convoy.formed_at + ABANDONED_AFTER
    };
    let forming = FORMING.with_borrow(|forming| forming.get(&hub).cloned()).filter(has_room);
    let convoy = forming.unwrap_or_else(|| {
        let (bytes, webhooks, followers) = Default::default();
        Rc::new(Convoy {
            formed_at: now,
            bytes,
            webhooks,
            followers,
            replies: RefCell::new(Err(unanswered())),
        })
    });
    let position = convoy.webhooks.borrow().len();
    convoy.webhooks.borrow_mut().push((envelope, body));
    convoy.bytes.set(convoy.bytes.get() + bytes);
    if position == 0 {
        convoy.lead(env, hub).await
    } else {
        convoy.follow(timer).await
    }
    let mut replies = convoy.replies.borrow_mut();
    replies
        .as_mut()
        .map_err(|error| error.clone())?
        .get_mut(position)
        .and_then(Option::take)
        .ok_or_else(unanswered)
}

impl Convoy {
    async fn lead(self: &Rc<Self>, env: &Env, hub: HubNumber) {
        FORMING.with_borrow_mut(|forming| forming.insert(hub, self.clone()));
        for _ in 0..MOST_ROUNDS {
            let size = self.webhooks.borrow().len();
            let_others_in().await;
            if self.webhooks.borrow().len() == size {
                break;
            }
        }
        FORMING.with_borrow_mut(|forming| forming.retain(|_, convoy| !Rc::ptr_eq(convoy, self)));
        let replies = self.call(env, hub).await;
        *self.replies.borrow_mut() = replies.map(|replies| replies.into_iter().map(Some).collect());
        for wake in self.followers.take() {
            wake.call0(&JsValue::UNDEFINED).ok();
        }
    }

    async fn call(&self, env: &Env, hub: HubNumber) -> Result<Vec<Reply>, ApiError> {
        let body = pack(&self.webhooks.take()).map_err(unavailable)?;
        let message =
            Message { method: &Method::POST, target: protocol::WEBHOOKS, body: &body, is_repeatable: true };
        let Replies { replies, directory } = message.ask(env, hub).await?.parse()?;
        if let Some(directory) = directory {
            let (hints, hubs) = (replies.iter().filter_map(|reply| reply.hint.as_ref()), hub_count(env)?);
            SCREEN.with_borrow_mut(|screen| screen.learn(hints, &directory, hubs, now()));
        }
        Ok(replies)
    }

    async fn follow(&self, timer: Option<Delay>) {
        let mut woken =
            pin!(JsFuture::from(Promise::new(&mut |wake, _| self.followers.borrow_mut().push(wake))));
        if let Some(timer) = timer
            && let Either::Left(_) = select(&mut woken, timer).await
        {
            return;
        }
        within(LONGEST_WAIT, woken).await;
    }
}
