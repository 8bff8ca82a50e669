//! Whether the environment sends requests for a server through a proxy, by kubectl's rules.

use std::net::IpAddr;

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

pub fn from_environment(server: &Uri) -> Option<String> {
    let proxy = variable("HTTPS_PROXY")?;
    is_proxied(server, &variable("NO_PROXY").unwrap_or_default()).then_some(proxy)
}

fn variable(name: &str) -> Option<String> {
    let mut values = [name.to_owned(), name.to_lowercase()].into_iter().filter_map(|name| std::env::var(name).ok());
    values.find(|value| !value.is_empty())
}

fn is_proxied(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_loopback = host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let entries: Vec<_> = no_proxy.split(',').map(str::trim).collect();
    if is_loopback || server.scheme_str() != Some("https") || entries.contains(&"*") {
        return false;
    }
    // The matcher knows neither ports nor the form `*.example.com`.
    let port = format!(":{}", server.port_u16().unwrap_or(443));
    let hosts = entries.iter().map(|entry| entry.strip_suffix(&port).unwrap_or(entry).trim_matches(['*', '[', ']']));
    let exceptions = hosts.collect::<Vec<_>>().join(",");
    Matcher::builder().https("http://any").no(exceptions).build().intercept(server).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_what_no_proxy_lists_are_reached_directly() {
        for (server, no_proxy, expected) in [
            ("https://api.example.com", "", true),
            ("https://10.0.0.1:6443", ",", true),
            ("https://10.0.0.1:6443", "10.0.0.1:443", true),
            ("https://api.notexample.com", "example.com", true),
            ("https://127.0.0.2:6443", "", false),
            ("https://[::1]:6443", "", false),
            ("https://localhost:6443", "", false),
            ("http://api.example.com", "", false),
            ("https://10.0.0.1:6443", "*", false),
            ("https://10.0.0.1:6443", "a, 10.0.0.0/8,", false),
            ("https://10.0.0.1:6443", "10.0.0.1:6443", false),
            ("https://api.example.com", "example.com", false),
            ("https://api.example.com", "*.example.com", false),
        ] {
            assert_eq!(is_proxied(&server.parse().unwrap(), no_proxy), expected, "{server} with {no_proxy}");
        }
    }
}
