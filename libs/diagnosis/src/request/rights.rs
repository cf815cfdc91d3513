//! A right that a pod's log says its ServiceAccount lacks.

use podpath_objects::object::is_name;

use super::client::Client;
use crate::objects::text;
use crate::words::between;
use crate::{Answer, Cause, Finding, Need, Right};

const RIGHTS_OF_A_POD: usize = 3;

pub(super) fn check(client: &Client) -> Vec<Finding> {
    let account =
        Some(text(&client.spec.service_account_name)).filter(|name| !name.is_empty()).unwrap_or("default");
    let mut seen = Vec::new();
    let mut findings = Vec::new();
    for line in client.log(Need::Routine).into_iter().rev().filter(|line| line.says(&[" cannot "])) {
        let Some(right) = refused(&line.text, client.namespace(), account) else { continue };
        if seen.len() == RIGHTS_OF_A_POD || seen.contains(&right) {
            continue;
        }
        seen.push(right.clone());
        let is_checked = match client.snapshot.related.rights.ask(right.clone(), Need::Hint) {
            Answer::Found(true) => continue,
            Answer::Found(false) => true,
            Answer::Absent | Answer::Unknown => false,
        };
        let review =
            if is_checked { "An access review says so too." } else { "No access review could check that." };
        findings.push(
            finding(client, &right)
                .evidence(client.quote(line))
                .evidence(review)
                .suspected_unless(is_checked),
        );
    }
    findings
}

/// Reads the apiserver's refusal, if it is of this account.
fn refused(line: &str, namespace: &str, account: &str) -> Option<Right> {
    // Loggers escape its quotes.
    let line = line.replace('\\', "");
    let (before, rest) =
        line.split_once(&format!("User \"system:serviceaccount:{namespace}:{account}\" cannot "))?;
    let name = before.strip_suffix("\" is forbidden: ").and_then(|before| before.rsplit('"').next());
    let right = Right {
        account_namespace: namespace.to_owned(),
        account: account.to_owned(),
        verb: rest.split(' ').next()?.to_owned(),
        resource: between(rest, "resource \"", "\"")?.to_owned(),
        group: between(rest, "API group \"", "\"")?.to_owned(),
        name: name.unwrap_or_default().to_owned(),
        namespace: between(rest, "in the namespace \"", "\"").unwrap_or_default().to_owned(),
    };
    // These go into a request's path and into a command.
    let is_sound = |word: &String| word.is_empty() || word.split('/').all(is_name);
    let is_whole = !right.verb.is_empty() && !right.resource.is_empty() && !right.namespace.contains('/');
    (is_whole && [&right.verb, &right.resource, &right.group, &right.namespace].into_iter().all(is_sound))
        .then_some(right)
}

fn finding(client: &Client, right: &Right) -> Finding {
    let Right { account_namespace, account, verb, resource, group, namespace, .. } = right;
    let (place, role) = match namespace.as_str() {
        "" => ("across the cluster".to_owned(), "ClusterRole"),
        _ => (format!("in the namespace {namespace}"), "Role"),
    };
    let group = if group.is_empty() { String::new() } else { format!(" of {group}") };
    let summary =
        format!("The ServiceAccount {account_namespace}/{account} may not {verb} {resource}{group} {place}");
    let advice =
        format!("If it should have that right, bind it to a {role} that has it. To see what it may do:");
    let user = format!("--as={}", right.user());
    let mut words = vec!["auth", "can-i", "--list", &user];
    words.extend(["-n", if namespace.is_empty() { account_namespace } else { namespace }]);
    client.finding(Cause::MissingRight, summary).inspect_cluster(&advice, &words)
}
