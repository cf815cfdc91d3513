//! Whether a proxy is on the way to the apiserver, and connecting through it.

use std::net::IpAddr;

use anyhow::{Context, Result};
use http::Uri;
use hyper_rustls::{HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::{SocksV5, Tunnel};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use ipnet::IpNet;
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceExt};

/// One type for every way, so that the HTTP client above it is compiled once.
type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// Opens a stream to the apiserver. An `https` proxy must be trusted by `tls`, as for kubectl.
pub(super) fn connector(config: &kube::Config, tcp: HttpConnector, tls: &ClientConfig) -> Result<Connector> {
    let Some(url) = &config.proxy_url else {
        return Ok(Connector::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)));
    };
    // The matcher takes the URL apart, and decodes its login.
    let proxy = Matcher::builder().all(url.to_string()).build().intercept(&config.cluster_url);
    let proxy = proxy.context("the proxy's scheme must be http, https or socks5")?;
    if matches!(proxy.uri().scheme_str(), Some("http" | "https")) {
        let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http();
        let mut tunnel = Tunnel::new(proxy.uri().clone(), to_proxy.enable_http1().wrap_connector(tcp));
        if let Some(login) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(login.clone());
        }
        return Ok(Connector::new(tunnel.map_err(blame_proxy)));
    }
    let mut socks = SocksV5::new(proxy.uri().clone(), tcp);
    if let Some((user, password)) = proxy.raw_auth() {
        socks = socks.with_auth(user.to_owned(), password.to_owned());
    }
    Ok(Connector::new(socks.map_response(MaybeHttpsStream::Http).map_err(blame_proxy)))
}

/// Only the innermost cause is shown, and "connection refused" alone would point at the apiserver.
fn blame_proxy(error: impl Into<BoxError>) -> BoxError {
    format!("through the proxy: {}", anyhow::Error::from_boxed(error.into()).root_cause()).into()
}

/// The proxy that kubectl would take from the environment. kube's and hyper's rules both differ from its.
pub(super) fn from_environment(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<Uri> {
    let either_case = |name: &str| {
        [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|value| !value.is_empty())
    };
    let is_tls = server.scheme_str() == Some("https");
    let proxy = either_case(if is_tls { "HTTPS_PROXY" } else { "HTTP_PROXY" })?;
    let host = server.host()?.trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(if is_tls { 443 } else { 80 });
    let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let exempt = either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_local || exempt.split(',').any(|entry| covers(entry.trim(), &host, port)) {
        return None;
    }
    let url = if proxy.contains("://") { proxy } else { format!("http://{proxy}") };
    url.parse()
        .inspect_err(|_| tracing::warn!("the proxy in the environment is not a URL; going direct"))
        .ok()
}

/// Whether an entry of `NO_PROXY` names the server.
fn covers(entry: &str, host: &str, port: u16) -> bool {
    let name = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry).trim_matches(['[', ']']);
    if entry == "*" {
        return true;
    }
    if let Ok(address) = host.parse::<IpAddr>() {
        return name.parse() == Ok(address)
            || entry.parse().is_ok_and(|range: IpNet| range.contains(&address));
    }
    match name.strip_prefix("*.").or(name.strip_prefix('.')) {
        Some(parent) => host.ends_with(&format!(".{parent}")),
        None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_exempts_what_kubectl_exempts() {
        for (server, exempt, is_proxied) in [
            ("https://api.example.com", "", true),
            ("https://api.example.com", "other,, ", true),
            ("https://api.example.com", "other, EXAMPLE.com,", false),
            ("https://api.example.com", "ample.com", true),
            ("https://api.example.com", "*.example.com", false),
            ("https://example.com", ".example.com", true),
            ("https://api.example.com", "example.com:443", false),
            ("https://api.example.com:6443", "example.com:443", true),
            ("https://10.0.0.1:6443", "*", false),
            ("https://10.0.0.1:6443", "10.0.0.0/8", false),
            ("https://10.0.0.1:6443", "10.0.0.1:6443", false),
            ("https://10.0.0.1:6443", "0.0.1", true),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", false),
            ("https://[::1]:6443", "", false),
            ("https://localhost", "", false),
            ("http://api.example.com", "", false),
        ] {
            let variable = |name: &str| match name {
                "HTTPS_PROXY" => Some(String::new()),
                "https_proxy" => Some("proxy:3128".to_owned()),
                "no_proxy" => Some(exempt.to_owned()),
                _ => None,
            };
            let proxy = from_environment(&server.parse().unwrap(), variable);
            assert_eq!(proxy, is_proxied.then(|| Uri::from_static("http://proxy:3128")), "{server} {exempt}");
        }
    }
}
