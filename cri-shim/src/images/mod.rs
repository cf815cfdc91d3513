//! Image rewrite: kubelet keeps using the pod's names, and the runtime pulls and stores under the rewritten ones.

mod rules;

use std::collections::BTreeMap;

use bytes::Bytes;
use http::request::Parts;
use http::{Request, Response, header};
use podpath_daemon::Metrics;
use podpath_protobuf as protobuf;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prost::Message;

pub(crate) use self::rules::Rules;
use crate::call::code;
use crate::grpc::{Failure, Payload};
use crate::messages::ImageRequest;
use crate::runtime::Runtime;
use crate::stream::edit_each;

/// Where messages hold image names, as paths of field numbers.
const IMAGE: &[u32] = &[1, 1];
const FILTER_IMAGE: &[u32] = &[1, 1, 1];
const CONTAINER_IMAGE: &[u32] = &[2, 2, 1];
const MOUNTED_IMAGES: &[u32] = &[2, 7, 9, 1];
const REPO_TAGS: &[u32] = &[1, 2];
const REPO_DIGESTS: &[u32] = &[1, 3];
const PULL_CREDENTIALS: &[u32] = &[2];

type Outcome = Result<Response<Payload>, Failure>;

#[derive(Clone)]
pub(crate) struct Images {
    pulls: Family<[(&'static str, &'static str); 1], Counter>,
}

impl Images {
    pub(crate) fn new(metrics: &Metrics) -> Self {
        let help = "Pulls that a rule sent elsewhere, by outcome: pulled, failed or fell_back";
        Self { pulls: metrics.register("cri_rewritten_pulls", help, Family::default()) }
    }

    /// Passes a call on, and tells `pulls_from` of each name that a rewritten pull tries.
    pub(crate) async fn exchange(
        &self,
        method: &str,
        request: Request<Payload>,
        rules: &Rules,
        runtime: &Runtime,
        pulls_from: impl FnMut(&str),
    ) -> Outcome {
        let (head, mut body) = request.into_parts();
        let paths: &[_] = match method {
            "PullImage" => return self.pull(head, body, rules, runtime, pulls_from).await,
            "ImageStatus" | "RemoveImage" => &[IMAGE],
            "ListImages" | "StreamImages" => &[FILTER_IMAGE],
            "CreateContainer" => &[CONTAINER_IMAGE, MOUNTED_IMAGES],
            _ => return send(runtime, head, body).await,
        };
        if let Some(message) = body.hold().await
            && let Some(edited) = with_stored_names(message, paths, rules, runtime).await
        {
            body.replace(&edited);
        }
        let mut response = send(runtime, head, body).await?;
        if method == "StreamImages" {
            let rules = rules.clone();
            response.headers_mut().remove(header::CONTENT_LENGTH);
            return Ok(response.map(|body| edit_each(body, move |page| with_original_names(page, &rules))));
        }
        if matches!(method, "ImageStatus" | "ListImages")
            && let Some(message) = response.body_mut().hold().await
            && let Some(edited) = with_original_names(&message, rules)
        {
            response.headers_mut().remove(header::CONTENT_LENGTH);
            response.body_mut().replace(&edited);
        }
        Ok(response)
    }

    async fn pull(
        &self,
        head: Parts,
        mut body: Payload,
        rules: &Rules,
        runtime: &Runtime,
        mut pulls_from: impl FnMut(&str),
    ) -> Outcome {
        let plan = body.hold().await.and_then(|message| {
            let original = ImageRequest::decode(&*message).ok()?.image.image;
            let Some(rewrite) = rules.rewrite(&original) else {
                tracing::debug!(image = original, "pulling as named, since no rule matches");
                return None;
            };
            tracing::debug!(image = original, from = rewrite.name, "pulling as a rule says");
            let mut edited = protobuf::edit_text(&message, IMAGE, |_| vec![rewrite.name.clone()])?;
            if !rewrite.same_registry {
                edited = protobuf::edit(&edited, PULL_CREDENTIALS, &mut |_| Vec::new())?;
            }
            Some((original, rewrite, edited))
        });
        let Some((original, rewrite, edited)) = plan else { return send(runtime, head, body).await };
        pulls_from(&rewrite.name);
        let mut response = send(runtime, head.clone(), Payload::of(&edited)).await?;
        response.body_mut().hold().await;
        // Without a status the runtime may still be pulling.
        let status = code(response.headers()).or_else(|| code(response.body().trailers()?));
        let falls_back = rewrite.fallback && status.is_some_and(|code| code != "OK");
        let outcome = match status {
            Some("OK") => "pulled",
            _ if falls_back => "fell_back",
            _ => "failed",
        };
        self.pulls.get_or_create(&[("outcome", outcome)]).inc();
        if !falls_back {
            return Ok(response);
        }
        tracing::warn!(image = ?original, rewritten = ?rewrite.name, code = status, "falling back to the original");
        pulls_from(&original);
        send(runtime, head, body).await
    }
}

async fn send(runtime: &Runtime, mut head: Parts, body: Payload) -> Outcome {
    head.headers.remove(header::CONTENT_LENGTH);
    Ok(runtime.0.send(Request::from_parts(head, body)).await?.map(Payload::new))
}

/// Uses a rewritten name only if the runtime has an image under it. Otherwise the original may be there: from
/// before the rule, loaded by hand, or by a fallback.
async fn with_stored_names(
    message: Bytes,
    paths: &[&[u32]],
    rules: &Rules,
    runtime: &Runtime,
) -> Option<Vec<u8>> {
    let mut stored = BTreeMap::new();
    for name in paths.iter().flat_map(|path| protobuf::texts(&message, path)).collect::<Vec<_>>() {
        if let Some(rewrite) = rules.rewrite(&name)
            && let Ok(Some(_)) = runtime.image(&rewrite.name).await
        {
            stored.insert(name, rewrite.name);
        }
    }
    if stored.is_empty() {
        return None;
    }
    paths.iter().try_fold(message.to_vec(), |message, path| {
        protobuf::edit_text(&message, path, |name| {
            vec![stored.get(name).map_or(name, String::as_str).to_owned()]
        })
    })
}

/// Lists each image under its original name too. The node's status gets that, and so the scheduler.
fn with_original_names(message: &[u8], rules: &Rules) -> Option<Vec<u8>> {
    [REPO_TAGS, REPO_DIGESTS].iter().try_fold(message.to_vec(), |message, path| {
        let listed = protobuf::texts(&message, path);
        protobuf::edit_text(&message, path, |stored| {
            let original = rules.original(stored).filter(|name| !listed.contains(name));
            original.into_iter().chain([stored.to_owned()]).collect()
        })
    })
}
