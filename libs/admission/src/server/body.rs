//! Reads a review, in bounded time and memory.

use http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::{PATIENCE, Refusal, lean};
use crate::review::{Request, Review};

/// The apiserver takes objects of up to 3 MiB, and an update carries two.
const MAX_BODY_BYTES: usize = 7 << 20;
/// A body up to this size needs no share of a pool, so large ones cannot crowd out ordinary pods.
const SMALL_BODY_BYTES: usize = 32 << 10;
const BODY_POOL_BYTES: usize = 32 << 20;
/// Parsed JSON can take 80 times the room of its text.
const TREE_POOL_BYTES: usize = 64 << 20;
const SMALL_TREE_BYTES: usize = 256 << 10;

/// The memory that all large requests share.
pub struct Pools {
    bodies: Semaphore,
    trees: Semaphore,
}

impl Default for Pools {
    fn default() -> Self {
        Self { bodies: Semaphore::new(BODY_POOL_BYTES), trees: Semaphore::new(TREE_POOL_BYTES) }
    }
}

/// A request's part of a pool, until it is dropped.
type Share<'a> = Option<SemaphorePermit<'a>>;

/// A review's text, with room for its tree.
pub struct ReviewText<'a> {
    json: String,
    _text_share: Share<'a>,
    _tree_share: Share<'a>,
}

fn not_a_review(cause: impl std::fmt::Display) -> Refusal {
    (StatusCode::BAD_REQUEST, format!("not an AdmissionReview: {:.200}", cause.to_string()))
}

impl ReviewText<'_> {
    pub fn parse(&self, with_managed_fields: bool) -> Result<Request, Refusal> {
        parse(&self.json, with_managed_fields).map_err(not_a_review)
    }
}

impl Pools {
    pub async fn read(&self, body: Incoming) -> Result<ReviewText<'_>, Refusal> {
        let (bytes, _text_share) = self.collect(body).await?;
        let needed = parsed_size(&bytes);
        if needed > TREE_POOL_BYTES {
            return Err((StatusCode::PAYLOAD_TOO_LARGE, "the review has too many values".to_owned()));
        }
        let _tree_share = share(&self.trees, needed, SMALL_TREE_BYTES).await?;
        Ok(ReviewText { json: String::from_utf8(bytes).map_err(not_a_review)?, _text_share, _tree_share })
    }

    async fn collect(&self, mut body: Incoming) -> Result<(Vec<u8>, Share<'_>), Refusal> {
        let too_large =
            || (StatusCode::PAYLOAD_TOO_LARGE, format!("a body may have {} MiB", MAX_BODY_BYTES >> 20));
        let declared = body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let most = declared.unwrap_or(MAX_BODY_BYTES);
        if most > MAX_BODY_BYTES {
            return Err(too_large());
        }
        let collect = async {
            let mut bytes = Vec::with_capacity(most.min(SMALL_BODY_BYTES));
            let mut held = None;
            while let Some(frame) = body.frame().await {
                let frame = frame
                    .map_err(|error| (StatusCode::BAD_REQUEST, format!("cannot read the body: {error}")))?;
                let data = frame.into_data().unwrap_or_default();
                if bytes.len() + data.len() > most {
                    return Err(too_large());
                }
                if held.is_none() && bytes.len() + data.len() > SMALL_BODY_BYTES {
                    held = share(&self.bodies, most, SMALL_BODY_BYTES).await?;
                    bytes.reserve_exact(most - bytes.len());
                }
                bytes.extend_from_slice(&data);
            }
            Ok((bytes, held))
        };
        timeout(PATIENCE, collect)
            .await
            .map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the body came too slowly".to_owned()))?
    }
}

async fn share(pool: &Semaphore, bytes: usize, free: usize) -> Result<Share<'_>, Refusal> {
    if bytes <= free {
        return Ok(None);
    }
    match timeout(PATIENCE / 2, pool.acquire_many(bytes as u32)).await {
        Ok(Ok(share)) => Ok(Some(share)),
        _ => Err((StatusCode::SERVICE_UNAVAILABLE, "too many large reviews at once".to_owned())),
    }
}

/// About how much memory `json` takes once it is parsed.
fn parsed_size(json: &[u8]) -> usize {
    const WEIGHTS: [(u8, usize); 4] = [(b'{', 640), (b'[', 128), (b',', 64), (b':', 64)];
    // Counting those in strings too is many times faster, and nearly always settles that the review is small.
    let weight = |(mark, weight)| weight * memchr::memchr_iter(mark, json).count();
    let at_most = json.len() + WEIGHTS.into_iter().map(weight).sum::<usize>();
    if at_most <= SMALL_TREE_BYTES {
        return at_most;
    }
    let mut size = json.len();
    let mut in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            _ if in_string => {}
            _ => size += WEIGHTS.iter().find(|(mark, _)| mark == byte).map_or(0, |(_, weight)| *weight),
        }
    }
    size
}

/// serde_json refuses more than 128 levels.
fn parse(json: &str, with_managed_fields: bool) -> Result<Request, String> {
    let request = match (!with_managed_fields).then(|| lean::read(json)).flatten() {
        Some(request) => request,
        None => serde_json::from_str::<Review>(json).map_err(|error| error.to_string())?.request,
    };
    let namespace = request.namespace();
    let needs_object = matches!(request.attribute("operation"), "CREATE" | "UPDATE");
    if let Some(field) = ["uid", "operation"].into_iter().find(|field| request.attribute(field).is_empty()) {
        Err(format!("the request has no {field}"))
    } else if needs_object && !request.object.is_object() {
        Err("the request has no object".to_owned())
    } else if namespace.len() > 63
        || !namespace.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    {
        // The name goes into a path of the apiserver's.
        Err(format!("{namespace:?} is not a namespace's name"))
    } else {
        Ok(request)
    }
}
