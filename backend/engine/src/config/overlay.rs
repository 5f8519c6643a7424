//! An imported config on top of one that is in use.

use switchboard_shared::{
    Secret,
    api::ErrorCode,
    config::{Config, RouteConfig, RouteSource},
};

use super::Settings;
use crate::base::{Fingerprint, Result, refuse};

/// Where both name a source or destination, the import wins. But it takes no route away from a source that
/// it does not know, brings back no secret that was rotated out, and makes the server keep no less.
pub fn lay_over(mut imported: Config, present: &Settings) -> Result<Config> {
    let ours = present.config();
    imported.storage_limit = ours.storage_limit.or(imported.storage_limit);
    if ours.retention() > imported.retention() {
        imported.retention = ours.retention;
    }

    let is_rotated_out =
        |secret: &mut Secret| present.switches.rotated_out.contains(&Fingerprint::of(secret));
    // A secret that is left out keeps its stored value.
    let of_sources =
        imported.sources.values_mut().flat_map(|source| [&mut source.secret, &mut source.previous_secret]);
    for secret in
        of_sources.chain(imported.destinations.values_mut().map(|destination| &mut destination.secret))
    {
        secret.take_if(is_rotated_out);
    }

    let their_routes = imported.routes.len();
    let only_ours: Vec<_> =
        ours.sources.keys().filter(|name| !imported.sources.contains_key(*name)).collect();
    for route in &ours.routes {
        let (shared, own): (Vec<_>, Vec<_>) =
            route.to.iter().cloned().partition(|name| imported.destinations.contains_key(name));
        let narrowed = |source, to: &Vec<_>| {
            (!to.is_empty()).then(|| RouteConfig { source, to: to.clone(), ..route.clone() })
        };
        imported.routes.extend(narrowed(route.source.clone(), &own));
        for &source in only_ours.iter().filter(|source| route.source.includes(source)) {
            imported.routes.extend(narrowed(RouteSource::Named(source.clone()), &shared));
        }
    }
    for (name, secret) in &ours.secrets {
        let differs = imported.secrets.entry(name.clone()).or_insert_with(|| secret.clone()) != secret;
        let mut our_templates = imported
            .routes
            .iter()
            .skip(their_routes)
            .flat_map(|route| route.template.iter().chain(&route.when));
        let written = name.variable().map_or_else(|| format!("secrets.{name}"), |it| format!("${{{it}}}"));
        if differs && our_templates.any(|template| template.contains(&written)) {
            let message = format!(
                "The export has another value for the secret {name}, which a route here would then send. \
                 Nothing was imported. Rename it in this server's [secrets] first."
            );
            return refuse(ErrorCode::Conflict, message);
        }
    }
    for (name, source) in &ours.sources {
        imported.sources.entry(name.clone()).or_insert_with(|| source.clone());
    }
    for (name, destination) in &ours.destinations {
        imported.destinations.entry(name.clone()).or_insert_with(|| destination.clone());
    }
    Ok(imported)
}
