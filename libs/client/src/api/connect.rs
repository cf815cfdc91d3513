//! From flags to a connected client.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use http::{HeaderValue, header};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::client::middleware::AuthLayer;
use podpath_daemon::Metrics;
use podpath_objects::duration::parse_duration;
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder};

use super::error::describe;
use super::{Client, Limits, credential_plugin, load_kubeconfig, proxy, tls};

/// The flags of a daemon's client.
#[derive(Clone, Debug, clap::Args)]
pub struct ClientArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// How many requests may be in flight to the apiserver at once
    #[arg(long, value_name = "COUNT", default_value_t = 32, value_parser = clap::value_parser!(u16).range(1..))]
    pub kube_api_concurrency: u16,

    /// The deadline of each request to the apiserver
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = parse_duration)]
    pub kube_api_timeout: Duration,
}

impl ClientArgs {
    /// `program` becomes the user agent, and so the field manager of what the client writes.
    pub async fn connect(&self, program: &str, metrics: &Metrics) -> anyhow::Result<Client> {
        let config = load_kubeconfig(self.kubeconfig.as_deref(), None).await?;
        let limits = Limits { concurrency: self.kube_api_concurrency, deadline: self.kube_api_timeout };
        Ok(Client::new(kube_client(config, program)?, limits, metrics))
    }
}

/// kube's client for a loaded kubeconfig.
pub fn kube_client(mut config: kube::Config, program: &str) -> anyhow::Result<kube::Client> {
    let agent = HeaderValue::try_from(format!("{program}/{}", env!("CARGO_PKG_VERSION")))?;
    config.headers.push((header::USER_AGENT, agent));
    match config.auth_info.exec.take().filter(|_| !credential_plugin::has_credentials(&config.auth_info)) {
        Some(plugin) => credential_plugin::client(config, plugin),
        None => with_fixed_credentials(config),
    }
}

/// kube's own stack lacks TCP_NODELAY and refuses old certificates, so this one is put together from its parts.
pub(super) fn with_fixed_credentials(config: kube::Config) -> anyhow::Result<kube::Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    // Finds a watch whose peer vanished without a word.
    tcp.set_keepalive(Some(Duration::from_secs(15)));
    tcp.set_keepalive_interval(Some(Duration::from_secs(5)));
    tcp.set_keepalive_retries(Some(3));
    let credentials = auth_layer(&config)?;
    let tls = tls::client_config(&config)?;
    let stream = proxy::connector(&config, tcp, &tls)?;
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().context("tls-server-name is not a host's name")?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        // Each of some fifty connections that list at a start would keep a buffer of 400 KB.
        .http1_max_buf_size(64 << 10)
        .pool_timer(TokioTimer::new())
        // Shorter than the apiserver's 90 s, so that no write is sent on a connection that it is closing.
        .pool_idle_timeout(Duration::from_secs(60))
        .build(https.enable_http1().wrap_connector(stream));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(credentials)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(kube::Client::new(service, config.default_namespace))
}

fn auth_layer(config: &kube::Config) -> anyhow::Result<Option<AuthLayer>> {
    if let Some(token) = &config.auth_info.token {
        // kube would panic.
        let is_one_line = HeaderValue::from_str(token.expose_secret()).is_ok();
        ensure!(is_one_line, "the user's token has a line break or another control character");
    }
    config.auth_layer().map_err(|error| anyhow!(describe(&error.into())))
}
