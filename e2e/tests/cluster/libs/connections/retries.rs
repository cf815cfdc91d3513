//! Reads that fail for a moment.

use std::collections::HashSet;
use std::sync::Mutex;

use http::{StatusCode, header};
use podpath_e2e::cluster::{self, Spec};
use podpath_e2e::proxy::Fault;
use serde_json::json;

use super::{Admin, Case, assert_all_connect};

#[test]
fn a_read_that_kubectl_repeats_is_repeated() {
    cluster::test(Spec::default(), async |cluster| {
        let admin = Admin::of(cluster)?;
        let mut proxies = Vec::new();
        let mut cases = Vec::new();
        for (name, fault) in [
            ("unavailable", Fault::Reject(StatusCode::SERVICE_UNAVAILABLE)),
            ("throttled", Fault::Reject(StatusCode::TOO_MANY_REQUESTS)),
            ("cut off", Fault::DropReply),
        ] {
            let seen = Mutex::new(HashSet::new());
            let proxy = cluster.proxy(move |request| {
                let asked = (request.headers.get(header::USER_AGENT).cloned(), request.uri.path().to_owned());
                let is_first = seen.lock().expect("no holder panics").insert(asked);
                if is_first { fault } else { Fault::None }
            })?;
            let server =
                json!({"server": format!("http://{}", proxy.inside()), "certificate-authority-data": null});
            cases.push(Case::new(name, admin.kubeconfig(server, json!({"token": null}))));
            proxies.push(proxy);
        }
        assert_all_connect(cluster, cases).await
    });
}
