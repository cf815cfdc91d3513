use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::ensure;
use podpath_client::events::{Event, Recorder, Severity};
use podpath_daemon::Metrics;
use podpath_e2e::cluster::{self, Spec};
use podpath_e2e::proxy::Fault;
use podpath_e2e::wait::eventually;
use podpath_objects::object::{Kind, Reference};

use crate::libs::ROOMY;

#[test]
fn repeats_become_one_event_of_either_shape_even_when_replies_are_lost() {
    cluster::test(Spec::default(), async |cluster| {
        let requests = AtomicUsize::new(0);
        let proxy = cluster.proxy(move |_| {
            if requests.fetch_add(1, Ordering::SeqCst) < 2 { Fault::DropReply } else { Fault::None }
        })?;
        let client = proxy.client(ROOMY)?;
        let recorder = Recorder::new(&Metrics::default());
        let record = |times| {
            for (reason, action) in [("Counted", None), ("Series", Some("Testing"))].repeat(times) {
                let regarding = Reference {
                    kind: Kind::POD,
                    namespace: "default".into(),
                    name: "p".repeat(253).into(),
                    uid: "p".into(),
                };
                let severity = Severity::Warning;
                let message = "é".repeat(1000);
                let source = "test".into();
                recorder.record(Event { regarding, severity, reason, message, source, action });
            }
        };
        let counts_reach = async |count: &str| {
            let columns = "-ojsonpath={range .items[*]}{.reason}={.deprecatedCount}{.series.count} {end}";
            eventually("the counts are written", async || {
                let counts = cluster.kubectl(&["get", "events.events.k8s.io", columns]).await?;
                ensure!(counts == format!("Counted={count} Series={count} "), "{counts}");
                Ok(())
            })
            .await
        };
        let script = async {
            record(2);
            counts_reach("2").await?;
            record(998);
            counts_reach("1000").await
        };
        tokio::select! {
            outcome = script => outcome,
            never = recorder.write(&client) => match never {},
        }
    });
}
