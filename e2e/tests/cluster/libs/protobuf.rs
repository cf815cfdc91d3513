//! A watch in protobuf gives what one in JSON would.

use anyhow::{Context, Result};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use podpath_client::api::Request;
use podpath_client::watch::{Event, watch};
use podpath_daemon::Readiness;
use podpath_e2e::cluster::{self, Cluster, Spec};
use podpath_e2e::scheduling::{PRIORITY_CLASS, create_all, gpu_node};
use podpath_e2e::wait::PATIENCE;
use podpath_objects::object::{Kind, Meta, Version};
use podpath_objects::protobuf::Shape::{Later, Map, Text};
use podpath_objects::protobuf::{Fields, METADATA};
use podpath_objects::uid::Uid;
use podpath_objects::watched::Watched;
use podpath_protobuf::reply::MEDIA_TYPE;
use podpath_scheduler_core::model::{Node, Pod};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::libs::CONFIG_MAP;

fn events<T: Watched>(cluster: &Cluster) -> BoxStream<'static, Event<T>> {
    watch(cluster.client(), &Readiness::default()).flat_map(stream::iter).boxed()
}

async fn next<T>(events: &mut (impl Stream<Item = Event<T>> + Unpin)) -> Result<T> {
    loop {
        if let Event::Applied(object) =
            tokio::time::timeout(PATIENCE, events.next()).await?.context("it ended")?
        {
            return Ok(object);
        }
    }
}

#[test]
fn the_scheduler_reads_a_pod_and_a_node_as_from_json() {
    let apiserver_flags = vec!["--feature-gates=ContainerRestartRules=true".into()];
    cluster::test(Spec { apiserver_flags, ..Spec::default() }, async |cluster| {
        let class = json!({"metadata": {"name": "low"}, "value": -5, "preemptionPolicy": "Never"});
        cluster.create(PRIORITY_CLASS, "", &class).await?;
        let runtime =
            json!({"metadata": {"name": "heavy"}, "handler": "a", "overhead": {"podFixed": {"cpu": "1"}}});
        cluster.create(Kind::new("node.k8s.io/v1", "RuntimeClass", "runtimeclasses"), "", &runtime).await?;
        let manifest: Value = serde_saphyr::from_str(include_str!("every_field.yaml"))?;
        cluster.create(Kind::POD, "default", &manifest).await?;
        let path = Kind::POD.path("default", "whole");
        let status = Request::merge_patch(format!("{path}/status"), &json!({"status": manifest["status"]}));
        let delete = Request::new(http::Method::DELETE, path.clone(), "");

        let mut pods = events::<Pod>(cluster);
        for request in [Request::get(path), status, delete] {
            let from_json: Pod = cluster.client().fetch(&request).await?;
            assert_eq!(format!("{:#?}", next(&mut pods).await?), format!("{from_json:#?}"));
        }

        let taints = json!([{"key": "a", "value": "b", "effect": "NoExecute"}]);
        let images = json!([{"names": ["web:1", "web:2"], "sizeBytes": 5_000_000_000_u64}, {}]);
        let fields = json!({"spec": {"unschedulable": true, "taints": taints}, "status": {"images": images}});
        let from_json =
            Node::read(&cluster.create(Kind::NODE, "", &gpu_node("a", fields)).await?.to_string())?;
        assert_eq!(format!("{:#?}", next(&mut events::<Node>(cluster)).await?), format!("{from_json:#?}"));
        Ok(())
    });
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    metadata: Meta,
    data: Value,
    /// Stands for a field that a later Kubernetes adds.
    binary_data: Option<Value>,
    /// Not among the protobuf's fields, so it tells the format.
    immutable: Option<bool>,
}

impl Watched for Settings {
    const KIND: Kind = CONFIG_MAP;
    const FIELD_SELECTOR: &str = "metadata.namespace!=kube-system";
    const PAGE_SIZE: u16 = 10;
    const PROTOBUF: Option<Fields> =
        Some(&[(1, "metadata", METADATA), (2, "data", Map(&Text)), (3, "", Later)]);

    fn uid(&self) -> Uid {
        self.metadata.uid
    }

    fn version(&self) -> Version {
        self.metadata.resource_version
    }
}

#[test]
fn pages_errors_and_a_later_field_lose_nothing() {
    cluster::test(Spec::default(), async |cluster| {
        let refusal =
            cluster.client().send(&Request::get(CONFIG_MAP.path("default", "a")).accept(MEDIA_TYPE)).await;
        let refusal = refusal.err().context("it was found")?;
        assert_eq!(refusal.status().map(|it| &*it.message), Some(r#"configmaps "a" not found"#));

        // It spans many reads. A false `immutable` is a zero in protobuf, and so is passed over.
        let data = json!({"large": "x".repeat(200_000)});
        let map = |name: &str| json!({"metadata": {"name": name}, "data": data, "immutable": false});
        create_all(cluster, CONFIG_MAP, "default", (0..35).map(|number| map(&format!("n{number:02}"))))
            .await?;
        let mut maps = events::<Settings>(cluster);
        let mut expect = async |name: &str| {
            let found = next(&mut maps).await.with_context(|| format!("{name} did not come"))?;
            assert_eq!((&*found.metadata.name, &found.data, found.immutable), (name, &data, None));
            anyhow::Ok(())
        };
        for number in 0..35 {
            expect(&format!("n{number:02}")).await?;
        }
        cluster.create(CONFIG_MAP, "default", &map("watched")).await?;
        expect("watched").await?;

        // The new apiserver ends the next watch with an error, since its version is too old.
        cluster.create(CONFIG_MAP, "kube-system", &map("unseen")).await?;
        cluster.start_apiserver().await?;
        for number in 0..35 {
            expect(&format!("n{number:02}")).await?;
        }
        expect("watched").await?;

        let later = json!({"metadata": {"name": "later"}, "data": data, "binaryData": {"a": "AA=="}});
        cluster.create(CONFIG_MAP, "default", &later).await?;
        for maps in [&mut maps, &mut events(cluster)] {
            let found = next(maps).await?;
            assert_eq!(
                (&*found.metadata.name, found.binary_data),
                ("later", Some(later["binaryData"].clone()))
            );
        }
        Ok(())
    });
}
