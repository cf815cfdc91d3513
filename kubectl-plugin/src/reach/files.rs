//! The policies of `-f`.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use podpath_objects::json::{group_and_version, text};
use podpath_objects::object::Kind;
use podpath_objects::text::count;
use podpath_reach::read_policy;

use super::report::Reach;
use crate::manifests::FileArgs;

pub(super) fn read(files: &FileArgs, namespace: &str, reach: &mut Reach) -> Result<Vec<NetworkPolicy>> {
    const KIND: Kind = Kind::NETWORK_POLICY;
    let mut policies = Vec::new();
    let mut others = 0;
    for (file, object) in files.objects(&mut reach.not_judged)? {
        // A group with no dot is no other vendor's, so there the object is a mistake.
        let group = group_and_version(&object).0;
        if object["kind"] != KIND.name || group != KIND.group() && group.contains('.') {
            others += 1;
            continue;
        }
        let place = format!("{}: NetworkPolicy {:?}", file.display(), text(&object["metadata"]["name"]));
        policies.push(read_policy(object, namespace).context(place)?);
    }
    ensure!(files.filename.is_empty() || !policies.is_empty(), "the files hold no NetworkPolicy");
    if others > 0 {
        let others = count(others, "other object");
        reach
            .notes
            .push(format!("Of the files, only Kubernetes' NetworkPolicies are tried: {others} left out."));
    }
    Ok(policies)
}
