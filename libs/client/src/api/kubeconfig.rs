//! Finding and reading a kubeconfig as kubectl does, for the daemons and the kubectl plugin alike.
//!
//! kube's loader refuses files that kubectl takes, and quotes them in its errors. No error here holds a value from one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use http::Uri;
use kube::Config;
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use podpath_objects::json::{drop_nulls, items_mut};
use serde_json::Value;

use super::{proxy, tls};

/// The keys whose values are paths from the kubeconfig's own folder.
const PATHS: [&str; 4] = ["/certificate-authority", "/client-certificate", "/client-key", "/tokenFile"];
const COMMAND: &str = "/exec/command";

/// Loads `context`, or the current one, from `file`.
///
/// Without a file it looks at `$KUBECONFIG`, then `~/.kube/config`, then the pod's service account.
pub async fn load_kubeconfig(file: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let context = context.filter(|name| !name.is_empty());
    if let Some(file) = file {
        let config = read(file).and_then(|kubeconfig| choose(&kubeconfig, context));
        return config.with_context(|| format!("--kubeconfig {}", file.display()));
    }
    let files = usual_files();
    let mut merged = Kubeconfig::default();
    for file in files.iter().filter(|file| !matches!(file.try_exists(), Ok(false))) {
        merged = merged.merge(read(file).with_context(|| file.display().to_string())?)?;
    }
    if context.is_none() && merged.current_context.is_none() {
        return Config::incluster().with_context(|| {
            format!("no --kubeconfig was given, {files:?} give no current-context, and this is not a pod")
        });
    }
    choose(&merged, context)
}

fn usual_files() -> Vec<PathBuf> {
    match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube").join("config")).into_iter().collect(),
    }
}

fn read(file: &Path) -> Result<Kubeconfig> {
    let content = podpath_manifests::read(file, podpath_manifests::MANIFESTS_MIB)?;
    let documents = podpath_manifests::documents(&content).map_err(|error| match error.line {
        Some(line) => anyhow!("not valid YAML or JSON at line {line}"),
        None => anyhow!("not valid YAML or JSON"),
    })?;
    let absolute = std::path::absolute(file)?;
    let folder = absolute.parent().unwrap_or(&absolute);
    let mut merged = Kubeconfig::default();
    for mut document in documents.into_iter().filter(|document| !document.is_null()) {
        tidy(&mut document, folder);
        let kubeconfig = serde_path_to_error::deserialize(document).map_err(|error| {
            anyhow!("not a kubeconfig: {} has the wrong type, or lacks a field", error.path())
        })?;
        merged = merged.merge(kubeconfig)?;
    }
    Ok(merged)
}

/// To kubectl a null or an empty text is no value, and no field is required.
fn tidy(document: &mut Value, folder: &Path) {
    drop_nulls(document);
    drop_blanks(document);
    for (list, key) in [("clusters", "cluster"), ("users", "user"), ("contexts", "context")] {
        for entry in items_mut(document.get_mut(list)).filter_map(Value::as_object_mut) {
            entry.entry("name").or_insert("".into());
            let Some(settings) = entry.get_mut(key) else { continue };
            drop_blanks(settings);
            resolve_paths(settings, folder);
            if let Some(settings) = settings.as_object_mut() {
                if key == "context" {
                    settings.entry("cluster").or_insert("".into());
                }
                if key != "cluster" {
                    // Other tools' notes, in any shape. A cluster's go to the exec plugin.
                    settings.remove("extensions");
                }
            }
        }
    }
}

fn drop_blanks(object: &mut Value) {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| *value != "");
    }
}

fn resolve_paths(settings: &mut Value, folder: &Path) {
    for pointer in PATHS.into_iter().chain([COMMAND]) {
        // A bare command is looked for in PATH.
        if let Some(Value::String(path)) = settings.pointer_mut(pointer)
            && (pointer != COMMAND || path.contains(std::path::is_separator))
        {
            *path = folder.join(&path).display().to_string();
        }
    }
}

fn choose(kubeconfig: &Kubeconfig, context: Option<&str>) -> Result<Config> {
    let name = context.or(kubeconfig.current_context.as_deref()).context("no current-context is set")?;
    // A line that is indented too far joins the value above it.
    let shown = name.split_whitespace().next().unwrap_or_default();
    let context = kubeconfig.contexts.iter().find(|it| it.name == name).and_then(|it| it.context.as_ref());
    let context = context.with_context(|| format!("there is no context {shown:?}"))?;
    let cluster = kubeconfig.clusters.iter().find(|it| it.name == context.cluster);
    let cluster = cluster.and_then(|it| it.cluster.as_ref());
    let cluster = cluster.with_context(|| format!("the cluster of the context {shown:?} is not defined"))?;
    let user = kubeconfig.auth_infos.iter().find(|it| it.name == context.user.as_deref().unwrap_or_default());
    let mut user = user.and_then(|it| it.auth_info.clone()).unwrap_or_default();

    let mut config = Config::new(server_url(cluster, &user)?);
    config.root_cert = tls::authorities(cluster)?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.disable_compression = cluster.disable_compression.unwrap_or(false);
    config.tls_server_name = cluster.tls_server_name.clone();
    config.proxy_url = match &cluster.proxy_url {
        Some(url) => Some(url.parse().context("proxy-url is not a URL")?),
        None => proxy::from_environment(&config.cluster_url, |name| std::env::var(name).ok()),
    };
    if let Some(namespace) = &context.namespace {
        config.default_namespace = namespace.clone();
    }
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(cluster.try_into()?);
    }
    trim_token_file(&mut user)?;
    config.auth_info = user;
    Ok(config)
}

/// A bare `host:port` means TLS if anything else speaks of it.
fn server_url(cluster: &Cluster, user: &AuthInfo) -> Result<Uri> {
    let Some(server) = &cluster.server else { bail!("the cluster has no server") };
    let of_tls = [
        &cluster.certificate_authority,
        &cluster.certificate_authority_data,
        &user.client_certificate,
        &user.client_certificate_data,
    ];
    let has_tls = cluster.insecure_skip_tls_verify == Some(true) || of_tls.iter().any(|key| key.is_some());
    let scheme = match (server.contains("://"), has_tls) {
        (true, _) => "",
        (false, true) => "https://",
        (false, false) => "http://",
    };
    format!("{scheme}{server}").parse().context("the cluster's server is not a URL")
}

/// kube reads a token file again as it changes, but would send the line break that an editor leaves in it.
fn trim_token_file(user: &mut AuthInfo) -> Result<()> {
    let Some(file) = &user.token_file else { return Ok(()) };
    match std::fs::read_to_string(file) {
        Ok(token) if token.trim() == token => user.token = None,
        Ok(token) => user.token = Some(token.trim().into()),
        Err(_) if user.token.is_some() => {}
        Err(error) => bail!("cannot read the user's tokenFile: {error}"),
    }
    Ok(())
}
