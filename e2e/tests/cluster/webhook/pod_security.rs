//! Our Pod Security beside the built-in one.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use podpath_e2e::admission::{Answer, dry_run};
use podpath_e2e::cluster::{self, Cluster, Spec, Stage};
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use crate::webhook::{pod, random_pods, try_create, until_pod, workload};

const PODS: u64 = 2000;
const WORKLOADS: u64 = 200;
const DEBUGGED: u64 = 60;
/// Each side of every version at which a check changed.
const VERSIONS: [&str; 20] = [
    "latest", "v1.0", "v1.7", "v1.8", "v1.18", "v1.19", "v1.21", "v1.22", "v1.23", "v1.24", "v1.25", "v1.26",
    "v1.27", "v1.28", "v1.29", "v1.30", "v1.31", "v1.32", "v1.33", "v1.34",
];
const REASONS: [&str; 17] = [
    "forbidden AppArmor",
    "non-default capabilities",
    "host namespaces",
    "hostPath volumes",
    "hostPort",
    "probe or lifecycle host",
    "privileged",
    "procMount",
    "seLinuxOptions",
    "seccompProfile",
    "forbidden sysctls",
    "hostProcess",
    "allowPrivilegeEscalation != false",
    "unrestricted capabilities",
    "restricted volume types",
    "runAsNonRoot != true",
    "runAsUser=0",
];

/// The labels of each pair of namespaces, without their prefix.
fn settings() -> Vec<Vec<(&'static str, &'static str)>> {
    let pinned = |version| {
        [
            vec![("enforce", "restricted"), ("enforce-version", version)],
            vec![
                ("enforce", "baseline"),
                ("enforce-version", version),
                ("warn", "restricted"),
                ("warn-version", version),
            ],
        ]
    };
    let latest = [vec![("enforce", "baseline")], vec![("enforce", "restricted")], vec![("warn", "baseline")]];
    VERSIONS.into_iter().flat_map(pinned).chain(latest.into_iter().cycle().take(12)).collect()
}

/// Makes the namespaces `stock-N` and `ours-N`. In each, a pod named `pod` predates the labels.
async fn create_pair(cluster: &Cluster, number: usize, setting: &[(&str, &str)]) -> Result<()> {
    for (side, prefix) in [("stock", "pod-security.kubernetes.io"), ("ours", "podpath.dev")] {
        let name = format!("{side}-{number}");
        cluster.create_namespace(&name, json!({})).await?;
        let mut old = pod(json!({"automountServiceAccountToken": false}));
        old["metadata"]["name"] = "old".into();
        cluster.create(Kind::POD, &name, &old).await?;
        let labels: Value = setting.iter().map(|(key, value)| (format!("{prefix}/{key}"), *value)).collect();
        let patch = json!({"metadata": {"labels": labels}});
        cluster
            .client()
            .send(&podpath_client::api::Request::merge_patch(Kind::NAMESPACE.path("", &name), &patch))
            .await?;
    }
    Ok(())
}

/// Stock's verdict, after checking that ours is the same.
async fn compare(case: u64, pairs: usize, ask: impl AsyncFn(String) -> Result<Answer>) -> Result<Answer> {
    let number = case as usize % pairs;
    let stock = ask(format!("stock-{number}")).await?;
    let ours = ask(format!("ours-{number}")).await?;
    let verdict = |answer: &Answer| (answer.code, answer.denial.clone(), answer.warnings.clone());
    assert_eq!(verdict(&ours), verdict(&stock), "case {case}");
    assert_ne!(stock.code, 422, "case {case} is not valid: {:?}", stock.denial);
    Ok(stock)
}

#[test]
fn verdicts_messages_and_warnings_equal_the_built_in_ones() {
    cluster::test(Spec::apiserver_with([Stage::Webhook]), async |cluster| {
        let settings = settings();
        let pairs = settings.len();
        let creations =
            settings.iter().enumerate().map(|(number, setting)| create_pair(cluster, number, setting));
        stream::iter(creations).buffered(4).try_collect::<()>().await?;
        create_pair(cluster, pairs, &[("enforce", "restricted")]).await?;
        for side in ["stock", "ours"] {
            until_pod(cluster, &format!("{side}-{pairs}"), &pod(json!({})), |answer| answer.code == 403)
                .await?;
        }

        let pods = (0..PODS).map(|seed| {
            compare(seed, pairs, async move |namespace| {
                try_create(cluster, Kind::POD, &namespace, &random_pods::pod(seed)).await
            })
        });
        let answers: Vec<_> = stream::iter(pods).buffer_unordered(4).try_collect().await?;
        let denials: Vec<_> = answers.iter().filter_map(|answer| answer.denial.as_deref()).collect();
        let unseen: BTreeSet<_> =
            REASONS.iter().filter(|reason| !denials.iter().any(|denial| denial.contains(**reason))).collect();
        assert!(unseen.is_empty() && (500..1600).contains(&denials.len()), "{unseen:?} of {}", denials.len());

        let mut warned = 0;
        for seed in 0..WORKLOADS {
            let deployment = workload(&random_pods::pod(seed));
            let answer = compare(seed, pairs, async |namespace| {
                try_create(cluster, Kind::DEPLOYMENT, &namespace, &deployment).await
            })
            .await?;
            assert_eq!(answer.denial, None);
            warned += usize::from(answer.warnings.iter().any(|warning| warning.starts_with("would violate")));
        }
        assert!(warned > 50, "{warned}");

        let mut denied = 0;
        for seed in 0..DEBUGGED {
            let privileged = json!([{"name": "debug", "image": "image", "securityContext": {"privileged": seed % 3 == 0}}]);
            for (subresource, pointer, value) in [
                ("/ephemeralcontainers", ["spec", "ephemeralContainers"], privileged),
                ("", ["metadata", "labels"], json!({"a": "b"})),
                ("", ["spec", "containers"], Value::Null),
            ] {
                let answer = compare(seed, pairs, async |namespace| {
                    let path = Kind::POD.path(&namespace, "old");
                    let mut pod = cluster.get(&path).await?;
                    match &value {
                        Value::Null => pod[pointer[0]][pointer[1]][0]["image"] = "newer".into(),
                        value => pod[pointer[0]][pointer[1]] = value.clone(),
                    }
                    dry_run(cluster, http::Method::PUT, &(path + subresource), &pod).await
                });
                denied += usize::from(answer.await?.denial.is_some());
            }
        }
        assert!(denied > 50, "{denied}");
        Ok(())
    });
}
