//! The same call, made directly and through the shim, comes back the same.

use anyhow::ensure;
use http_body_util::BodyExt;
use podpath_e2e::cluster;
use podpath_e2e::cri_lab::{self, Proto, Reply, framed, image_request, sandbox_config, sleeper};
use podpath_e2e::host::write_private;
use podpath_e2e::wait::eventually;

use crate::shim::{audit_line, node, node_file};

/// With a rule in force, so that the shim opens every message that it ever would.
const REWRITING: &str = "images: {rewrite: [{from: unused.example, to: mirror.example}]}";

#[test]
fn replies_and_refusals_are_containerds_own() {
    cluster::test(cri_lab::spec(), async |cluster| {
        let [direct, shim] = cri_lab::start_shim(cluster, REWRITING).await?;
        shim.pull("busybox").await?;
        let nothing = framed(&Proto::default());
        let native = "/containerd.services.images.v1.Images/List";
        let in_k8s = [("containerd-namespace", "k8s.io")];
        for (case, method, headers, body, code) in [
            ("a plain call", "Version", &[][..], nothing.clone(), "0"),
            ("the image service", "ImageStatus", &[], framed(&image_request("busybox").with(99, "new")), "0"),
            ("a missing image", "ImageStatus", &[], framed(&image_request("missing")), "0"),
            ("not found", "StartContainer", &[], framed(&Proto::of(1, "é%\n")), "5"),
            ("a long complaint", "StartContainer", &[], framed(&Proto::of(1, "a".repeat(100_000))), "5"),
            ("a method to come", "RestorePod", &[], nothing.clone(), "12"),
            ("another service, which needs metadata", native, &in_k8s, nothing.clone(), "0"),
            ("the same without", native, &[], nothing.clone(), "9"),
            ("no protobuf", "CreateContainer", &[], framed(&Proto(vec![0xff; 9])), "13"),
            ("compressed", "PullImage", &[("grpc-encoding", "zip")], b"\x01\0\0\0\x01a".to_vec(), "12"),
            ("cut short", "RunPodSandbox", &[], b"\0\0\0\0\x09a".to_vec(), "2"),
            ("over containerd's limit", "RunPodSandbox", &[], framed(&Proto(vec![0; 17 << 20])), "8"),
        ] {
            let expected = Reply::read(direct.open(method, headers, body.clone()).await?).await?;
            let found = Reply::read(shim.open(method, headers, body).await?).await?;
            assert_eq!(expected.status().0, code, "{case}: {:.200}", expected.status().1);
            assert!(found == expected, "{case}: {:.500}", format!("{found:?}"));
        }
        Ok(())
    });
}

#[test]
fn big_messages_binary_values_and_streams_pass() {
    cluster::test(cri_lab::spec(), async |cluster| {
        let [direct, shim] = cri_lab::start_shim(cluster, REWRITING).await?;
        shim.pull("busybox").await?;
        let events = tokio::spawn({
            let shim = shim.clone();
            async move { shim.open("GetContainerEvents", &[], framed(&Proto::default())).await }
        });
        let (sandbox, container) = shim.run_pod("a", sleeper("a", "main")).await?;
        let mut stream = events.await??.into_body();
        let mut told = Vec::new();
        while !String::from_utf8_lossy(&told).contains(&container) {
            told.extend(stream.frame().await.expect("the stream ended")?.into_data().expect("trailers"));
        }

        let big = (16 << 20) - 1024;
        let exec = Proto::of(1, &container).with_each(2, &["head", "-c", &big.to_string(), "/dev/zero"]);
        assert_eq!(shim.call("ExecSync", &exec).await?.all(&[1])[0].0.len(), big);

        // containerd takes no value that is not UTF-8 into its records, but it is the one to say so.
        let binary = Proto::of(1, "KEY").with(2, b"\xff\xfe");
        let create = |name| {
            Proto::of(1, &sandbox).with(2, sleeper("a", name).with(6, &binary)).with(3, sandbox_config("a"))
        };
        let expected = direct.reply("CreateContainer", &[], &create("binary1")).await?;
        assert_eq!(shim.reply("CreateContainer", &[], &create("binary2")).await?.status(), expected.status());

        let padded = sleeper("a", "padded").with(99, vec![7; big - 4096]);
        let id = shim.create("a", &sandbox, padded).await?;
        assert_eq!(direct.call("ContainerStatus", &Proto::of(1, id)).await?.text(&[1, 2, 1]), "padded");
        Ok(())
    });
}

#[test]
fn a_deadline_and_a_cancellation_reach_containerd_and_nothing_is_repeated() {
    cluster::test(cri_lab::spec(), async |cluster| {
        let [_, shim] = cri_lab::start_shim(cluster, "").await?;
        shim.pull("busybox").await?;
        let (_, container) = shim.run_pod("a", sleeper("a", "main")).await?;
        let forever = Proto::of(1, &container).with_each(2, &["sleep", "inf"]);
        // This client has no timer, so only containerd can end the call. Its code depends on how far the command got.
        match shim.reply("ExecSync", &[("grpc-timeout", "300m")], &forever).await {
            Ok(late) => assert!(late.status().1.contains("deadline exceeded"), "{late:?}"),
            // containerd 2 cancels the stream instead.
            Err(reset) => assert!(format!("{reset:#}").contains("stream no longer needed"), "{reset:#}"),
        }
        // kubelet knows a probe's time-out by this code alone.
        assert_eq!(shim.reply("ExecSync", &[], &forever.with_number(3, 3)).await?.status().0, "4");

        let plugin = node(cluster).path("/opt/cni/bin/bridge");
        std::fs::remove_file(&plugin)?;
        write_private(
            &plugin,
            "#!/bin/sh\necho $CNI_COMMAND >>/tmp/calls\n[ $CNI_COMMAND = DEL ] || exec sleep inf\n",
        )?;
        node(cluster).run(&["chmod", "+x", "/opt/cni/bin/bridge"])?;
        let until_called = async |calls: &str| {
            eventually("the plugin is called", async || {
                let found = node_file(cluster, "/tmp/calls")?;
                ensure!(found.starts_with(calls), "{found}");
                Ok(found)
            })
            .await
        };
        tokio::select! {
            outcome = shim.run_sandbox("stuck") => panic!("{outcome:?}"),
            called = until_called("ADD\n") => called?,
        };
        assert_eq!(until_called("ADD\nDEL\n").await?.matches("ADD").count(), 1);
        eventually("the cancelled call is audited", async || {
            let line = audit_line(cluster, "RunPodSandbox").await?;
            ensure!(line["code"] == "Canceled" && line["pod"]["name"] == "stuck", "{line}");
            Ok(())
        })
        .await
    });
}
