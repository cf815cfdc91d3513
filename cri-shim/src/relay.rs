//! One call's way to the runtime and back.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use hyper::body::{Body, Frame, Incoming};

use crate::call::{Call, Calls};
use crate::config::Live;
use crate::grpc::{self, Failure, Payload};
use crate::images::Images;
use crate::observe::{Observation, Observer};
use crate::relist::PromptRelist;
use crate::runtime::Runtime;

/// What the calls of one connection share.
pub(crate) struct Relay {
    pub runtime: Runtime,
    /// The process at the other end.
    pub caller: Option<i32>,
    pub config: Live,
    pub calls: Arc<Calls>,
    pub observer: Arc<Observer>,
    pub images: Images,
    pub relist: PromptRelist,
}

impl Relay {
    /// An error resets the call's stream, as the runtime did.
    pub(crate) async fn forward(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Reply>, Failure> {
        let config = self.config.get();
        let mut request = request.map(Payload::new);
        let mut call = self.calls.begin(request.uri().path());
        let in_v1 = request.uri().path().starts_with("/runtime.v1.");
        let mut observation = self.observer.begin(call.method(), in_v1, &config, &self.runtime, self.caller);
        if let Some(observation) = &mut observation {
            observation.see_request(request.body_mut()).await;
        }
        let mut starting = None;
        if in_v1 && config.start.prompt_relist {
            starting = self.relist.admit(call.method(), request.body_mut()).await;
        }
        let outcome = if in_v1 && !config.images.rewrite.is_empty() {
            let rules = &config.images.rewrite;
            let note = |source: &str| observation.iter_mut().for_each(|seen| seen.pulls_from(source));
            self.images.exchange(call.method(), request, rules, &self.runtime, note).await
        } else {
            self.runtime.0.send(request).await.map(|response| response.map(Payload::new))
        };
        let mut response = match outcome {
            Ok(response) => response,
            Err(failure) if grpc::is_reset(&failure) => return Err(failure),
            Err(failure) => grpc::unavailable(&failure).into_http(),
        };
        call.observe(response.headers());
        if let Some(observation) = &mut observation {
            observation.see_held_relist(starting.and_then(|starting| starting.relist_held_for()));
            observation.see_status(response.headers());
            observation.see_reply(response.body_mut()).await;
        }
        Ok(response.map(|body| Reply { body, call, observation }))
    }
}

/// The runtime's reply, with an eye on its trailers.
pub(crate) struct Reply {
    body: Payload,
    call: Call,
    observation: Option<Box<Observation>>,
}

impl Body for Reply {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let frame = match ready!(Pin::new(&mut self.body).poll_frame(context)) {
            Some(Err(failure)) if !grpc::is_reset(&failure) => {
                let mut trailers = HeaderMap::new();
                self.body = Payload::default();
                Some(
                    grpc::unavailable(&failure)
                        .add_header(&mut trailers)
                        .map(|()| Frame::trailers(trailers))
                        .or(Err(failure)),
                )
            }
            frame => frame,
        };
        if let Some(trailers) = frame.as_ref().and_then(|frame| frame.as_ref().ok()?.trailers_ref()) {
            self.call.observe(trailers);
            self.observation.iter_mut().for_each(|observation| observation.see_status(trailers));
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
