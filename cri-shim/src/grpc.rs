//! gRPC bodies: passed on as they come, or held to be read first.

use std::collections::VecDeque;
use std::error::Error;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{BufMut, Bytes, BytesMut};
use http::HeaderMap;
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::{Body, Frame};

pub(crate) type Failure = Box<dyn Error + Send + Sync>;

/// A byte that says "not compressed", and the message's length.
pub(crate) const PREFIX: usize = 5;
/// kubelet's and containerd's own limit. A longer message still passes, unread.
pub(crate) const MAX_READ: usize = 16 << 20;

/// Frames that were held back, and then whatever has not been read yet.
#[derive(Default)]
pub(crate) struct Payload {
    held: VecDeque<Result<Frame<Bytes>, Failure>>,
    rest: Option<UnsyncBoxBody<Bytes, Failure>>,
}

impl Payload {
    pub(crate) fn new(body: impl Body<Data = Bytes, Error: Into<Failure>> + Send + 'static) -> Self {
        Self { held: VecDeque::new(), rest: Some(body.map_err(Into::into).boxed_unsync()) }
    }

    pub(crate) fn of(message: &[u8]) -> Self {
        let mut payload = Self::default();
        payload.held.push_back(Ok(framed(message)));
        payload
    }

    /// Reads a unary body to its end, and returns its message unless that is compressed, too long or malformed.
    /// Either way the body then passes on as it came.
    pub(crate) async fn hold(&mut self) -> Option<Bytes> {
        if let Some(mut rest) = self.rest.take_if(|_| self.held.is_empty()) {
            let mut data = BytesMut::new();
            let mut last = None;
            while last.is_none() {
                if data.len() > PREFIX + MAX_READ {
                    self.rest = Some(rest);
                    break;
                }
                match rest.frame().await.map(|frame| frame.map(Frame::into_data)) {
                    None => break,
                    Some(Ok(Ok(chunk))) => data.extend_from_slice(&chunk),
                    Some(Ok(Err(trailers))) => last = Some(Ok(trailers)),
                    Some(Err(failure)) => last = Some(Err(failure)),
                }
            }
            if !data.is_empty() {
                self.held.push_back(Ok(Frame::data(data.freeze())));
            }
            self.held.extend(last);
        }
        let data = self.held.front()?.as_ref().ok()?.data_ref().filter(|_| self.rest.is_none())?;
        let ([compressed, length @ ..], message) = data.split_first_chunk::<PREFIX>()?;
        (*compressed == 0 && u32::from_be_bytes(*length) as usize == message.len())
            .then(|| data.slice(PREFIX..))
    }

    /// Puts `message` in place of the one that [`Payload::hold`] returned.
    pub(crate) fn replace(&mut self, message: &[u8]) {
        if let Some(first) = self.held.front_mut() {
            *first = Ok(framed(message));
        }
    }

    /// The trailers of a body that is held.
    pub(crate) fn trailers(&self) -> Option<&HeaderMap> {
        self.held.back()?.as_ref().ok()?.trailers_ref()
    }
}

pub(crate) fn framed(message: &[u8]) -> Frame<Bytes> {
    let mut data = BytesMut::with_capacity(PREFIX + message.len());
    data.put_u8(0);
    data.put_u32(message.len().try_into().unwrap_or(u32::MAX));
    data.put_slice(message);
    Frame::data(data.freeze())
}

impl Body for Payload {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        match (self.held.pop_front(), &mut self.rest) {
            (None, Some(rest)) => Pin::new(rest).poll_frame(context),
            (held, _) => Poll::Ready(held),
        }
    }

    /// An error often comes as headers alone, and gRPC clients need it to stay one frame.
    fn is_end_stream(&self) -> bool {
        self.held.is_empty() && self.rest.as_ref().is_none_or(Body::is_end_stream)
    }
}

fn causes(failure: &Failure) -> impl Iterator<Item = &(dyn Error + 'static)> {
    std::iter::successors(Some(&**failure as &(dyn Error + 'static)), |error| (*error).source())
}

/// Whether the peer ended this one call, as against the connection breaking.
pub(crate) fn is_reset(failure: &Failure) -> bool {
    causes(failure)
        .filter_map(|error| error.downcast_ref::<h2::Error>())
        .any(|error| error.is_reset() && error.is_remote())
}

/// The status that the caller would have seen had it lost the runtime itself.
pub(crate) fn unavailable(failure: &Failure) -> tonic::Status {
    let root = causes(failure).last().map(ToString::to_string).unwrap_or_default();
    tonic::Status::unavailable(format!("podpath-cri-shim cannot reach the runtime: {root}"))
}

#[cfg(test)]
mod tests {
    use http_body_util::Full;

    use super::*;

    #[tokio::test]
    async fn whatever_is_held_passes_on_as_it_came() {
        let long = [&[0, 1, 0, 0, 1][..], &vec![7; MAX_READ + 1]].concat();
        for (case, body, message) in [
            ("one message", &b"\0\0\0\0\x02hi"[..], Some(&b"hi"[..])),
            ("an empty message", b"\0\0\0\0\0", Some(b"")),
            ("nothing", b"", None),
            ("compressed", b"\x01\0\0\0\x02hi", None),
            ("cut short", b"\0\0\0\0\x03hi", None),
            ("two messages", b"\0\0\0\0\x01a\0\0\0\0\x01b", None),
            ("too long", &long, None),
        ] {
            let mut payload = Payload::new(Full::new(Bytes::copy_from_slice(body)));
            assert!(payload.hold().await.as_deref() == message, "{case}");
            assert!(payload.hold().await.as_deref() == message, "{case}, again");
            assert!(payload.collect().await.unwrap().to_bytes() == body, "{case}");
        }
    }
}
