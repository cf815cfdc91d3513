//! Reading from the apiserver, with the caller's own rights.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::TryStreamExt;
use podpath_kit::api::{Client, Error, Limits, Request, kube_client, load_kubeconfig};
use podpath_kit::daemon::{Metrics, parse_duration};
use podpath_kit::object::{Kind, is_name};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

const PAGE_SIZE: &str = "5000";
/// Where the chart's instructions put podpath.
const USUAL_NAMESPACE: &str = "podpath-system";

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterArgs {
    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,

    /// The kubeconfig context [default: the current one]
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,

    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME", value_parser = object_name)]
    namespace: Option<String>,

    /// The user to act as
    #[arg(long = "as", global = true, value_name = "USER")]
    user: Option<String>,

    /// The deadline of each request
    #[arg(long, global = true, value_name = "DURATION", default_value = "60s", value_parser = parse_duration)]
    request_timeout: Duration,

    /// The namespace that podpath is installed in
    #[arg(long, global = true, value_name = "NAME", value_parser = object_name)]
    #[arg(env = "PODPATH_NAMESPACE", default_value = USUAL_NAMESPACE)]
    podpath_namespace: String,
}

pub(crate) struct Cluster {
    pub client: Client,
    pub namespace: String,
    pub podpath_namespace: String,
    /// What kubectl needs to reach this cluster, which need not be the current context's.
    pub kubectl_flags: Vec<String>,
}

impl ClusterArgs {
    fn kubectl_flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        if let Some(path) = &self.kubeconfig {
            flags.extend(["--kubeconfig".to_owned(), path.display().to_string()]);
        }
        if let Some(context) = &self.context {
            flags.extend(["--context".to_owned(), context.clone()]);
        }
        flags
    }
}

#[derive(Deserialize)]
struct ListPage<'a> {
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Cluster {
    pub(crate) async fn connect(args: &ClusterArgs) -> Result<Self> {
        let loaded = load_kubeconfig(args.kubeconfig.as_deref(), args.context.as_deref()).await;
        let mut config = loaded.context("cannot load the kubeconfig")?;
        config.auth_info.impersonate = args.user.clone().or(config.auth_info.impersonate);
        let namespace = args.namespace.clone().unwrap_or_else(|| config.default_namespace.clone());
        let limits = Limits { concurrency: 16, deadline: args.request_timeout };
        let kube = kube_client(config, "kubectl-podpath").context("cannot use the kubeconfig")?;
        let client = Client::new(kube, limits, &Metrics::default()).repeating_reads();
        Ok(Self {
            client,
            namespace,
            podpath_namespace: args.podpath_namespace.clone(),
            kubectl_flags: args.kubectl_flags(),
        })
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, kind: Kind, name: &str) -> Result<T> {
        match self.client.fetch(&Request::get(kind.path(&self.namespace, name))).await {
            Err(error) if error.is_not_found() => bail!("{error} in the namespace {:?}", self.namespace),
            outcome => Ok(outcome?),
        }
    }

    /// Hands each object of `kind` in `namespace`, or in all if that is empty, to `take`.
    pub(crate) async fn each(
        &self,
        kind: Kind,
        namespace: &str,
        query: &[(&str, &str)],
        mut take: impl FnMut(&RawValue) -> serde_json::Result<()>,
    ) -> Result<(), Error> {
        let request = Request::get(kind.collection(namespace)).query("limit", PAGE_SIZE);
        let request = query.iter().fold(request, |request, (key, value)| request.query(key, value));
        let mut pages = self.client.pages(request, String::new());
        while let Some(body) = pages.try_next().await? {
            let page: ListPage = serde_json::from_slice(&body)?;
            page.items.into_iter().flatten().try_for_each(&mut take)?;
        }
        Ok(())
    }

    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        let mut objects = Vec::new();
        self.each(kind, namespace, query, |object| {
            objects.push(serde_json::from_str(object.get())?);
            Ok(())
        })
        .await?;
        Ok(objects)
    }

    /// As [`Cluster::list`], for one of k8s-openapi's types.
    pub(crate) async fn all<K>(&self, namespace: &str, query: &[(&str, &str)]) -> Result<Vec<K>, Error>
    where
        K: k8s_openapi::Resource + DeserializeOwned,
    {
        self.list(Kind::of::<K>(), namespace, query).await
    }
}

/// Names go into request paths.
pub(crate) fn object_name(text: &str) -> Result<String> {
    ensure!(is_name(text), "{text:?} is not an object's name");
    Ok(text.to_owned())
}

/// Reads `NAME`, `KIND/NAME` or `KIND NAME`. A bare name is a pod's.
pub(crate) fn named_object(words: &[String]) -> Result<(Kind, String)> {
    let joined = words.join("/");
    let (kind, name) = joined.split_once('/').unwrap_or(("pod", &joined));
    let kind = match kind.to_lowercase().trim_end_matches(".apps") {
        "po" | "pod" | "pods" => Kind::POD,
        "deploy" | "deployment" | "deployments" => Kind::DEPLOYMENT,
        _ => bail!("{kind:?} is neither a pod nor a Deployment"),
    };
    Ok((kind, object_name(name)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_are_named_as_kubectl_names_them() {
        for (line, expected) in [
            ("web-1", Some((Kind::POD, "web-1"))),
            ("po web-1", Some((Kind::POD, "web-1"))),
            ("deploy/web", Some((Kind::DEPLOYMENT, "web"))),
            ("Deployment.apps/a.b", Some((Kind::DEPLOYMENT, "a.b"))),
            ("svc/web", None),
            ("pod/../secrets", None),
            ("pod/a?watch=1", None),
            ("pod/", None),
        ] {
            let found = named_object(&line.split(' ').map(String::from).collect::<Vec<_>>()).ok();
            assert_eq!(found, expected.map(|(kind, name)| (kind, name.to_owned())), "{line}");
        }
    }
}
