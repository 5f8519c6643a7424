//! A jurisdiction gives the objects other ids. Setting one on a server that has data would silently start an
//! empty server, which refuses every sender for good. So a new hub first looks for an older one.

use http::StatusCode;
use switchboard_engine::sql::Sql;
use switchboard_shared::{
    HubNumber,
    api::{ApiError, ErrorCode},
};
use wasm_bindgen::JsCast;
use worker::{web_sys, worker_sys::DurableObjectNamespace};

use super::Object;
use crate::{
    link, protocol,
    runtime::{self, property, settle, unavailable, variable},
};

impl Object {
    /// Reads without creating anything.
    pub(super) fn has_data(&self) -> Result<bool, ApiError> {
        let mut has_data = false;
        self.sql.query("SELECT 1 FROM sqlite_master WHERE name = 'meta'", &[], &mut |_| {
            has_data = true;
            Ok(())
        })?;
        Ok(has_data)
    }

    pub(super) async fn check_jurisdiction(&self) -> Result<(), ApiError> {
        if variable(&self.env, "JURISDICTION").is_none_or(|name| name.is_empty()) || self.has_data()? {
            return Ok(());
        }
        let outside: DurableObjectNamespace = property(&self.env, "HUB").unchecked_into();
        let url = format!("https://hub{}", protocol::IS_EMPTY);
        let stub = outside.get_by_name(&link::hub_name(HubNumber::LEADER));
        let asked = stub.and_then(|stub| runtime::send(&stub, &url, "GET", Vec::new(), None));
        if settle::<web_sys::Response>(asked).await.map_err(unavailable)?.status() == StatusCode::OK {
            return Ok(());
        }
        Err(moved())
    }
}

pub(super) fn moved() -> ApiError {
    ErrorCode::Unavailable.because(
        "This server's data was made without a JURISDICTION. Remove it from wrangler.toml. \
         To move the data, export, and import into a new deployment.",
    )
}
