//! Requests that no apiserver would send.

use anyhow::Result;
use futures::future::try_join_all;
use podpath_e2e::admission::{WEBHOOK_PORT, connect, review_of};
use podpath_e2e::bench::Usage;
use podpath_e2e::cluster::{self, Cluster, Spec, Stage};
use podpath_e2e::wait::PATIENCE;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::webhook::pod;

fn post(length: usize, body: &str) -> String {
    format!(
        "POST /validate HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
    )
}

/// All that the webhook says before it closes the connection.
async fn send(cluster: &Cluster, request: &str) -> Result<String> {
    let mut stream = connect(cluster, WEBHOOK_PORT, &std::fs::read(cluster.file("pki/ca.crt"))?).await?;
    let mut reply = Vec::new();
    // A refusal may close the connection while we still write.
    _ = stream.write_all(request.as_bytes()).await.and(stream.flush().await);
    _ = tokio::time::timeout(PATIENCE / 4, stream.read_to_end(&mut reply)).await?;
    Ok(String::from_utf8(reply)?)
}

#[test]
fn each_gets_a_refusal_in_bounded_memory() {
    cluster::test(Spec::apiserver_with([Stage::Webhook]), async |cluster| {
        let whole = |body: &str| post(body.len(), body);
        let review = review_of(&pod(json!({"hostPID": true})), "podpath-webhook-probe").to_string();
        let with_object = |object: &str| {
            whole(&format!(r#"{{"request": {{"uid": "u", "operation": "CREATE", "object": {object}}}}}"#))
        };
        let cases = [
            (whole("not JSON"), "400"),
            (whole(r#"{"request": {}}"#), "400"),
            (with_object("7"), "400"),
            (with_object(&"[".repeat(100_000)), "recursion limit"),
            (with_object(&format!(r#"{{"a": [{}0]}}"#, r#"{"a":0},"#.repeat(500_000))), "too many values"),
            (whole(&review.replace("podpath-webhook-probe", "../secrets")), "not a namespace"),
            (post(1 << 30, ""), "413"),
            (post(100, "{"), "408"),
            (whole(&review), "host namespaces"),
        ];
        let slow_headers = send(cluster, "POST /validate HTTP/1.1\r\nHo");
        let (replies, cut_off) = tokio::try_join!(
            try_join_all(cases.iter().map(|(request, _)| send(cluster, request))),
            slow_headers
        )?;
        assert_eq!(cut_off, "");
        for (reply, (_, expected)) in replies.iter().zip(cases) {
            assert!(reply.contains(expected), "{expected}: {reply}");
        }

        // 240 MiB of bodies that never end. An ordinary review passes them.
        let unfinished = post(7 << 20, &" ".repeat(6 << 20));
        let crowd = try_join_all((0..40).map(|_| send(cluster, &unfinished)));
        let ordinary = whole(&review);
        let (_, reply) = tokio::try_join!(crowd, send(cluster, &ordinary))?;
        assert!(reply.contains("host namespaces"), "{reply}");
        let usage = Usage::of(cluster.sandbox().pid(Stage::Webhook.program())?)?;
        assert!(usage.peak_resident_mib < 128.0, "{usage:?}");
        Ok(())
    });
}
