//! AKS adds expressions to every webhook's `namespaceSelector`, and adds them again whenever they are removed.

use podpath_objects::json::{items, text};
use serde_json::Value;

const EXPRESSIONS: &str = "/namespaceSelector/matchExpressions";

/// Only one that leaves namespaces out, since any other could turn the webhook off.
fn is_added(expression: &Value) -> bool {
    matches!(text(&expression["key"]), "control-plane" | "kubernetes.azure.com/managedby")
        && matches!(text(&expression["operator"]), "NotIn" | "DoesNotExist")
}

pub(super) fn without_additions(webhooks: &[Value]) -> Vec<Value> {
    let mut webhooks = webhooks.to_vec();
    for webhook in &mut webhooks {
        if let Some(Value::Array(expressions)) = webhook.pointer_mut(EXPRESSIONS) {
            expressions.retain(|expression| !is_added(expression));
        }
    }
    webhooks
}

/// Gives each webhook its stored selector, if that differs only by AKS's expressions.
pub(super) fn keep_additions(webhooks: &mut [Value], stored: &Value) {
    for webhook in webhooks {
        let Some(stored) = items(stored).find(|stored| stored["name"] == webhook["name"]) else { continue };
        let Some(Value::Array(theirs)) = stored.pointer(EXPRESSIONS) else { continue };
        let Some(Value::Array(ours)) = webhook.pointer_mut(EXPRESSIONS) else { continue };
        if ours.iter().all(|expression| theirs.contains(expression))
            && theirs.iter().all(|expression| is_added(expression) || ours.contains(expression))
        {
            ours.clone_from(theirs);
        }
    }
}
