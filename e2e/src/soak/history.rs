//! Every write to the cluster, in order, straight from etcd. So the checker misses nothing while the apiserver is away,
//! and reads with none of the stages' code.

use std::io::{BufRead, BufReader};

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use podpath_objects::json::items;
use serde_json::{Value, json};

use crate::sandbox::Machine;

/// Makes the apiserver store what this module can read.
pub(super) const AS_JSON: &str = "--storage-media-type=application/json";

fn call(control: &Machine, method: &str, body: Value) -> Result<impl BufRead + Send + use<>> {
    control.in_network(|| {
        let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
        let reply = agent.post(format!("http://127.0.0.1:2379/v3/{method}")).send(body.to_string())?;
        Ok(BufReader::new(reply.into_body().into_reader()))
    })
}

/// Calls `see` with each key under `/registry/` that is written, and the object unless it was deleted. It ends with etcd.
pub(super) fn follow(
    control: &Machine,
    mut see: impl FnMut(&str, Option<&[u8]>) -> Result<()>,
) -> Result<()> {
    let [key, range_end] = ["/registry/", "/registry0"].map(|key| BASE64_STANDARD.encode(key));
    for line in call(
        control,
        "watch",
        json!({"create_request": {"key": key, "range_end": range_end, "start_revision": 1}}),
    )?
    .lines()
    {
        let reply: Value = serde_json::from_str(&line?)?;
        ensure!(
            reply["result"].is_object() && reply["result"]["canceled"] != true,
            "etcd ended the watch: {reply}"
        );
        for event in items(&reply["result"]["events"]) {
            let decode = |field: &str| {
                event["kv"][field].as_str().map(|text| BASE64_STANDARD.decode(text)).transpose()
            };
            let key = String::from_utf8(decode("key")?.context("no key")?)?;
            see(key.trim_start_matches("/registry/"), decode("value")?.as_deref())?;
        }
    }
    Ok(())
}

/// Discards every revision that a client can know of.
pub(super) fn compact(control: &Machine) -> Result<()> {
    let write = || call(control, "kv/put", json!({"key": BASE64_STANDARD.encode("/soak")}));
    write()?;
    let written: Value = serde_json::from_reader(write()?)?;
    call(control, "kv/compaction", json!({"revision": written["header"]["revision"]})).map(drop)
}
