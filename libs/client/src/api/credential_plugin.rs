//! A kubeconfig's `exec` plugin, which runs again when its credential expires or is rejected.
//!
//! kube never renews a certificate, or a token that has no expiry. No error here quotes what the plugin printed.

use std::io::{ErrorKind, IsTerminal};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::*;
use http::StatusCode;
use jiff::Timestamp;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use podpath_objects::text::printable;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;
use tower::BoxError;

use super::connect::with_fixed_credentials;
use super::{Error, kuberc};

#[derive(Deserialize)]
struct ExecCredential {
    status: Credential,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credential {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// The connections of one credential. Those that were opened with a certificate cannot serve its successor.
struct Session {
    client: kube::Client,
    expiry: Option<Timestamp>,
    was_rejected: AtomicBool,
}

impl Session {
    fn start(config: &kube::Config, plugin: &ExecConfig) -> Result<Arc<Self>> {
        let credential = run(plugin)?;
        let mut config = config.clone();
        let user = &mut config.auth_info;
        let encoded =
            |pem: Option<String>| pem.filter(|pem| !pem.is_empty()).map(|pem| BASE64_STANDARD.encode(pem));
        user.token = credential.token.filter(|token| !token.is_empty()).map(Into::into);
        user.client_certificate_data = encoded(credential.client_certificate_data);
        user.client_key_data = encoded(credential.client_key_data).map(Into::into);
        ensure!(has_credentials(user), "the credential plugin gave no token and no certificate");
        let client = with_fixed_credentials(config)?;
        Ok(Arc::new(Self { client, expiry: credential.expiration_timestamp, was_rejected: false.into() }))
    }

    fn is_over(&self) -> bool {
        self.was_rejected.load(Ordering::Relaxed)
            || self.expiry.is_some_and(|expiry| expiry <= Timestamp::now())
    }
}

/// As in kubectl, such a user's plugin is not run.
pub(super) fn has_credentials(user: &AuthInfo) -> bool {
    let texts = [&user.token_file, &user.username, &user.client_certificate, &user.client_certificate_data];
    user.token.is_some() || texts.iter().any(|text| text.is_some())
}

/// Runs the plugin at once, so that a login does not count against a request's deadline.
pub(super) fn client(config: kube::Config, plugin: ExecConfig) -> Result<kube::Client> {
    kuberc::ensure_allowed(plugin.command.as_deref().unwrap_or_default())?;
    let current = Arc::new(Mutex::new(Session::start(&config, &plugin)?));
    let namespace = config.default_namespace.clone();
    let settings = Arc::new((config, plugin));
    let service = tower::service_fn(move |request| {
        let (current, settings) = (current.clone(), settings.clone());
        async move {
            let session =
                session(current, settings).await.map_err(|error| Error::Transport(format!("{error:#}")))?;
            let reply = session.client.send(request).await?;
            if reply.status() == StatusCode::UNAUTHORIZED {
                session.was_rejected.store(true, Ordering::Relaxed);
            }
            Ok::<_, BoxError>(reply)
        }
    });
    Ok(kube::Client::new(service, namespace))
}

async fn session(
    current: Arc<Mutex<Arc<Session>>>,
    settings: Arc<(kube::Config, ExecConfig)>,
) -> Result<Arc<Session>> {
    let mut current = current.lock_owned().await;
    if !current.is_over() {
        return Ok(current.clone());
    }
    // The lock goes along, so the plugin runs once even if this request gives up.
    let renewal = tokio::task::spawn_blocking(move || {
        *current = Session::start(&settings.0, &settings.1)?;
        Ok(current.clone())
    });
    renewal.await?
}

fn run(plugin: &ExecConfig) -> Result<Credential> {
    let program = plugin.command.as_deref().context("the credential plugin has no command")?;
    let has_terminal = std::io::stdin().is_terminal();
    ensure!(
        has_terminal || plugin.interactive_mode != Some(ExecInteractiveMode::Always),
        "the credential plugin {program} needs a terminal as standard input"
    );
    let is_interactive = has_terminal && plugin.interactive_mode != Some(ExecInteractiveMode::Never);
    let mut spec = json!({"interactive": is_interactive});
    if let Some(cluster) = &plugin.cluster {
        spec["cluster"] = json!(cluster);
    }
    let info = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});
    let variables = plugin.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value")));

    let mut command = Command::new(program);
    command.args(plugin.args.iter().flatten()).envs(variables).env("KUBERNETES_EXEC_INFO", info.to_string());
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() }).stderr(Stdio::inherit());
    let output = command.output().map_err(|error| {
        let hint = plugin.install_hint.as_deref().map(|hint| format!(". {}", printable(hint.trim())));
        match error.kind() {
            ErrorKind::NotFound => {
                anyhow!("the credential plugin {program} is not installed{}", hint.unwrap_or_default())
            }
            _ => anyhow!("cannot run the credential plugin {program}: {error}"),
        }
    })?;
    ensure!(output.status.success(), "the credential plugin {program} ended with {}", output.status);
    let answer = serde_json::from_slice::<ExecCredential>(&output.stdout).ok();
    Ok(answer.context("the credential plugin printed no ExecCredential")?.status)
}
