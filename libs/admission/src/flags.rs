//! The flags for certificates and registration.

use std::path::PathBuf;
use std::time::Duration;

use podpath_objects::duration::parse_duration;
use podpath_objects::object::is_name;

use crate::registration::Address;

#[derive(Clone, Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("address").requires("register"))]
pub struct ServingArgs {
    /// The serving certificate and its chain, in PEM; read again when it changes [default: a self-signed one]
    #[arg(long, value_name = "FILE", requires = "tls_private_key_file")]
    pub(crate) tls_cert_file: Option<PathBuf>,

    /// The certificate's key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    pub(crate) tls_private_key_file: Option<PathBuf>,

    /// The CA to register for --tls-cert-file [default: the last certificate of its chain]
    #[arg(long, value_name = "FILE", requires = "tls_cert_file")]
    pub(crate) tls_ca_file: Option<PathBuf>,

    /// A Secret in --namespace. One with a tls.crt is only read; in an empty one, certificates are made and rotated
    #[arg(long, value_name = "NAME", value_parser = parse_name, requires_all = ["namespace", "register"], conflicts_with = "tls_cert_file")]
    pub(crate) tls_secret: Option<String>,

    /// How long a certificate that is made here lasts
    #[arg(long, value_name = "DURATION", default_value = "8760h", value_parser = parse_lifetime)]
    pub(crate) tls_lifetime: Duration,

    /// Keep the validating and the mutating webhook configuration of this name current; they are never created
    #[arg(long, value_name = "NAME", value_parser = parse_name, requires = "address")]
    pub(crate) register: Option<String>,

    /// The Service in --namespace through which the apiserver calls
    #[arg(long, value_name = "NAME", value_parser = parse_name, group = "address", requires = "namespace")]
    service: Option<String>,

    /// The Service's port
    #[arg(long, value_name = "PORT", default_value_t = 443, value_parser = clap::value_parser!(u16).range(1..))]
    service_port: u16,

    /// Where the apiserver calls, in place of --service, such as https://10.0.0.1:8443
    #[arg(long, value_name = "URL", value_parser = parse_url, group = "address")]
    url: Option<http::Uri>,

    /// The webhook's own namespace, for which it is never registered
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    pub(crate) namespace: Option<String>,

    /// Further namespaces for which it is never registered, beside kube-system
    #[arg(long, value_name = "NAME,...", value_parser = parse_name, value_delimiter = ',')]
    exclude_namespaces: Vec<String>,

    /// How often certificates and registration are checked
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = parse_duration)]
    pub(crate) sync_period: Duration,
}

impl ServingArgs {
    /// How the apiserver reaches this program, if it is to be registered.
    pub fn address(&self) -> Option<Address> {
        let service = self.namespace.clone().zip(self.service.clone());
        let service =
            service.map(|(namespace, name)| Address::Service { namespace, name, port: self.service_port });
        service.or(self.url.clone().map(Address::Url))
    }

    /// No webhook may gate these, or a cold cluster could not come up.
    pub fn excluded_namespaces(&self) -> Vec<String> {
        let mut excluded: Vec<_> = self.namespace.iter().chain(&self.exclude_namespaces).cloned().collect();
        excluded.push("kube-system".to_owned());
        excluded.sort();
        excluded.dedup();
        excluded
    }
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    is_name(text).then(|| text.to_owned()).ok_or("expected a name of lower-case letters, digits, - and .")
}

fn parse_url(text: &str) -> Result<http::Uri, &'static str> {
    let url = text
        .parse::<http::Uri>()
        .ok()
        .filter(|url| url.scheme_str() == Some("https") && url.query().is_none());
    url.ok_or("expected https://HOST:PORT")
}

fn parse_lifetime(text: &str) -> Result<Duration, &'static str> {
    let lifetime = text
        .parse::<jiff::SignedDuration>()
        .ok()
        .filter(|lifetime| lifetime.is_positive() && lifetime.as_hours() <= 876_000);
    lifetime
        .map(|lifetime| lifetime.unsigned_abs())
        .ok_or("expected a duration such as 720h, of at most 876000h")
}
