//! Runs the commands of `docs/install.md` as they are written, from the plugin to the uninstall.

use anyhow::{Context, Result, ensure};

use super::{
    HEALTHY, KindCluster, denies_a_privileged_pod, deploy, has_nothing_of_the_chart, is_served, requests,
    schedulers_of_nginx, without_restarts,
};
use crate::cluster::chart::checkout;

/// What the page has the reader set before its first step.
const PRELUDE: &str = r#"helm() { helm3 "$@"; }
CHART=$(echo podpath-*.tgz) REPOSITORY=podpath TAG=$(cut -d: -f2 image) APP=shop NODE=$KIND_NAME-worker
"#;

type Check = fn(&KindCluster) -> Result<()>;

/// For each block in order: words that it has, and what must hold after it.
const AFTER: [(&str, Check); 12] = [
    ("podpath doctor", |_| Ok(())),
    ("shadow.enabled=true", shadows_compare),
    ("controllers.shadow=true", admits_and_routes),
    ("controllers.enabled=true", pulls_ahead),
    ("sed -i", |_| Ok(())),
    ("kubectl wait", makes_pods),
    ("shim.enabled=true", |kind| has_shims(kind, 1)),
    ("shim.nodeSelector=null", |kind| has_shims(kind, 2)),
    ("cni.enabled=true", wires_pods),
    ("sed -i", |_| Ok(())),
    ("cni.networkPolicy=false", |_| Ok(())),
    ("helm uninstall", leaves_nothing),
];

struct Block<'a> {
    script: &'a str,
    is_for_the_control_plane: bool,
}

fn blocks(page: &str) -> Result<Vec<Block<'_>>> {
    let steps = page.split_once("\n### 1. ").and_then(|(_, rest)| rest.split_once("\n## Values"));
    let parts: Vec<_> = steps.context("the page has no steps")?.0.split("```").collect();
    let mut blocks = Vec::new();
    for [prose, code] in parts.as_chunks().0 {
        let script = code.strip_prefix("sh\n").context("a block is not for the shell")?;
        blocks.push(Block {
            script,
            is_for_the_control_plane: prose.trim_end().ends_with("On each control-plane node:"),
        });
    }
    let is_checked = blocks.len() == AFTER.len()
        && blocks.iter().zip(AFTER).all(|(block, (words, _))| block.script.contains(words));
    ensure!(is_checked, "the page's blocks are not those that have checks");
    Ok(blocks)
}

fn page() -> Result<String> {
    Ok(std::fs::read_to_string(checkout().join("docs/install.md"))?)
}

pub(super) fn run(kind: &KindCluster) -> Result<()> {
    let page = page()?;
    for (Block { script, is_for_the_control_plane }, (_, check)) in blocks(&page)?.into_iter().zip(AFTER) {
        let [_, failed] = requests(kind)?;
        let reloads = last_reloads(kind)?;
        if is_for_the_control_plane {
            kind.on(&kind.nodes()?[0], script)?;
        } else {
            without_restarts(kind, || kind.sh(&format!("{PRELUDE}{script}")).map(drop))?;
        }
        // Putting the shim on or taking it off makes the cluster's DNS unready for a moment.
        let removes_the_shim = script.contains("uninstall");
        ensure!(
            removes_the_shim || script.contains("shim.") || requests(kind)?[1] == failed,
            "requests failed during {script}"
        );
        ensure!(removes_the_shim || last_reloads(kind)? == reloads, "systemd was reloaded by {script}");
        check(kind).with_context(|| format!("after {script}"))?;
    }
    Ok(())
}

fn last_reloads(kind: &KindCluster) -> Result<Vec<String>> {
    kind.on_each("systemctl show --value -p UnitsLoadTimestampMonotonic | grep .")
}

fn shadows_compare(kind: &KindCluster) -> Result<()> {
    kind.sh("kubectl run seen --image=nginx; kubectl wait pod/seen --for=condition=PodScheduled; kubectl delete pod seen --wait=false")?;
    kind.until("(kubectl podpath doctor || true) | grep 'shadow-scheduler.* [1-9][0-9]* compared, 0 differ'")
        .map(drop)
}

fn admits_and_routes(kind: &KindCluster) -> Result<()> {
    denies_a_privileged_pod(kind)?;
    kind.until(
        "kubectl run a -n shop --image=a --dry-run=server -o yaml | grep 'schedulerName: rust-scheduler'",
    )?;
    kind.sh("kubectl get -n podpath-system statefulset/podpath-shadow-controllers").map(drop)
}

fn pulls_ahead(kind: &KindCluster) -> Result<()> {
    kind.sh("kubectl create deployment ahead --image=nginx; kubectl rollout status deployment/ahead --timeout=2m
             kubectl annotate deployment ahead podpath.dev/pull-ahead=true; kubectl rollout pause deployment ahead
             kubectl set image deployment/ahead nginx=Not:A:Name")?;
    kind.until("kubectl get events --field-selector reason=PullAheadFailed | grep deployment/ahead")?;
    kind.sh("kubectl delete deployment ahead --cascade=foreground").map(drop)
}

fn makes_pods(kind: &KindCluster) -> Result<()> {
    deploy(kind, true)?;
    ensure!(schedulers_of_nginx(kind)? == "rust-scheduler");
    kind.sh("kubectl logs -n podpath-system daemonset/podpath-controllers | grep pod-create | grep nginx")
        .map(drop)
}

fn has_shims(kind: &KindCluster, count: usize) -> Result<()> {
    let found = kind.kubelets_on_shim()?;
    ensure!(found == count, "{found} kubelets are on the shim");
    Ok(())
}

fn wires_pods(kind: &KindCluster) -> Result<()> {
    deploy(kind, true)?;
    let bridged = kind.on(&kind.nodes()?[1], "ip -o link show master cni0 | wc -l")?;
    ensure!(bridged.parse::<u8>()? >= 3, "{bridged} pods are on the bridge");
    kind.until(HEALTHY).map(drop)
}

fn leaves_nothing(kind: &KindCluster) -> Result<()> {
    has_shims(kind, 0)?;
    kind.on_each("test ! -e /usr/local/bin/podpath-cri-shim; test ! -e /etc/cni/net.d/00-podpath.conflist")?;
    has_nothing_of_the_chart(kind)?;
    kind.sh("test -z \"$(kubectl get nodes -o yaml | grep -E 'podpath.dev/(shim|cni): ')\"")?;
    is_served(kind)?;
    deploy(kind, false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_block_of_the_page_has_its_check() -> Result<()> {
        let page = page()?;
        let on_the_node = blocks(&page)?.iter().filter(|block| block.is_for_the_control_plane).count();
        assert_eq!(on_the_node, 2);
        Ok(())
    }
}
