//! A plan as shell commands.

use anyhow::Result;
use podpath_objects::text::one_line;
use podpath_what_if::rebalance::Move;

/// kubectl has no command that evicts one pod, and a deletion would pass over budgets and podpath's moves.
const MOVE: &str = r#"# move NAMESPACE POD UID CONTROLLER evicts a pod, and waits until its replacement is ready.
move() {
  echo "Moving $1/$2"
  unready='{.spec.replicas}-{.status.readyReplicas}+0'
  eviction='{"apiVersion":"policy/v1","kind":"Eviction","metadata":{"name":"%s"},"deleteOptions":{"preconditions":{"uid":"%s"}}}'
  before=$(kubectl get -n "$1" "$4" -o jsonpath="$unready") || return
  while :; do
    uid=$(kubectl get -n "$1" "pod/$2" --ignore-not-found -o jsonpath='{.metadata.uid}') || return
    [ "$uid" = "$3" ] || break
    printf "$eviction" "$2" "$3" | kubectl create --raw "/api/v1/namespaces/$1/pods/$2/eviction" -f - >/dev/null || :
    sleep 2
  done
  while :; do
    now=$(kubectl get -n "$1" "$4" -o jsonpath="$unready") || return
    [ $(($now)) -gt $(($before)) ] || break
    sleep 2
  done
}"#;

/// Nodes in one `kubectl cordon`.
const NODES_A_LINE: usize = 10;

fn line<'a>(words: impl IntoIterator<Item = &'a str>) -> Result<String> {
    let words: Vec<_> = words.into_iter().map(one_line).collect();
    Ok(shlex::try_join(words.iter().map(String::as_str))?)
}

/// One line each. The last lines are those of `moves`.
pub(super) fn commands(nodes: &[String], moves: &[Move], kubectl_flags: &[String]) -> Result<Vec<String>> {
    let kubectl = line(["kubectl"].into_iter().chain(kubectl_flags.iter().map(String::as_str)))?;
    let mut lines = Vec::new();
    if !moves.is_empty() {
        lines.extend(MOVE.lines().map(|line| line.replace("kubectl", &kubectl)));
    }
    for nodes in nodes.chunks(NODES_A_LINE) {
        lines.push(format!("{kubectl} cordon {}", line(nodes.iter().map(String::as_str))?));
    }
    for Move { namespace, pod, uid, controller, .. } in moves {
        lines.push(line(["move", namespace, pod, &uid.to_string(), controller])?);
    }
    Ok(lines)
}

/// It ends at the first command that fails.
pub(super) fn whole(commands: &[String]) -> String {
    ["#!/bin/sh", "set -e"]
        .into_iter()
        .chain(commands.iter().map(String::as_str))
        .map(|line| format!("{line}\n"))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_words_and_every_command_is_for_the_cluster_that_was_looked_at() {
        let step = Move {
            namespace: "shop".into(),
            pod: "web".into(),
            uid: Default::default(),
            controller: "replicaset/$(reboot); a\nb".into(),
            from: "a".into(),
            to: "b".into(),
            gap: None,
        };
        let lines = commands(&["a".into()], &[step], &["--context".into(), "my cluster".into()]).unwrap();
        assert_eq!(shlex::split(lines.last().unwrap()).unwrap()[4..], ["replicaset/$(reboot); a b"]);
        assert!(lines.contains(&"kubectl --context 'my cluster' cordon a".to_owned()), "{lines:?}");
        let script = whole(&lines);
        assert_eq!(
            script.matches("kubectl").count(),
            script.matches("kubectl --context 'my cluster' ").count()
        );
    }
}
