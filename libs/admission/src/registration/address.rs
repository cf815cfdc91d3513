//! Where the apiserver sends its reviews.

use k8s_openapi::api::admissionregistration::v1::{ServiceReference, WebhookClientConfig};

/// How the apiserver reaches us.
pub enum Address {
    Service { namespace: String, name: String, port: u16 },
    Url(http::Uri),
}

impl Address {
    /// The name that our certificate must have.
    pub fn host(&self) -> String {
        match self {
            Self::Service { namespace, name, .. } => format!("{name}.{namespace}.svc"),
            Self::Url(url) => url.host().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
        }
    }

    pub fn client_config(&self, path: &str) -> WebhookClientConfig {
        let mut config = WebhookClientConfig::default();
        match self {
            Self::Service { namespace, name, port } => {
                config.service = Some(ServiceReference {
                    namespace: namespace.clone(),
                    name: name.clone(),
                    port: Some((*port).into()),
                    path: Some(path.to_owned()),
                });
            }
            Self::Url(url) => config.url = Some(format!("{}{path}", url.to_string().trim_end_matches('/'))),
        }
        config
    }
}
