//! All that has arrived of a reply, in one piece.
//!
//! The connection's task hands over one chunk at a time, and a watch has one for each event. So events that came
//! together would each pass alone through all that follows.

use bytes::Bytes;
use futures::{FutureExt, Stream, StreamExt, stream};

const ENOUGH_BYTES: usize = 256 << 10;

pub(super) fn gathered<E>(
    chunks: impl Stream<Item = Result<Bytes, E>> + Unpin,
) -> impl Stream<Item = Result<Bytes, E>> {
    stream::unfold((chunks.fuse(), None), async |(mut chunks, failure)| {
        if let Some(error) = failure {
            return Some((Err(error), (chunks, None)));
        }
        let mut piece = Vec::new();
        let mut next = chunks.next().await?;
        let failure = loop {
            match next {
                Ok(chunk) => piece.extend_from_slice(&chunk),
                Err(error) => break Some(error),
            }
            if piece.len() >= ENOUGH_BYTES {
                break None;
            }
            tokio::task::yield_now().await;
            let Some(Some(ready)) = chunks.next().now_or_never() else { break None };
            next = ready;
        };
        Some((Ok(piece.into()), (chunks, failure)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn what_came_before_an_error_is_kept() {
        let chunks = [Ok("a"), Ok("b"), Err(1), Ok("c")].map(|chunk| chunk.map(Bytes::from));
        let pieces: Vec<_> = gathered(stream::iter(chunks)).collect().await;
        assert_eq!(pieces, [Ok("ab".into()), Err(1), Ok("c".into())]);
    }
}
