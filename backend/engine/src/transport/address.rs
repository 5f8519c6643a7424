//! Which addresses deliveries may go to. It keeps them out of the network that the server sits in.

use std::{net::IpAddr, sync::LazyLock};

use ipnet::IpNet;
use switchboard_shared::{Secret, config::DestinationConfig};
use url::{Host, Url};

fn networks(list: &str) -> Vec<IpNet> {
    list.split_whitespace().filter_map(|network| network.parse().ok()).collect()
}

/// Loopback, private, link-local, shared, multicast and reserved ranges, and IPv6 tunnels into IPv4.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    networks(
        "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
         192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3
         ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20",
    )
});

/// Whether an address is reachable from the internet. A host checks this after it has resolved a name.
pub fn is_public(address: IpAddr) -> bool {
    let address = match address.to_canonical() {
        // NAT64 carries an IPv4 address in its last four bytes.
        IpAddr::V6(v6) if matches!(v6.segments(), [0x64, 0xff9b, 0, 0, 0, 0, ..]) => {
            IpAddr::from((v6.to_bits() as u32).to_be_bytes())
        }
        other => other,
    };
    !NOT_PUBLIC.iter().any(|network| network.contains(&address))
}

/// Why a try to an address that is not public is blocked, with the fix.
pub const PRIVATE_ADDRESS: &str = "the address is loopback, private or link-local; use a public one, or start the server with --allow-private (for wrangler: ALLOW_PRIVATE=true)";

/// The checks that need no name resolution. No message repeats the URL, whose path is a secret.
pub(crate) fn check(url: &Secret, allow_private: bool) -> Result<Url, String> {
    let url = Url::parse(url.expose())
        .map_err(|error| format!("the address cannot be read ({error}); write it as https://host/path"))?;
    match url.scheme() {
        "https" => {}
        "http" if allow_private => {}
        "http" => {
            return Err("plain http is refused; use https, or start the server with --allow-private".into());
        }
        _ => return Err("the address must start with https://".into()),
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("the address holds a user name or password; put that in an Authorization header".into());
    }
    let public = match url.host() {
        Some(Host::Ipv4(address)) => is_public(address.into()),
        Some(Host::Ipv6(address)) => is_public(address.into()),
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() != Some("localhost"),
        None => false,
    };
    if public || allow_private { Ok(url) } else { Err(PRIVATE_ADDRESS.into()) }
}

/// A destination's address without its path, which often is the only credential that a chat tool asks for.
pub(crate) fn masked(destination: &DestinationConfig) -> Option<String> {
    let url = Url::parse(destination.url.as_ref()?.expose()).ok().filter(|_| !destination.secret_host);
    let origin = url.map(|url| url.origin().ascii_serialization() + "/");
    Some(origin.unwrap_or_default() + Secret::PLACEHOLDER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_public_addresses_are_public() {
        let private = "127.0.0.1 0.0.0.0 10.1.2.3 172.31.255.255 192.168.0.1 169.254.169.254 100.64.0.1 224.0.0.1
            255.255.255.255 :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:10.0.0.1 ::127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::";
        for address in private.split_whitespace() {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in
            "8.8.8.8 172.32.0.1 100.128.0.1 2606:4700::1 ::ffff:8.8.8.8 64:ff9b::808:808".split(' ')
        {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn disguised_private_addresses_are_refused_when_saved() {
        for host in ["2130706433", "0x7f.1", "127.1", "[::ffff:7f00:1]", "LOCALHOST.", "app.localhost"] {
            let url = Secret::from(format!("https://{host}/hook"));
            assert_eq!(check(&url, false).unwrap_err(), PRIVATE_ADDRESS, "{host}");
            assert!(check(&url, true).is_ok(), "{host}");
        }
    }

    #[test]
    fn no_refusal_repeats_the_path() {
        for url in [
            "http://a.example/s3cret",
            "ftp://a.example/s3cret",
            "a.example/s3cret",
            "https://u:s3cret@a.example",
        ] {
            assert!(!check(&url.into(), false).unwrap_err().contains("s3cret"));
        }
    }
}
