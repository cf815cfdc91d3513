//! A request to the apiserver, as a value.

use bytes::Bytes;
use http::{HeaderValue, Method, header};
use kube::client::Body;
use podpath_objects::object::Reference;
use serde::Serialize;
use serde_json::{Value, json};

use super::Error;

const JSON: HeaderValue = HeaderValue::from_static("application/json");

/// A method, a path and a body. It can be sent more than once.
#[derive(Clone, Debug)]
pub struct Request {
    method: Method,
    path: String,
    accept: HeaderValue,
    content_type: HeaderValue,
    body: Bytes,
    pub(super) waits_out_429: bool,
}

impl Request {
    /// A request whose body is JSON text already.
    pub fn new(method: Method, path: String, body: impl Into<Bytes>) -> Self {
        Self { method, path, accept: JSON, content_type: JSON, body: body.into(), waits_out_429: true }
    }

    /// Reads an object or a list.
    pub fn get(path: String) -> Self {
        Self::new(Method::GET, path, Bytes::new())
    }

    /// Creates an object, or calls a subresource.
    pub fn post(path: String, object: &Value) -> Self {
        Self::new(Method::POST, path, object.to_string())
    }

    /// Posts a typed object, such as one of k8s-openapi's.
    pub fn create(path: String, object: &impl Serialize) -> Self {
        // Only a map whose keys are not text fails to encode, and no API object has one.
        Self::new(Method::POST, path, serde_json::to_vec(object).unwrap_or_default())
    }

    /// Replaces an object.
    pub fn put(path: String, object: &Value) -> Self {
        Self::new(Method::PUT, path, object.to_string())
    }

    /// A JSON merge patch, which replaces lists whole.
    pub fn merge_patch(path: String, patch: &Value) -> Self {
        Self::patch(path, "application/merge-patch+json", patch)
    }

    /// A strategic merge patch, which merges lists by their keys.
    pub fn strategic_patch(path: String, patch: &Value) -> Self {
        Self::patch(path, "application/strategic-merge-patch+json", patch)
    }

    /// A JSON patch: a list of operations.
    pub fn json_patch(path: String, operations: &Value) -> Self {
        Self::patch(path, "application/json-patch+json", operations)
    }

    fn patch(path: String, content_type: &'static str, patch: &Value) -> Self {
        let content_type = HeaderValue::from_static(content_type);
        Self { content_type, ..Self::new(Method::PATCH, path, patch.to_string()) }
    }

    /// Deletes this very object, never a successor of the same name.
    pub fn delete(object: &Reference) -> Self {
        Self::new(Method::DELETE, object.path(), json!({"preconditions": {"uid": object.uid}}).to_string())
    }

    /// For an eviction, where a 429 is a disruption budget's answer.
    pub fn failing_on_429(self) -> Self {
        Self { waits_out_429: false, ..self }
    }

    /// Adds a query parameter, escaped.
    pub fn query(mut self, key: &str, value: &str) -> Self {
        self.path.push(if self.path.contains('?') { '&' } else { '?' });
        self.path.extend([key, "="].into_iter().chain(form_urlencoded::byte_serialize(value.as_bytes())));
        self
    }

    /// Asks for the reply in another media type.
    pub fn accept(self, accept: &'static str) -> Self {
        Self { accept: HeaderValue::from_static(accept), ..self }
    }

    /// Spares the apiserver encoding, and us reading, the rest of the object in the reply.
    pub fn metadata_only(self) -> Self {
        self.accept("application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json")
    }

    /// The HTTP method.
    pub fn method(&self) -> &Method {
        &self.method
    }

    pub(crate) fn is_watch(&self) -> bool {
        self.parameter("watch").is_some()
    }

    pub(crate) fn parameter(&self, name: &str) -> Option<String> {
        let (_, query) = self.path.split_once('?')?;
        form_urlencoded::parse(query.as_bytes())
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.into_owned())
    }

    pub(crate) fn without(self, name: &str) -> Self {
        let Some((path, query)) = self.path.split_once('?') else { return self };
        let others = form_urlencoded::parse(query.as_bytes()).filter(|(key, _)| key != name);
        let bare = Self { path: path.to_owned(), ..self.clone() };
        others.fold(bare, |request, (key, value)| request.query(&key, &value))
    }

    pub(super) async fn from_http(request: http::Request<Body>) -> Result<Self, Error> {
        let (mut head, body) = request.into_parts();
        Ok(Self {
            method: head.method,
            path: head.uri.to_string(),
            accept: head.headers.remove(header::ACCEPT).unwrap_or(JSON),
            content_type: head.headers.remove(header::CONTENT_TYPE).unwrap_or(JSON),
            body: body.collect_bytes().await?,
            waits_out_429: true,
        })
    }

    pub(super) fn to_http(&self) -> Result<http::Request<Body>, Error> {
        http::Request::builder()
            .method(&self.method)
            .uri(&self.path)
            .header(header::ACCEPT, &self.accept)
            .header(header::CONTENT_TYPE, &self.content_type)
            .body(Body::from(self.body.clone()))
            .map_err(|error| kube::Error::HttpError(error).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn query_values_stay_text() {
        let request = Request::get("/api/v1/pods".into()).query("limit", "1").query("continue", "a&b=c #");
        assert_eq!(request.to_http().unwrap().uri(), "/api/v1/pods?limit=1&continue=a%26b%3Dc+%23");
    }
}
