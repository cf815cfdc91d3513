//! The requests that answer a diagnosis' questions.

use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::authorization::v1::{SubjectAccessReviewSpec, SubjectAccessReviewStatus};
use podpath_client::api::{Client, Error, Request};
use podpath_objects::object::Kind;
use serde::Deserialize;
use serde_json::{Value, json};
use x509_parser::extensions::GeneralName;

use crate::diagnosis::{Certificate, Event, Events, LogLine, LogSource, Question, Right};

/// Enough to reach the error above a long stack.
const LOG_LINES: &str = "200";
const LOG_BYTES: &str = "262144";
const LOCAL_REVIEW: Kind =
    Kind::new("authorization.k8s.io/v1", "LocalSubjectAccessReview", "localsubjectaccessreviews");

pub(super) fn request(question: &Question) -> Request {
    Request::get(question.kind.path(&question.namespace, &question.name))
}

pub(super) async fn object_or_list(client: &Client, question: &Question) -> Result<Value, Error> {
    if !question.name.is_empty() {
        return client.fetch(&request(question)).await;
    }
    let list = client
        .list::<Value>(question.kind, &question.namespace, &[("fieldSelector", &question.fields)])
        .await;
    list.map(Value::from)
}

pub(super) async fn events(client: &Client, question: &Question) -> Result<Events, Error> {
    let mut events = Vec::new();
    let take = |json: &serde_json::value::RawValue| {
        // Anyone may write an Event, with any time in it.
        if let Ok(event) = serde_json::from_str(json.get()) {
            events.push(Event::from(&event));
        }
        Ok(())
    };
    client.each(question.kind, &question.namespace, &[], take).await?;
    Ok(events.into_iter().collect())
}

pub(super) async fn log(client: &Client, source: &LogSource) -> Result<Vec<LogLine>, Error> {
    let request = Request::get(Kind::POD.path(&source.namespace, &source.pod) + "/log")
        .accept("*/*")
        .query("container", &source.container)
        .query("previous", &source.previous.to_string())
        .query("timestamps", "true")
        .query("tailLines", LOG_LINES)
        .query("limitBytes", LOG_BYTES);
    let body = client.send(&request).await?;
    // kubelet says so with success, once it has removed the container.
    if body.starts_with(b"unable to retrieve container logs for ") {
        return Err(Error::Reply(serde::de::Error::custom("kubelet has removed the container")));
    }
    Ok(LogLine::read_all(&body))
}

/// A review is stored nowhere. A namespace's admin may ask for one within it.
pub(super) async fn review(client: &Client, right: &Right) -> Result<bool, Error> {
    #[derive(Deserialize)]
    struct Review {
        status: SubjectAccessReviewStatus,
    }
    let groups = [
        "system:authenticated",
        "system:serviceaccounts",
        &format!("system:serviceaccounts:{}", right.account_namespace),
    ];
    let spec = SubjectAccessReviewSpec {
        user: Some(right.user()),
        groups: Some(groups.map(String::from).into()),
        resource_attributes: Some(right.attributes()),
        ..SubjectAccessReviewSpec::default()
    };
    let kind = if right.namespace.is_empty() { Kind::SUBJECT_ACCESS_REVIEW } else { LOCAL_REVIEW };
    let review = json!({"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"namespace": right.namespace}, "spec": spec});
    let reply: Review = client.fetch(&Request::post(kind.collection(&right.namespace), &review)).await?;
    Ok(reply.status.allowed)
}

/// Of the Secret's data, only `tls.crt` is decoded.
pub(super) async fn certificate(client: &Client, question: &Question) -> Result<Option<Certificate>, Error> {
    #[derive(Deserialize)]
    struct Secret {
        data: Option<Data>,
    }
    #[derive(Deserialize)]
    struct Data {
        #[serde(rename = "tls.crt")]
        chain: Option<ByteString>,
    }
    let secret: Secret = client.fetch(&request(question)).await?;
    Ok(secret.data.and_then(|data| first_certificate(&data.chain?.0)))
}

fn first_certificate(chain: &[u8]) -> Option<Certificate> {
    let mut blocks = x509_parser::pem::Pem::iter_from_buffer(chain).map_while(Result::ok);
    let block = blocks.find(|block| block.label == "CERTIFICATE")?;
    let certificate = block.parse_x509().ok()?;
    let names = certificate.subject_alternative_name().ok().flatten();
    let hosts = names.iter().flat_map(|names| &names.value.general_names).filter_map(|name| match name {
        GeneralName::DNSName(host) => Some((*host).to_owned()),
        _ => None,
    });
    let validity = certificate.validity();
    Some(Certificate {
        not_before: Timestamp::from_second(validity.not_before.timestamp()).ok()?,
        // The year 9999 means that it never expires.
        not_after: Timestamp::from_second(validity.not_after.timestamp()).unwrap_or(Timestamp::MAX),
        hosts: hosts.collect(),
    })
}
