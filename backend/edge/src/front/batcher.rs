//! The request batcher: webhooks that reach one isolate together go to their hub in one call.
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
    js_sys::{Function, Promise},
    wasm_bindgen_futures::JsFuture,
};

use super::{PREFILTER, note_webhook_call};
use crate::{
    body::Pieces,
    link::Message,
    packing::pack,
    protocol::{self, Envelope, Replies, Reply},
    runtime::{hub_count, let_others_in, now, unavailable, within},
};

/// A batch that has not left by now never will: the runtime dropped its first request.
const ABANDONED_AFTER: Duration = Duration::from_secs(1);
/// How often a batch yields for more webhooks. It leaves as soon as a round brings none.
const MOST_ROUNDS: usize = 4;
const LONGEST_WAIT: Duration = Duration::from_secs(25);

struct Batch {
    formed_at: Timestamp,
    bytes: Cell<usize>,
    webhooks: RefCell<Vec<(Envelope, Pieces)>>,
    /// A request may be woken by another only through a promise of its own, which these resolve.
    followers: RefCell<Vec<Function>>,
    replies: RefCell<Result<Vec<Option<Reply>>, ApiError>>,
}

thread_local!(static FORMING: RefCell<BTreeMap<HubNumber, Rc<Batch>>> = RefCell::default());

fn unanswered() -> ApiError {
    ErrorCode::Unavailable.because("The hub did not answer. Send the event again; it is stored only once.")
}

/// The runtime ends a request that waits with no timer of its own. `timer` is one that is running already.
pub async fn send(
    env: &Env,
    hub: HubNumber,
    envelope: Envelope,
    body: Pieces,
    timer: Option<Delay>,
) -> Result<Reply, ApiError> {
    let (bytes, now) = (envelope.headers.as_text().len() + body.len() + 100, now());
    // A batch stays in the hub's pool for small bodies, where it waits for no large one.
    let has_room = |batch: &Rc<Batch>| {
        batch.bytes.get() + bytes <= upload::SMALL_BYTES && now < batch.formed_at + ABANDONED_AFTER
    };
    let forming = FORMING.with_borrow(|forming| forming.get(&hub).cloned()).filter(has_room);
    let batch = forming.unwrap_or_else(|| {
        let (bytes, webhooks, followers) = Default::default();
        Rc::new(Batch {
            formed_at: now,
            bytes,
            webhooks,
            followers,
            replies: RefCell::new(Err(unanswered())),
        })
    });
    let position = batch.webhooks.borrow().len();
    batch.webhooks.borrow_mut().push((envelope, body));
    batch.bytes.set(batch.bytes.get() + bytes);
    if position == 0 {
        batch.lead(env, hub).await
    } else {
        batch.follow(timer).await
    }
    let mut replies = batch.replies.borrow_mut();
    replies
        .as_mut()
        .map_err(|error| error.clone())?
        .get_mut(position)
        .and_then(Option::take)
        .ok_or_else(unanswered)
}

impl Batch {
    async fn lead(self: &Rc<Self>, env: &Env, hub: HubNumber) {
        FORMING.with_borrow_mut(|forming| forming.insert(hub, self.clone()));
        for _ in 0..MOST_ROUNDS {
            let size = self.webhooks.borrow().len();
            let_others_in().await;
            if self.webhooks.borrow().len() == size {
                break;
            }
        }
        FORMING.with_borrow_mut(|forming| forming.retain(|_, batch| !Rc::ptr_eq(batch, self)));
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
        let answer = message.ask(env, hub).await;
        note_webhook_call(hub, answer.is_err());
        let Replies { replies, directory } = answer?.parse()?;
        if let Some(directory) = directory {
            let (hints, hubs) = (replies.iter().filter_map(|reply| reply.hint.as_ref()), hub_count(env)?);
            PREFILTER.with_borrow_mut(|prefilter| prefilter.learn(hints, &directory, hubs, now()));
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
