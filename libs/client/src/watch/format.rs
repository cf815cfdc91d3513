//! The format in which one watcher's objects travel. The watcher itself always gets JSON.

use std::future::ready;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::{Bytes, BytesMut};
use futures::{StreamExt, TryStreamExt};
use http::{Response, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use kube::client::Body;
use podpath_objects::protobuf::Fields;
use podpath_protobuf::reply;
use tokio_util::codec::{Decoder, LengthDelimitedCodec};

use super::gathered::gathered;
use crate::api::{Error, Request};

pub(super) type JsonBody = UnsyncBoxBody<Bytes, kube::Error>;

/// Protobuf if the type names its fields, until a reply cannot be read so. From then on, JSON.
#[derive(Clone, Default)]
pub(super) struct Format {
    fields: Option<Fields>,
    has_failed: Arc<AtomicBool>,
}

impl Format {
    pub(super) fn new(fields: Option<Fields>) -> Self {
        Self { fields, ..Self::default() }
    }

    pub(super) fn ask_for(&self, request: Request) -> Request {
        if self.fields.is_none() || self.has_failed.load(Ordering::Relaxed) {
            return request;
        }
        request.accept("application/vnd.kubernetes.protobuf,application/json")
    }

    pub(super) fn read_page(&self, page: Bytes) -> Result<Bytes, Error> {
        match self.fields.filter(|_| reply::is_protobuf(&page)) {
            Some(fields) => reply::list(&page, fields).map(Bytes::from).map_err(|error| self.give_up(&error)),
            None => Ok(page),
        }
    }

    /// It ends before an event that cannot be read, so the next watch begins with that one.
    pub(super) fn read_watch(&self, watch: Response<Body>) -> JsonBody {
        let media_type = watch.headers().get(header::CONTENT_TYPE);
        let is_protobuf =
            media_type.is_some_and(|it| it.as_bytes().starts_with(reply::MEDIA_TYPE.as_bytes()));
        let chunks = gathered(watch.into_body().into_data_stream());
        let Some(fields) = self.fields.filter(|_| is_protobuf) else {
            return StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync();
        };
        let mut frames = LengthDelimitedCodec::builder().max_frame_length(usize::MAX).new_codec();
        let mut unread = BytesMut::new();
        let mut lines_of = move |chunk: Bytes| {
            let mut lines = Vec::with_capacity(chunk.len() / 2);
            unread.extend_from_slice(&chunk);
            while let Ok(Some(frame)) = frames.decode(&mut unread) {
                reply::write_event(&mut lines, &frame, fields)?;
            }
            Ok(Frame::data(Bytes::from(lines)))
        };
        let format = self.clone();
        let lines = chunks.map_ok(move |chunk| lines_of(chunk).map_err(|error| format.give_up(&error)).ok());
        let until_unreadable = lines.scan((), |(), lines| ready(lines.transpose()));
        StreamBody::new(until_unreadable).boxed_unsync()
    }

    fn give_up(&self, error: &podpath_protobuf::Error) -> Error {
        tracing::info!(reason = error.to_string(), "asking for JSON from now on");
        self.has_failed.store(true, Ordering::Relaxed);
        Error::Transport(error.to_string())
    }
}
