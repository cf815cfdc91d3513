//! Labelling a namespace warns of its pods, as Kubernetes' own label does.

use anyhow::ensure;
use podpath_e2e::admission::dry_run;
use podpath_e2e::cluster::{self, Spec, Stage};
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::json;

use crate::webhook::pod;

#[test]
fn the_warnings_are_those_of_the_built_in_label() {
    cluster::test(Spec::apiserver_with([Stage::Webhook]), async |cluster| {
        cluster.create_namespace("shop", json!({})).await?;
        let on_host = json!({"hostPID": true});
        let with_path = json!({"volumes": [{"name": "a", "hostPath": {"path": "/"}}]});
        for (number, spec) in
            [&on_host, &on_host, &on_host, &with_path, &with_path, &json!({})].into_iter().enumerate()
        {
            let mut pod = pod(spec.clone());
            pod["metadata"]["name"] = format!("pod-{number}").into();
            cluster.create(Kind::POD, "shop", &pod).await?;
        }
        let path = Kind::NAMESPACE.path("", "shop");
        let warnings = async |label: &str, level: &str| {
            let mut namespace = cluster.get(&path).await?;
            namespace["metadata"]["labels"][label] = level.into();
            anyhow::Ok(dry_run(cluster, http::Method::PUT, &path, &namespace).await?.warnings)
        };
        for (level, count) in [("baseline", 3), ("restricted", 4), ("privileged", 0)] {
            // Both give up on a busy machine.
            eventually("both warn alike", async || {
                let stock = warnings("pod-security.kubernetes.io/enforce", level).await?;
                let ours = warnings("podpath.dev/enforce", level).await?;
                ensure!(ours == stock && ours.len() == count, "{ours:?}, and stock {stock:?}");
                Ok(())
            })
            .await?;
        }
        assert!(
            warnings("podpath.dev/enforce", "strict").await?[0].contains("every new pod will be refused")
        );
        cluster.kubectl_line("label namespace shop podpath.dev/enforce=baseline").await?;
        assert_eq!(warnings("team", "a").await?, [""; 0]);
        Ok(())
    });
}
