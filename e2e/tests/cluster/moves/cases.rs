//! What can meet a move. Each case has namespaces of its own, so all run at once.

use anyhow::{Result, ensure};
use podpath_e2e::cluster::Cluster;
use podpath_e2e::wait::eventually;
use podpath_objects::object::Kind;
use serde_json::{Value, json};

use super::shop::{Shop, has_left, name};

fn move_now() -> Value {
    json!({"metadata": {"annotations": {"podpath.dev/move-now": "true"}}})
}

pub(super) async fn an_eviction_waits_until_the_replacement_is_listed(cluster: &Cluster) -> Result<()> {
    let shop = Shop::open(cluster, "plain", json!({})).await?;
    assert_eq!(shop.evict(&shop.first, json!({"dryRun": ["All"]})).await?, 201);
    cluster.client().send(&shop.eviction(&shop.first, json!({})).query("dryRun", "All")).await?;
    assert_eq!(shop.evict(&shop.first, json!({"preconditions": {"uid": "another"}})).await?, 409);
    shop.until_put_back().await?;

    assert_eq!(shop.evict(&shop.first, json!({"gracePeriodSeconds": 77})).await?, 429);
    shop.until_replacement_is_made().await?;
    shop.make_ready_at(|| None).await?;
    shop.kubectl("wait deployment/web --for=condition=Available --timeout=120s").await?;
    assert_eq!(shop.evict(&shop.first, json!({})).await?, 429, "the replacement is not listed");

    shop.make_ready().await?;
    shop.until_moved().await?;
    shop.until_told("Moved", &shop.first).await?;
    let old = cluster.get(&shop.path(Kind::POD, &shop.first)).await?;
    assert_eq!(old["metadata"]["deletionGracePeriodSeconds"], 77);
    assert_eq!(shop.evict(&shop.first, json!({})).await?, 201);
    Ok(())
}

