//! The chart under real Helm, with its own pods and hooks. `make test-kind` adds the shim, which needs systemd.

mod moves;
mod refusals;
mod rights;
mod sequences;

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use podpath_e2e::cluster::chart::{NAMESPACE, checkout, template};
use podpath_e2e::cluster::{Cluster, Spec};
use podpath_e2e::wait::eventually;
use podpath_objects::json::text;
use serde_json::Value;

/// One replica of each is enough here, and starts sooner.
const SMALL: &str = "--set=webhook.replicas=1,scheduler.replicas=1,spans.enabled=false,cni.takeOver=true,scheduler.installCRD=false";
const KINDS: &str = "statefulsets,daemonsets,services,configmaps,secrets,serviceaccounts,roles,rolebindings,clusterroles,\
    clusterrolebindings,poddisruptionbudgets,priorityclasses,flowschemas,validatingadmissionpolicies,validatingadmissionpolicybindings,\
    validatingwebhookconfigurations,mutatingwebhookconfigurations";
const OUR_CONFLIST: &str = "/etc/cni/net.d/00-podpath.conflist";
const BAD_POLICY: &str = "--set=webhook.policies.typo\\.yaml=apiVersion: admissionregistration.k8s.io/v1\nkind: ValidatingAdmisionPolicy";
/// A Service with a pod on the first node, in a namespace that opts in to routing.
const SHOP: &str = "---
{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {podpath.dev/scheduler: rust-scheduler}}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: shop}}
---
{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop}, spec: {clusterIP: 10.96.7.7, selector: {app: web}, ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Pod, metadata: {name: web, namespace: shop, labels: {app: web}},
 spec: {nodeName: node1, containers: [{name: web, image: nginx}]}}";

fn spec(nodes: u8) -> Spec {
    Spec { nodes, manager_flags: MANAGER_FLAGS.map(String::from).into(), ..Spec::default() }
}

const MANAGER_FLAGS: [&str; 3] =
    ["--kube-api-qps=200", "--leader-elect-retry-period=500ms", "--leader-elect-lease-duration=60s"];

struct Helm<'a> {
    cluster: &'a Cluster,
    /// `helm` or `helm3`.
    program: &'static str,
}

impl<'a> Helm<'a> {
    async fn start(cluster: &'a Cluster, program: &'static str) -> Result<Self> {
        cluster.load_image()?;
        // The harness gives these to stages that it runs by hand.
        cluster.kubectl_line("delete -A roles,rolebindings,clusterroles,clusterrolebindings -l app.kubernetes.io/name=podpath --wait=false").await?;
        cluster.kubectl_line("label node node1 node-role.kubernetes.io/control-plane=").await?;
        cluster.apply(SHOP).await?;
        Ok(Self { cluster, program })
    }

    /// Whether the command succeeded, and all that it printed.
    async fn run(&self, arguments: &[&str]) -> Result<(bool, String)> {
        let mut helm = self.cluster.tool(self.program);
        helm.env("HELM_MAX_HISTORY", "0")
            .current_dir(checkout().join("charts/podpath"))
            .args(arguments)
            .args(["--namespace", NAMESPACE]);
        let output = helm.output().await?;
        Ok((output.status.success(), String::from_utf8([output.stdout, output.stderr].concat())?))
    }

    async fn succeed(&self, arguments: &[&str]) -> Result<String> {
        let (has_succeeded, printed) = self.run(arguments).await?;
        ensure!(has_succeeded, "helm {arguments:?}: {printed}");
        Ok(printed)
    }

    /// Runs a command that a hook must refuse, with each of `words`.
    async fn refused(&self, arguments: &[&str], words: &[&str]) -> Result<String> {
        let (has_succeeded, printed) = self.run(arguments).await?;
        let is_refusal = !has_succeeded && printed.contains("nothing was changed");
        ensure!(
            is_refusal && words.iter().all(|word| printed.contains(word)),
            "helm {arguments:?}: {printed}"
        );
        Ok(printed)
    }

    /// Runs, in a shell, the command of `refusal` that begins with `start`.
    async fn follow_advice(&self, refusal: &str, start: &str) -> Result<()> {
        let command = Vec::from_iter(refusal.split('`').filter(|part| part.starts_with(start))).join("; ");
        ensure!(!command.is_empty(), "{refusal}");
        let tools = self.cluster.tools();
        let script = format!(
            "helm() {{ {:?} \"$@\"; }}; kubectl() {{ {:?} \"$@\"; }}; {command}",
            tools.program(self.program),
            tools.program("kubectl")
        );
        let mut shell = tokio::process::Command::new("bash");
        shell
            .env("HELM_MAX_HISTORY", "0")
            .env("KUBECONFIG", self.cluster.file("kubeconfig"))
            .env("HOME", self.cluster.file("home"));
        podpath_e2e::host::stdout_of(&command, shell.args(["-ec", &script]).output().await?).map(drop)
    }

