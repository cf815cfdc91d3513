//! kube's own client, with each of its requests sent through ours.

use bytes::Bytes;
use http::Response;
use kube::client::Body;
use tower::BoxError;

use super::{Client, Error, Request};

impl Client {
    /// A client for kube's `Api`, whose requests get this one's bound, deadline, term and counter.
    ///
    /// Its errors convert back into [`Error`]. It must be made inside a Tokio runtime.
    pub fn kube(&self) -> kube::Client {
        let client = self.clone();
        kube_over(move |request| {
            let client = client.clone();
            async move {
                if request.is_watch() {
                    client.stream(&request).await.map(Response::into_body)
                } else {
                    client.send(&request).await.map(Body::from)
                }
            }
        })
    }
}

/// A client that hands each request to `send`, which gives the body of a reply that tells of success.
pub(crate) fn kube_over<Sender, Reply, B>(send: Sender) -> kube::Client
where
    Sender: Fn(Request) -> Reply + Clone + Send + 'static,
    Reply: Future<Output = Result<B, Error>> + Send,
    B: hyper::body::Body<Data = Bytes, Error = kube::Error> + Send + 'static,
{
    let service = tower::service_fn(move |request| {
        let send = send.clone();
        async move {
            let request = Request::from_http(request).await?;
            match send(request).await {
                Ok(body) => Ok(Response::new(body)),
                // As kube's own error, so that its `get_opt` and its watcher can read the code.
                Err(Error::Status(status)) => Err(BoxError::from(kube::Error::Api(status))),
                Err(error) => Err(BoxError::from(error)),
            }
        }
    });
    kube::Client::new(service, "default")
}
