//! Image rewrite, against containerd and the registry.

use anyhow::Result;
use podpath_e2e::cluster::{self, Cluster};
use podpath_e2e::cri_lab::{self, Cri, Proto, container_config, image_request};
use podpath_e2e::registry::LOGIN;

use crate::shim::{audit_line, shim_metric};

const RULES: &str = "images:
  rewrite:
  - {from: docker.io/library/, to: mirror.example/hub/}
  - {from: strict.example/library, to: mirror.example/empty}
  - {from: lenient.example/private, to: mirror.example/private, fallback: true}
  - {from: same.example/old, to: same.example/private}
";

async fn image_id(cri: &Cri, name: &str) -> Result<String> {
    Ok(cri.call("ImageStatus", &image_request(name)).await?.text(&[1, 1]))
}

fn requests(cluster: &Cluster, words: &[&str]) -> Result<usize> {
    Ok(cluster
        .sandbox()
        .log("registry")?
        .lines()
        .filter(|line| words.iter().all(|word| line.contains(word)))
        .count())
}

#[test]
fn pull_status_list_create_and_remove_agree() {
    cluster::test(cri_lab::spec(), async |cluster| {
        let [direct, shim] = cri_lab::start_shim(cluster, RULES).await?;
        assert_eq!(image_id(&shim, "busybox").await?, "");
        let id = shim.pull("busybox").await?;
        assert_eq!(
            (requests(cluster, &["ns=docker.io"])?, image_id(&direct, "busybox").await?),
            (0, String::new())
        );
        assert_eq!(audit_line(cluster, "PullImage").await?["pulledFrom"], "mirror.example/hub/busybox");

        let list = shim.call("ListImages", &Proto::default()).await?;
        assert_eq!(
            list.texts(&[1, 2]),
            ["docker.io/library/busybox:latest", "mirror.example/hub/busybox:latest"]
        );
        let by_digest = list.texts(&[1, 3]).remove(0).replace("docker.io/library/", "");
        assert!(by_digest.starts_with("busybox@sha256:"));
        assert_eq!(shim.pull(&by_digest).await?, id);
        let names = [
            "busybox",
            "busybox:latest",
            "docker.io/library/busybox",
            &by_digest,
            &id,
            "mirror.example/hub/busybox",
        ];
        let sandbox = shim.run_sandbox("a").await?;
        for (number, name) in names.into_iter().enumerate() {
            assert_eq!(image_id(&shim, name).await?, id, "{name}");
            shim.create("a", &sandbox, container_config("a", &format!("c{number}"), name, &["true"])).await?;
        }
        // kubelet's collector spares the images whose IDs its containers give.
        assert_eq!(shim.call("ListContainers", &Proto::default()).await?.texts(&[1, 5]), [id.as_str(); 6]);
        shim.remove_pod(&sandbox).await?;
        shim.call("RemoveImage", &image_request("busybox")).await?;
        assert_eq!(image_id(&direct, &id).await?, "");

        let loaded_by_hand = direct.pull("nginx").await?;
        assert_eq!(image_id(&shim, "nginx").await?, loaded_by_hand);
        Ok(())
    });
}

#[test]
fn falling_back_is_a_choice_and_a_login_stays_with_its_registry() {
    cluster::test(cri_lab::spec(), async |cluster| {
        let [_, shim] = cri_lab::start_shim(cluster, RULES).await?;
        let login = Proto::of(1, LOGIN.0).with(2, LOGIN.1);
        let pull = async |name| shim.call("PullImage", &image_request(name).with(2, &login)).await;
        let refusal = pull("strict.example/library/busybox").await.unwrap_err().to_string();
        assert!(refusal.contains("mirror.example/empty/busybox"), "{refusal}");
        assert_eq!(requests(cluster, &["ns=strict.example"])?, 0);

        let id = pull("lenient.example/private/busybox").await?.text(&[1]);
        assert_eq!(image_id(&shim, "lenient.example/private/busybox").await?, id);
        assert_eq!(shim_metric(cluster, "podpath_cri_rewritten_pulls_total", &["fell_back"])?, 1.0);
        assert!(requests(cluster, &["ns=mirror.example", " 401"])? > 0, "the mirror never asked for a login");
        assert_eq!(requests(cluster, &["ns=mirror.example", "with a login"])?, 0);

        pull("same.example/old/nginx").await?;
        assert!(requests(cluster, &["/private/nginx", "ns=same.example", "200 with a login"])? > 0);
        Ok(())
    });
}
