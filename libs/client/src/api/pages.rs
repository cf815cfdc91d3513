//! A list, page by page.
//!
//! The apiserver encodes a page on one core, and that is most of a large list's time. A page names the next
//! before its items begin, so the next is asked for at once, and several are encoded side by side.

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use podpath_protobuf::reply;
use serde::Deserialize;
use tokio::time::Instant;

use super::{Client, Error, Request};

const PAGES_AT_ONCE: usize = 3;
/// More than a list's own metadata takes.
const HEAD_BYTES: usize = 4096;

/// The pages of a list, each as the apiserver sent it.
pub(crate) type Pages = BoxStream<'static, Result<Bytes, Error>>;

impl Client {
    /// The pages of the list that `request` asks for, in order, from `continuation` or, if that is empty, from
    /// the first. Like watches, they do not count towards the client's bound. None is to be read after an error.
    pub fn pages(&self, request: Request, continuation: String) -> Pages {
        let client = self.clone();
        let begun = stream::try_unfold(Some(continuation), move |continuation| {
            let client = client.clone();
            let request = request.clone();
            async move {
                let Some(continuation) = continuation else { return Ok::<_, Error>(None) };
                let (next, page) = client.begin_page(request.query("continue", &continuation)).await?;
                Ok(Some((page, next.filter(|next| !next.is_empty()))))
            }
        });
        // An error keeps its place behind the pages that came before it.
        begun.map(async |page| page?.await).buffered(PAGES_AT_ONCE).boxed()
    }

    /// Reads until the page has named the next. The future reads the rest.
    async fn begin_page(
        self,
        request: Request,
    ) -> Result<(Option<String>, impl Future<Output = Result<Bytes, Error>>), Error> {
        let deadline = Instant::now() + self.limits.deadline;
        let begin = async {
            let mut chunks = self.open(&request, deadline).await?.into_body().into_data_stream().fuse();
            let mut text = Vec::new();
            read_until(HEAD_BYTES, &mut chunks, &mut text).await?;
            if early_metadata(&text).is_none() {
                read_until(usize::MAX, &mut chunks, &mut text).await?;
            }
            Ok((list_metadata(&text)?.continue_, chunks, text))
        };
        let (continuation, mut chunks, mut text) = self.by(deadline, &request, begin).await?;
        Ok((continuation, async move {
            self.by(deadline, &request, read_until(usize::MAX, &mut chunks, &mut text)).await?;
            Ok(text.into())
        }))
    }
}

async fn read_until(
    length: usize,
    chunks: &mut (impl Stream<Item = kube::Result<Bytes>> + Unpin),
    text: &mut Vec<u8>,
) -> Result<(), Error> {
    while text.len() < length
        && let Some(chunk) = chunks.try_next().await?
    {
        text.extend_from_slice(&chunk);
    }
    Ok(())
}

/// A page's own metadata. Its items are not read, and may be cut short, if they come after it.
pub(crate) fn list_metadata(page: &[u8]) -> serde_json::Result<ListMeta> {
    early_metadata(page).map_or_else(|| metadata_of(page), Ok)
}

/// None if the metadata does not come before the items, as in a list of custom resources.
fn early_metadata(head: &[u8]) -> Option<ListMeta> {
    if reply::is_protobuf(head) {
        return metadata_of(&reply::list_head(head).ok()?).ok();
    }
    let items = memchr::memmem::find(head, br#","items":"#)?;
    metadata_of(&[&head[..items], b"}"].concat()).ok()
}

fn metadata_of(list: &[u8]) -> serde_json::Result<ListMeta> {
    #[derive(Deserialize)]
    struct List {
        metadata: ListMeta,
    }
    let List { metadata } = serde_json::from_slice(list)?;
    Ok(metadata)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_next_page_is_known_early_only_from_the_lists_own_metadata() {
        for (case, head, expected) in [
            ("built in", r#"{"kind":"PodList","metadata":{"continue":"a"},"items":[{"meta"#, Some("a")),
            ("the last page", r#"{"metadata":{"resourceVersion":"7"},"items":[]}"#, Some("")),
            ("a custom resource", r#"{"apiVersion":"a/v1","items":[{"metadata":{"continue":"b"}}"#, None),
            ("items first", r#"{"items":[{"metadata":{},"items":[]}],"metadata":{"continue":"a"}}"#, None),
            ("cut short", r#"{"kind":"PodList","metadata":{"continue":"a"#, None),
        ] {
            let next = early_metadata(head.as_bytes()).map(|list| list.continue_.unwrap_or_default());
            assert_eq!(next.as_deref(), expected, "{case}");
        }
    }
}
