use serde_json::json;
use switchboard_shared::config::Config;

use crate::error::Result;

/// What a new server starts with, before its secrets are made.
pub fn first_config() -> Result<Config> {
    Ok(serde_json::from_value(json!({
        "sources": {
            "shop": { "scheme": "shopify", "key": "body.id" },
            "payments": { "scheme": "stripe" },
            "code": { "scheme": "github" },
            "forms": { "scheme": "standard" },
        },
        "destinations": {
            "accounting": { "simulated": true },
            "warehouse": { "simulated": true },
            "team-chat": { "simulated": true },
            "crm": { "simulated": true },
            "your-endpoint": {},
        },
        "routes": [
            { "source": "shop", "types": ["orders/*"], "to": ["accounting", "warehouse"] },
            { "source": "shop", "types": ["customers/*"], "to": ["crm"] },
            { "source": "payments", "to": ["accounting"] },
            { "source": "code", "to": ["team-chat"] },
            { "source": "forms", "to": ["crm", "team-chat"] },
            { "source": "switchboard", "to": ["team-chat"] },
            { "source": "*", "to": ["your-endpoint"] },
        ],
    }))?)
}
