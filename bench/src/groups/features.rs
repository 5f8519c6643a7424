//! What each feature costs, beside GitHub's scheme with one plain route.

use anyhow::{Result, ensure};
use switchboard::number;
use switchboard_shared::{
    config::{Config, RouteConfig},
    signature::Scheme,
};

use crate::{
    bench::{Bench, Host},
    bodies::{EVENT_TYPE, KEYS, OPENING},
    load::Load,
    report::{Figure::PerSecond, Row},
    rig::Rig,
    server::Server,
    stats,
};

const ROUTES: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum Feature {
    Scheme(Scheme),
    Filter,
    Template,
    RoutesByType,
    RoutesByFilter,
    Ordering,
    Hubs(u8),
}

const PLAIN: Feature = Feature::Scheme(Scheme::Github);

pub async fn run(bench: &Bench, host: Host) -> Result<Vec<Row>> {
    let mut features = Vec::from([Scheme::Shopify, Scheme::Stripe, Scheme::Standard].map(Feature::Scheme));
    features.extend([Feature::Filter, Feature::Template, Feature::RoutesByType, Feature::RoutesByFilter]);
    features.push(Feature::Ordering);
    features.extend(host.pick(None, Some(Feature::Hubs(4))));
    let (mut plain, mut rates) = (Vec::new(), Vec::new());
    for some in features.chunks(3) {
        plain.push(PLAIN.rate(bench, host).await?);
        for feature in some {
            rates.push((feature.name(), feature.rate(bench, host).await?));
        }
    }
    let plain = PerSecond(stats::percentile(plain, 50));
    let row = |(name, rate)| {
        Row::new(format!("Deliveries with {name}"), PerSecond(rate)).beside("`github` and one route", plain)
    };
    Ok(rates.into_iter().map(row).collect())
}

impl Feature {
    fn name(self) -> String {
        match self {
            Self::Scheme(scheme) => format!("the `{scheme}` scheme"),
            Self::Filter => "a filter".into(),
            Self::Template => "a template".into(),
            Self::RoutesByType => format!("{ROUTES} routes by type"),
            Self::RoutesByFilter => format!("{ROUTES} routes by filter"),
            Self::Ordering => format!("ordering over {} keys", number(KEYS as u64)),
            Self::Hubs(hubs) => format!("{hubs} hubs in one process"),
        }
    }

    /// Every event still gets exactly one delivery.
    fn adjust(self, config: &mut Config) {
        let plain = config.routes[0].clone();
        let filtered = |when: String| RouteConfig { when: Some(when), ..plain.clone() };
        match self {
            Self::Scheme(_) | Self::Hubs(_) => {}
            Self::Filter => config.routes = vec![filtered("body.total | float > 1".into())],
            Self::Template => {
                let fields = r#"{{ body.number }}, "text": {{ "Order " ~ body.id ~ ": " ~ body.total }} }"#;
                config.routes[0].template = Some(format!("{OPENING}{fields}"));
            }
            Self::RoutesByType => {
                let patterns = (1..ROUTES).map(|other| format!("topic-{other}.*")).chain([EVENT_TYPE.into()]);
                let typed = |pattern| RouteConfig { types: Some(vec![pattern]), ..plain.clone() };
                config.routes = patterns.map(typed).collect();
            }
            Self::RoutesByFilter => {
                let filters = (0..ROUTES).map(|route| format!("body.key % {ROUTES} == {route}"));
                config.routes = filters.map(filtered).collect();
            }
            Self::Ordering => {
                config.sources.values_mut().for_each(|source| source.key = Some("body.key".into()));
                config.destinations.values_mut().for_each(|destination| destination.ordered = true);
            }
        }
    }

    async fn rate(self, bench: &Bench, host: Host) -> Result<f64> {
        let hubs = if let Self::Hubs(hubs) = self { hubs } else { 1 };
        let server = Server::owning(bench, host, bench.new_folder()?, hubs).await?;
        let rig = Rig::around(server, 1, |config| {
            self.adjust(config);
            Ok(())
        })
        .await?;
        let mut load = Load::flat_out(bench.scaled(host.pick(8000, 1500)));
        if let Self::Scheme(scheme) = self {
            load.scheme = scheme;
        }
        rig.carry(&load.warm_up()).await?;
        let carried = rig.carry(&load).await?;
        if self == Self::Ordering {
            // The senders divide the keys evenly, so one of them sent all of a key's events, in turn.
            let arrivals = &carried.arrivals[0];
            let is_in_order =
                arrivals.iter().zip(arrivals.iter().skip(KEYS)).all(|(first, next)| first <= next);
            ensure!(is_in_order, "Events with one key arrived out of order");
        }
        Ok(carried.rate())
    }
}
