use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::BoxStream;
use http::StatusCode;
use podpath_client::api::Request;
use podpath_client::watch::{Event, watch};
use podpath_daemon::Readiness;
use podpath_e2e::cluster::{self, Spec};
use podpath_e2e::proxy::Fault;
use podpath_e2e::wait::PATIENCE;
use podpath_objects::object::{Kind, Meta, Version};
use podpath_objects::quantity::Quantity;
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use serde::Deserialize;
use serde_json::json;

use crate::libs::{CONFIG_MAP, ROOMY};

#[derive(Deserialize)]
struct Sizes {
    metadata: Meta,
    data: BTreeMap<String, Quantity>,
}

impl Watched for Sizes {
    const KIND: Kind = CONFIG_MAP;
    const FIELD_SELECTOR: &str = "metadata.namespace!=kube-system";

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

/// Each object's name and size, or no size if it is unreadable.
type View = BTreeMap<Uid, (Box<str>, Option<i64>)>;

async fn follow(
    batches: &mut BoxStream<'_, Vec<Event<Sizes>>>,
    view: &mut View,
    done: impl Fn(&View, &Event<Sizes>) -> bool,
) -> Result<()> {
    let mut finished = false;
    while !finished {
        for event in tokio::time::timeout(PATIENCE, batches.next()).await?.context("the stream ended")? {
            match &event {
                Event::Applied(object) => view
                    .insert(object.uid(), (object.metadata.name.clone(), Some(object.data["size"].units()))),
                Event::Unreadable(metadata) => view.insert(metadata.uid, (metadata.name.clone(), None)),
                Event::Deleted(uid) => view.remove(uid),
                _ => None,
            };
            finished |= done(view, &event);
        }
    }
    Ok(())
}

#[test]
fn pages_unreadable_objects_and_relists_all_arrive_as_changes() {
    cluster::test(Spec::default(), async |cluster| {
        let create = async |name: &str, size: &str| {
            cluster
                .create(CONFIG_MAP, "default", &json!({"metadata": {"name": name}, "data": {"size": size}}))
                .await
        };
        try_join_all((0..600).map(async |number| create(&format!("n{number}"), "1").await)).await?;
        create("unreadable", "large").await?;

        let expired = Arc::new(AtomicBool::new(true));
        let expire_once = expired.clone();
        let lose_a_page = AtomicBool::new(true);
        let proxy = cluster.proxy(move |request| {
            let is_later_page = request.uri.query().is_some_and(|query| query.contains("continue=ey"));
            let is_watch = request.uri.query().is_some_and(|query| query.contains("watch=true"));
            if is_watch && expire_once.swap(false, Ordering::SeqCst) {
                Fault::Reject(StatusCode::GONE)
            } else if is_later_page && lose_a_page.swap(false, Ordering::SeqCst) {
                Fault::DropReply
            } else {
                Fault::None
            }
        })?;
        let readiness = Readiness::default();
        let mut view = View::new();
        let mut batches = watch::<Sizes>(&proxy.client(ROOMY)?, &readiness);
        assert_eq!(readiness.reasons().len(), 1);
        let listed = |_: &View, event: &Event<Sizes>| matches!(event, Event::Listed);
        follow(&mut batches, &mut view, listed).await?;
        assert_eq!((view.len(), view.values().filter(|(_, size)| size.is_none()).count()), (601, 1));
        assert!(readiness.reasons().is_empty());

        // The stream is not being polled, so its next watch comes after this, and is told to list again.
        cluster
            .client()
            .send(&Request::new(http::Method::DELETE, CONFIG_MAP.path("default", "n0"), ""))
            .await?;
        create("n0", "2").await?;
        follow(&mut batches, &mut view, listed).await?;
        assert!(!expired.load(Ordering::SeqCst));
        assert_eq!(
            view.values().filter(|(name, _)| &**name == "n0").map(|(_, size)| *size).collect::<Vec<_>>(),
            [Some(2)]
        );

        cluster.start_apiserver().await?;
        create("after-restart", "3").await?;
        follow(&mut batches, &mut view, |view, _| view.values().any(|(_, size)| *size == Some(3))).await
    });
}