    /// Each revision's number and status.
    async fn history(&self) -> Result<Vec<(u64, String)>> {
        let revisions: Vec<Value> =
            serde_json::from_str(&self.succeed(&["history", "podpath", "-o=json"]).await?)?;
        Ok(revisions
            .iter()
            .map(|it| (it["revision"].as_u64().unwrap(), text(&it["status"]).to_owned()))
            .collect())
    }

    /// Waits until the cluster has just the objects that the chart has with `flags`, or none of the chart's.
    async fn until_objects_are(&self, flags: Option<&[&str]>) -> Result<()> {
        let name =
            |object: &Value| format!("{}/{}", text(&object["kind"]), text(&object["metadata"]["name"]));
        let mut wanted = BTreeSet::new();
        if let Some(flags) = flags {
            let rendered = template(self.cluster.tools(), "helm", &[&[SMALL, "--no-hooks"], flags].concat())?;
            let objects = podpath_manifests::objects(rendered.as_bytes())?;
            wanted.extend(objects.iter().map(name));
        }
        // While there is a release, a hook that failed keeps its Job.
        let kinds = if flags.is_some() { KINDS.to_owned() } else { format!("{KINDS},jobs,pods") };
        eventually("the objects are those of the last good step", async || {
            let list = self
                .cluster
                .kubectl(&["get", &kinds, "-A", "-l=app.kubernetes.io/name=podpath", "-o=json"])
                .await?;
            let list: Value = serde_json::from_str(&list)?;
            let found: BTreeSet<_> = podpath_objects::json::items(&list["items"]).map(name).collect();
            ensure!(found == wanted, "{:?}", Vec::from_iter(found.symmetric_difference(&wanted)));
            Ok(())
        })
        .await
    }

    /// A new Deployment's pod is scheduled, starts on the last node, and reaches the Service. Gives its scheduler.
    async fn until_a_new_pod_is_served(&self) -> Result<String> {
        let name = format!("client-{:08x}", fastrand::u32(..));
        let node = &self.cluster.nodes().last().context("no node")?.name;
        self.cluster
            .apply(&format!(
                "---\n{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}, namespace: shop}}, spec: {{
                   selector: {{matchLabels: {{app: {name}}}}}, template: {{metadata: {{labels: {{app: {name}}}}}, spec: {{
                     nodeSelector: {{kubernetes.io/hostname: {node}}}, terminationGracePeriodSeconds: 0,
                     containers: [{{name: a, image: busybox, imagePullPolicy: IfNotPresent, command: [sh, -c,
                       'until printf \"GET /\\n\" | nc -w 2 10.96.7.7 80 | grep -q nginx; do sleep 0.2; done; echo served; sleep inf']}}]}}}}}}}}"
            ))
            .await?;
        eventually("a new pod reaches the Service", async || {
            let log = self.cluster.kubectl_line(&format!("logs -n shop -l app={name}")).await?;
            ensure!(log.contains("served"), "{}", self.cluster.kubectl_line("get pods -A -o wide").await?);
            Ok(())
        })
        .await?;
        let scheduler =
            format!("get pods -n shop -l app={name} -o jsonpath={{.items[0].spec.schedulerName}}");
        let scheduler = self.cluster.kubectl_line(&scheduler).await?;
        self.cluster.kubectl_line(&format!("delete deployment -n shop {name} --wait=false")).await?;
        Ok(scheduler)
    }

    /// Restarts kube-controller-manager with or without its Deployment and ReplicaSet controllers.
    async fn set_stock_controllers(&self, are_on: bool) -> Result<()> {
        self.cluster.sandbox().kill("kube-controller-manager")?;
        let free = r#"patch lease -n kube-system kube-controller-manager -p {"spec":{"holderIdentity":""}}"#;
        self.cluster.kubectl_line(free).await?;
        let off = if are_on { "" } else { ",-deployment-controller,-replicaset-controller" };
        self.cluster
            .start_controller_manager(&[&MANAGER_FLAGS[..], &[&format!("--controllers=*{off}")]].concat())
    }

    fn nodes_with_our_network(&self) -> usize {
        self.cluster.nodes().iter().filter(|node| node.path(OUR_CONFLIST).exists()).count()
    }
}

/// The arguments that install the chart with `flags`, or upgrade it to them.
fn upgrade<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&["upgrade", "--install", "podpath", ".", "--reset-values", "--wait", "--timeout=4m", SMALL], flags]
        .concat()
}
