//! The flags of `check`.

use std::path::PathBuf;

use crate::decide::DefaultRequests;
use crate::pod_security::Standard;

#[derive(Clone, Debug, clap::Args)]
pub(crate) struct CheckArgs {
    /// The Pod Security level to enforce, such as restricted or baseline:v1.30 [default: as the namespace is
    /// labelled; else baseline, unless there is a cluster]
    #[arg(long, value_name = "LEVEL")]
    pub(super) level: Option<Standard>,

    /// A folder of admission policies, their bindings and params, and exemptions
    #[arg(long, value_name = "DIR")]
    pub(super) policies: Option<PathBuf>,

    /// Take policies, bindings, params and namespaces from a cluster, reading only. With no FILE, judge what
    /// is there
    #[arg(long)]
    pub(super) cluster: bool,

    /// The kubeconfig file [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE", requires = "cluster")]
    pub(super) kubeconfig: Option<PathBuf>,

    /// The kubeconfig context [default: the current one]
    #[arg(long, value_name = "NAME", requires = "cluster")]
    pub(super) context: Option<String>,

    /// The namespace of objects that name none [default: default]. With no FILE, the only one that is judged
    #[arg(long, short, value_name = "NAME")]
    pub(super) namespace: Option<String>,

    /// A label that every namespace has, such as podpath.dev/fill=restricted; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_label)]
    pub(super) namespace_label: Vec<(String, String)>,

    /// As the webhook's flag
    #[arg(long, value_name = "AMOUNTS", default_value = DefaultRequests::USUAL)]
    pub(super) default_requests: DefaultRequests,

    /// Show what the mutations change
    #[arg(long)]
    pub(super) diff: bool,

    /// How the results are written
    #[arg(long, short, value_enum, default_value_t)]
    pub(super) output: Format,

    /// YAML or JSON: files, folders, or - for standard input
    #[arg(value_name = "FILE", required_unless_present = "cluster")]
    pub(super) files: Vec<PathBuf>,
}

impl CheckArgs {
    pub(super) fn usual_namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or("default")
    }
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}
