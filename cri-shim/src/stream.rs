//! Editing each message of a gRPC stream as it passes.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use hyper::body::{Body, Frame};

use crate::grpc::{Failure, MAX_READ, PREFIX, Payload, framed};

/// `body`, with each message as `edit` makes it. One that is compressed, too long or cut short passes as it came,
/// and so does one for which `edit` gives none.
pub(crate) fn edit_each(
    body: Payload,
    edit: impl Fn(&[u8]) -> Option<Vec<u8>> + Send + Unpin + 'static,
) -> Payload {
    Payload::new(Edited { body, edit, unsent: BytesMut::new(), to_pass: 0, last: None })
}

struct Edited<F> {
    body: Payload,
    edit: F,
    unsent: BytesMut,
    /// How many bytes are left of a message that is not read.
    to_pass: usize,
    /// The trailers or the failure, which come after what is unsent.
    last: Option<Result<Frame<Bytes>, Failure>>,
}

impl<F: Fn(&[u8]) -> Option<Vec<u8>>> Edited<F> {
    /// What can be sent without waiting for more.
    fn next_ready(&mut self) -> Option<Frame<Bytes>> {
        if self.to_pass == 0 {
            let [compressed, length @ ..] = *self.unsent.first_chunk::<PREFIX>()?;
            let length = u32::from_be_bytes(length) as usize;
            if compressed == 0 && length <= MAX_READ {
                if self.unsent.len() < PREFIX + length {
                    return None;
                }
                let whole = self.unsent.split_to(PREFIX + length).freeze();
                return Some(
                    (self.edit)(&whole[PREFIX..]).map_or(Frame::data(whole), |edited| framed(&edited)),
                );
            }
            self.to_pass = PREFIX + length;
        }
        let piece = self.unsent.split_to(self.to_pass.min(self.unsent.len()));
        self.to_pass -= piece.len();
        (!piece.is_empty()).then(|| Frame::data(piece.freeze()))
    }
}

impl<F: Fn(&[u8]) -> Option<Vec<u8>> + Unpin> Body for Edited<F> {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        loop {
            if let Some(frame) = self.next_ready() {
                return Poll::Ready(Some(Ok(frame)));
            }
            match ready!(Pin::new(&mut self.body).poll_frame(context)) {
                Some(Ok(frame)) if frame.is_data() => {
                    self.unsent.extend_from_slice(&frame.into_data().unwrap_or_default());
                }
                None if self.unsent.is_empty() => return Poll::Ready(self.last.take()),
                None => return Poll::Ready(Some(Ok(Frame::data(self.unsent.split().freeze())))),
                last => {
                    self.last = last;
                    self.body = Payload::default();
                }
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.unsent.is_empty() && self.last.is_none() && self.body.is_end_stream()
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http::HeaderMap;
    use http_body_util::{BodyExt, StreamBody};

    use super::*;

    #[tokio::test]
    async fn whole_messages_are_edited_and_all_else_passes_however_the_stream_is_cut() {
        let stream = b"\0\0\0\0\x02ab\x01\0\0\0\x02zz\0\0\0\0\0\0\0\0\0\x01c\0\0\0\0\x09short";
        let expected = b"\0\0\0\0\x04abab\x01\0\0\0\x02zz\0\0\0\0\0\0\0\0\0\x02cc\0\0\0\0\x09short";
        let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
        for size in 1..=stream.len() {
            let pieces = stream.chunks(size).map(|piece| Frame::data(Bytes::from_static(piece)));
            let frames = pieces.chain([Frame::trailers(trailers.clone())]).map(Ok::<_, Infallible>);
            let body = Payload::new(StreamBody::new(futures::stream::iter(frames)));
            let edited = edit_each(body, |message| Some(message.repeat(2))).collect().await.unwrap();
            assert_eq!(edited.trailers(), Some(&trailers));
            assert_eq!(edited.to_bytes(), &expected[..], "in pieces of {size}");
        }
        assert!(edit_each(Payload::default(), |_| None).is_end_stream());
    }
}
