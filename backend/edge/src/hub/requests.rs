//! What a Hub does with each request that the Worker or another hub sends it.

use std::rc::Rc;

use bytes::Bytes;
use futures_channel::oneshot;
use http::Method;
use switchboard_engine::{
    Answer, Response, Upload, Webhook,
    front::{Gate, unknown_source},
};
use switchboard_shared::{
    Headers,
    api::{ApiError, Call, ErrorCode},
    model::Usage,
};
use wasm_bindgen::JsCast;
use worker::{
    js_sys::{ArrayBuffer, WebAssembly},
    web_sys,
};

use super::Object;
use crate::{
    body,
    link::{self, Hinted},
    runtime::{self, now, unavailable, within},
};

impl Object {
    pub(super) async fn answer(self: &Rc<Self>, request: &web_sys::Request) -> Result<Response, ApiError> {
        let url = request.url();
        let target = runtime::target_of(&url);
        let headers = Headers::from_text(runtime::header_text(request).map_err(unavailable)?);
        // The body is always read: answering before that raises an error in the Worker.
        let (body, _stay) =
            body::from_worker(request, headers.get("content-length").and_then(|size| size.parse().ok()))
                .await?;
        let body = Bytes::from(body);
        self.wake_for(target).await?;
        if let Some(source) = target.strip_prefix("/hooks/") {
            self.take_webhook(source, headers, Upload::Body(body)).await
        } else if let Some((source, size)) =
            target.strip_prefix(link::OVERSIZE).and_then(|rest| rest.split_once('/'))
        {
            self.take_webhook(source, headers, Upload::TooLarge(size.parse().unwrap_or_default())).await
        } else if target == link::MAIL {
            let mail = Response::bytes(Response::JSON, body).parse()?;
            let reply = self.with_engine(|engine| engine.receive(now(), mail))?;
            self.attend();
            Ok(Response::json(&reply?))
        } else if target == link::READY {
            Ok(Response::json(&true))
        } else {
            self.take_call(&runtime::method_of(request), target, body).await
        }
    }

    /// Mail may be what brings a new hub its settings, so it does not wait for them.
    async fn wake_for(self: &Rc<Self>, target: &str) -> Result<(), ApiError> {
        self.wake().await?;
        if target != link::MAIL && !self.with_engine(|engine| engine.has_settings())? {
            self.exchange_mail(true).await?;
        }
        Ok(())
    }

    async fn take_webhook(
        self: &Rc<Self>,
        source: &str,
        headers: Headers,
        upload: Upload,
    ) -> Result<Response, ApiError> {
        Gate::check_headers(&headers)?;
        let webhook = Webhook {
            source: source.parse().map_err(|_| unknown_source())?,
            headers,
            upload,
            received_at: now(),
        };
        let arrival = self.with_engine(|engine| engine.rules().inspect(webhook))?;
        let (sender, answer) = oneshot::channel();
        self.group.borrow_mut().arrivals.push(arrival);
        self.senders.borrow_mut().push(sender);
        self.commit_soon();
        let Answer { response, hint } =
            answer.await.map_err(|_| ErrorCode::Unavailable.because("Nothing was stored. Try again."))?;
        let (Some(hint), Err(answer)) =
            (hint, if response.status.is_success() { Ok(()) } else { response.parse() })
        else {
            return Ok(response);
        };
        let directory = self.with_engine(|engine| engine.directory())?;
        Ok(Response { status: link::HINTED, ..Response::json(&Hinted { hint, directory, answer }) })
    }

    async fn take_call(
        self: &Rc<Self>,
        method: &Method,
        target: &str,
        body: Bytes,
    ) -> Result<Response, ApiError> {
        let call = Call::parse(method, target, &body)?;
        if let Some(time) = self.with_engine(|engine| engine.hold(&call))? {
            let (sender, changed) = oneshot::channel();
            self.polls.borrow_mut().retain(|poll| !poll.is_canceled());
            self.polls.borrow_mut().push(sender);
            within(time, changed).await;
        }
        let memory: ArrayBuffer =
            wasm_bindgen::memory().unchecked_into::<WebAssembly::Memory>().buffer().unchecked_into();
        let usage = Usage { memory_bytes: memory.byte_length().into(), ..*self.usage.borrow() };
        let response = self.with_engine(|engine| {
            engine.usage = Some(usage);
            engine.admin(now(), call, body)
        })?;
        self.attend();
        if method != Method::GET {
            // So that every hub follows a change by the time its caller hears of it.
            self.exchange_mail(true).await.ok();
        }
        Ok(response)
    }
}