pub(super) async fn what_cannot_move_is_evicted_at_once(cluster: &Cluster) -> Result<()> {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "web"}}]);
    let with_claim = json!({"spec": {"template": {"spec": {"volumes": volumes}}}});
    for (namespace, more, mode, status) in [
        ("recreate", json!({"spec": {"strategy": {"type": "Recreate"}}}), "ReadWriteMany", 201),
        ("no-surge", json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0}}}}), "ReadWriteMany", 201),
        (
            "opted-out",
            json!({"metadata": {"annotations": {"podpath.dev/move": "false"}}}),
            "ReadWriteMany",
            201,
        ),
        ("one-node", with_claim.clone(), "ReadWriteOnce", 201),
        ("many-nodes", with_claim, "ReadWriteMany", 429),
    ] {
        let shop = Shop::open(cluster, namespace, more).await?;
        let claim = json!({"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}});
        shop.create(Kind::PERSISTENT_VOLUME_CLAIM, claim).await?;
        assert_eq!(shop.evict(&shop.first, json!({})).await?, status, "{namespace}");
    }
    Ok(())
}

pub(super) async fn pods_take_turns_within_max_surge(cluster: &Cluster) -> Result<()> {
    let shop = Shop::open(cluster, "turns", json!({"spec": {"replicas": 3}})).await?;
    let old = shop.pods().await?;
    let is_old = |pod: &&Value| old.iter().any(|it| name(it) == name(pod));
    for pod in &old {
        assert_eq!(shop.evict(name(pod), json!({})).await?, 429);
    }
    for left in [3, 2, 1] {
        let pods = shop.until("the next has its turn", |pods| {
            pods.iter().filter(is_old).count() == left && pods.len() >= 4
        });
        let pods = pods.await?;
        assert_eq!((pods.len(), pods.iter().filter(|pod| has_left(pod)).count()), (4, 1));
        shop.make_ready().await?;
    }
    shop.until("all are new", |pods| pods.len() == 3 && !pods.iter().any(|pod| is_old(&pod))).await.map(drop)
}

pub(super) async fn budgets_count_both_pods_and_have_the_last_word(cluster: &Cluster) -> Result<()> {
    let shop = Shop::open(cluster, "budget", json!({})).await?;
    let budget = Kind::POD_DISRUPTION_BUDGET;
    shop.create(budget, json!({"minAvailable": 2, "selector": {"matchLabels": {"app": "web"}}})).await?;
    shop.begin_move().await?;
    shop.make_ready().await?;
    eventually("the budget itself refuses", async || {
        let refusal =
            cluster.client().send(&shop.eviction(&shop.first, json!({}))).await.expect_err("it was evicted");
        ensure!(refusal.to_string().contains("disruption budget"), "{refusal}");
        Ok(())
    })
    .await?;
    shop.patch(budget, "web", json!({"spec": {"minAvailable": null, "maxUnavailable": 0}})).await?;
    shop.until_moved().await
}

pub(super) async fn an_eviction_goes_on_when_the_replacement_is_refused(cluster: &Cluster) -> Result<()> {
    let shop = Shop::open(cluster, "quota", json!({})).await?;
    shop.create(Kind::RESOURCE_QUOTA, json!({"hard": {"pods": "1"}})).await?;
    eventually("the quota is in force", async || {
        ensure!(
            shop.kubectl("run a --image=a --dry-run=server")
                .await
                .is_err_and(|it| it.to_string().contains("exceeded"))
        );
        Ok(())
    })
    .await?;
    assert_eq!(shop.evict(&shop.first, json!({})).await?, 429);
    shop.until_told("MoveFailed", "exceeded quota").await?;
    shop.until("the pod is evicted", <[Value]>::is_empty).await?;

    let shop = Shop::open(cluster, "by-hash", json!({})).await?;
    let labels = shop.pods().await?[0]["metadata"]["labels"].clone();
    shop.patch(Kind::SERVICE, "web", json!({"spec": {"selector": labels}})).await?;
    shop.evict(&shop.first, json!({})).await?;
    shop.until_told("MoveFailed", "Service web selects it by pod-template-hash").await?;
    shop.until_moved().await
}

pub(super) async fn the_annotation_moves_a_pod_or_says_why_not(cluster: &Cluster) -> Result<()> {
    let shop = Shop::open(cluster, "now", json!({})).await?;
    shop.patch(Kind::POD, &shop.first, move_now()).await?;
    shop.until_replacement_is_made().await?;
    shop.make_ready().await?;
    shop.until_moved().await?;

    let shop = Shop::open(cluster, "not-now", json!({"spec": {"strategy": {"type": "Recreate"}}})).await?;
    shop.patch(Kind::POD, &shop.first, move_now()).await?;
    shop.until_told("MoveFailed", "Recreate").await?;
    shop.until_put_back().await?;

    let shop = Shop::open(cluster, "always", json!({"spec": {"template": move_now()}})).await?;
    shop.until_told("MoveFailed", "in its template").await?;
    shop.until_put_back().await
}

pub(super) async fn a_rollout_takes_the_room_back(cluster: &Cluster) -> Result<()> {
    let shop = Shop::moving(cluster, "rollout").await?;
    shop.kubectl("set image deployment/web main=b").await?;
    let is_new = |pod: &Value| pod["spec"]["containers"][0]["image"] == "b";
    let is_back = |pod: &Value| name(pod) == shop.first && !has_left(pod);
    let is_a_plain_rollout =
        |pods: &[Value]| pods.len() == 2 && pods.iter().all(|pod| is_new(pod) || is_back(pod));
    shop.until("the rollout has the old pod and its own", is_a_plain_rollout).await?;
    assert_eq!(shop.evict(&shop.first, json!({})).await?, 429);
    shop.make_ready().await?;
    shop.until("only the rollout's pod is left", |pods| matches!(pods, [pod] if is_new(pod))).await.map(drop)
}

pub(super) async fn a_move_is_called_off(cluster: &Cluster) -> Result<()> {
    let uncordon = async {
        let shop = Shop::moving(cluster, "uncordon").await?;
        shop.kubectl("uncordon uncordon").await?;
        shop.until_told("MoveCalledOff", "no longer cordoned").await?;
        shop.until_put_back().await
    };
    let orphan = async {
        let shop = Shop::moving(cluster, "orphan").await?;
        shop.kubectl("delete deployment/web --cascade=orphan").await?;
        shop.until_put_back().await
    };
    let ends_with = async |namespace, command: &str, pods| {
        let shop = Shop::moving(cluster, namespace).await?;
        shop.kubectl(&command.replace("POD", &shop.first)).await?;
        shop.until("no extra pod is left", |left| left.len() == pods && !left.iter().any(has_left))
            .await
            .map(drop)
    };
    tokio::try_join!(
        uncordon,
        orphan,
        ends_with("zero", "scale deployment/web --replicas=0", 0),
        ends_with("deleted", "delete deployment/web", 0),
        ends_with("pod-deleted", "delete pod POD --wait=false", 1),
    )
    .map(drop)
}
