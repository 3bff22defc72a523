//! Which proxy leads to a server. These are Go's rules, and so kubectl's; kube's own differ.

use std::net::IpAddr;

use http::Uri;

use crate::base::{Error, Result};

/// `configured` is the cluster's `proxy-url`, from which nothing is exempt.
pub fn choose(server: &Uri, configured: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Uri>> {
    if !configured.is_empty() {
        return parse(configured, "proxy-url").map(Some);
    }
    let either_case =
        |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|value| !value.is_empty());
    let (name, usual_port) =
        if server.scheme_str() == Some("http") { ("HTTP_PROXY", 80) } else { ("HTTPS_PROXY", 443) };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(usual_port);
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback());
    let exemptions = either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_loopback || exemptions.split(',').any(|entry| exempts(entry.trim(), &host, port)) {
        return Ok(None);
    }
    either_case(name).map(|proxy| parse(&proxy, name)).transpose()
}

/// The error leaves the URL out, since it may hold a password.
fn parse(proxy: &str, source: &str) -> Result<Uri> {
    let url = if proxy.contains("://") { proxy.parse() } else { format!("http://{proxy}").parse::<Uri>() };
    let usable = url.ok().filter(|url| matches!(url.scheme_str(), Some("http" | "https" | "socks5" | "socks5h")));
    usable.ok_or_else(|| Error::usage(format!("{source} is not an http, https or socks5 URL")))
}

fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Some((network, bits)) = entry.split_once('/') {
        return address.is_some_and(|address| network.parse().is_ok_and(|network| within(address, network, bits)));
    }
    let (name, only_port) = match entry.rsplit_once(':') {
        Some((name, port)) if entry.parse::<IpAddr>().is_err() => (name.trim_matches(['[', ']']), Some(port)),
        _ => (entry, None),
    };
    let domain = name.strip_prefix("*.").or_else(|| name.strip_prefix('.'));
    let matches = match address {
        Some(address) => name.parse() == Ok(address),
        None => host == name || host.ends_with(&format!(".{}", domain.unwrap_or(name))),
    };
    entry == "*" || (!name.is_empty() && matches && only_port.is_none_or(|only| only.parse() == Ok(port)))
}

fn within(address: IpAddr, network: IpAddr, bits: &str) -> bool {
    let shared = match (address, network) {
        (IpAddr::V4(address), IpAddr::V4(network)) => (address.to_bits() ^ network.to_bits()).leading_zeros(),
        (IpAddr::V6(address), IpAddr::V6(network)) => (address.to_bits() ^ network.to_bits()).leading_zeros(),
        _ => return false,
    };
    bits.parse().is_ok_and(|bits: u32| shared >= bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route(server: &str, configured: &str, no_proxy: &str) -> Option<String> {
        let variable = |name: &str| match name {
            "https_proxy" => Some("secure.test:3128".into()),
            "HTTP_PROXY" => Some("http://plain.test".into()),
            "NO_PROXY" => Some(no_proxy.into()),
            _ => None,
        };
        choose(&server.parse().unwrap(), configured, variable).unwrap().map(|url| url.host().unwrap().into())
    }

    #[test]
    fn the_environment_exempts_what_go_exempts() {
        for (server, no_proxy, direct) in [
            ("https://127.0.0.2:6443", "", true),
            ("https://localhost", "", true),
            ("https://[::1]:6443", "", true),
            ("https://api.corp.test", "", false),
            ("https://api.corp.test", "*", true),
            ("https://api.corp.test", "<local>, ,CORP.test", true),
            ("https://api.corp.test", "orp.test", false),
            ("https://api.corp.test", "*.corp.test", true),
            ("https://corp.test", ".corp.test", false),
            ("https://corp.test", "corp.test:443", true),
            ("https://corp.test:6443", "corp.test:443", false),
            ("https://192.0.2.9", "192.0.2.0/28", true),
            ("https://192.0.2.17", "192.0.2.0/28,2.17", false),
            ("https://[2001:db8::1]", "2001:db8::1", true),
            ("https://[2001:db8::1]", "[2001:db8::1]:443", true),
            ("https://[2001:db8::1]", "2001:db8::/32", true),
        ] {
            assert_eq!(route(server, "", no_proxy).is_none(), direct, "{server} with {no_proxy}");
        }
    }

    #[test]
    fn the_scheme_picks_the_variable_and_the_kubeconfig_outranks_both() {
        assert_eq!(route("https://corp.test", "", "").unwrap(), "secure.test");
        assert_eq!(route("http://corp.test", "", "").unwrap(), "plain.test");
        assert_eq!(route("https://127.0.0.1", "socks5://own.test:1080", "*").unwrap(), "own.test");
    }
}
