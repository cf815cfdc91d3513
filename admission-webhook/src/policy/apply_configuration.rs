//! Merges an apply configuration into an object, as server-side apply does.
//!
//! How a list merges is in the object's schema. We know that of pods and of metadata, and refuse other lists.

use serde_json::Value;

/// The lists of a pod's spec that merge, and the fields that tell their items apart. The rest are atomic.
const POD_LISTS: [(&str, &[&str]); 14] = [
    ("claims", &["name"]),
    ("containers", &["name"]),
    ("env", &["name"]),
    ("ephemeralContainers", &["name"]),
    ("hostAliases", &["ip"]),
    ("imagePullSecrets", &["name"]),
    ("initContainers", &["name"]),
    ("ports", &["containerPort", "protocol"]),
    ("resourceClaims", &["name"]),
    ("schedulingGates", &["name"]),
    ("topologySpreadConstraints", &["topologyKey", "whenUnsatisfiable"]),
    ("volumeDevices", &["devicePath"]),
    ("volumeMounts", &["mountPath"]),
    ("volumes", &["name"]),
];

/// Fields whose objects, or whose items, can only be replaced whole.
const ATOMIC_OBJECTS: [&str; 13] = [
    "configMapKeyRef",
    "dataSource",
    "fieldRef",
    "fileKeyRef",
    "imagePullSecrets",
    "labelSelector",
    "nodeSelector",
    "ownerReferences",
    "requiredDuringSchedulingIgnoredDuringExecution",
    "resourceFieldRef",
    "secretKeyRef",
    "secretRef",
    "selector",
];

/// After an error, `object` may be half merged.
pub(super) fn merge(object: &mut Value, change: Value, pod_pointer: Option<&str>) -> Result<(), String> {
    if !change.is_object() {
        return Err("the expression must give an Object".to_owned());
    }
    let pod_spec = pod_pointer.map(|pointer| format!("{}.spec.", pointer.replace('/', ".")));
    let mut merger = Merger { pod_spec, atomic: Vec::new() };
    merger.value(object, change, "", "").map_err(|cause| format!("error applying patch: {cause}"))?;
    if !merger.atomic.is_empty() {
        let places = merger.atomic.join(", ");
        return Err(format!(
            "error applying patch: invalid ApplyConfiguration: may not mutate atomic arrays, maps or structs: {places}"
        ));
    }
    Ok(())
}

struct Merger {
    /// How the paths inside the pod's spec begin.
    pod_spec: Option<String>,
    /// Stock refuses to set these, since that would drop what is there.
    atomic: Vec<String>,
}

impl Merger {
    fn value(&mut self, live: &mut Value, change: Value, path: &str, field: &str) -> Result<(), String> {
        match change {
            Value::Object(_) if ATOMIC_OBJECTS.contains(&field) => self.atomic.push(path.to_owned()),
            Value::Object(fields) => {
                if !live.is_object() {
                    *live = Value::Object(Default::default());
                }
                for (field, change) in fields {
                    self.value(&mut live[&field], change, &format!("{path}.{field}"), &field)?;
                }
            }
            Value::Array(items) => match self.keys(path, field)? {
                Some(keys) => *live = self.list(live.take(), items, keys, path, field)?,
                None => self.atomic.push(path.to_owned()),
            },
            Value::Null if live.is_object() || live.is_array() => {}
            scalar => *live = scalar,
        }
        Ok(())
    }

    /// None for an atomic list, and no keys for a set.
    fn keys(&self, path: &str, field: &str) -> Result<Option<&'static [&'static str]>, String> {
        if path.ends_with(".metadata.finalizers") {
            Ok(Some(&[]))
        } else if path.ends_with(".metadata.ownerReferences") {
            Ok(Some(&["uid"]))
        } else if self.pod_spec.as_ref().is_some_and(|spec| path.starts_with(spec)) {
            Ok(POD_LISTS.iter().find(|(name, _)| *name == field).map(|(_, keys)| *keys))
        } else {
            Err(format!(
                "{path}: ApplyConfiguration merges lists only in pods, pod templates and metadata; use JSONPatch"
            ))
        }
    }

    /// Named items take the order of `changes`. The others stay before the named item that followed them.
    fn list(
        &mut self,
        live: Value,
        changes: Vec<Value>,
        keys: &[&str],
        path: &str,
        field: &str,
    ) -> Result<Value, String> {
        let identity = |item: &Value| {
            let part = |key: &&str| item.get(key).cloned().or((*key == "protocol").then(|| "TCP".into()));
            if keys.is_empty() {
                Some(item.to_string())
            } else {
                keys.iter().map(part).collect::<Option<Value>>().map(|parts| parts.to_string())
            }
        };
        let mut positions = std::collections::HashMap::new();
        for (position, change) in changes.iter().enumerate() {
            let identity = identity(change)
                .ok_or_else(|| format!("{path}: an item lacks its key {}", keys.join(", ")))?;
            if positions.insert(identity, position).is_some() {
                return Err(format!("{path}: duplicate entries for a key"));
            }
        }
        // Each live item, with the position of the change that names it.
        let live = if let Value::Array(items) = live { items } else { Vec::new() };
        let mut named = vec![None; changes.len()];
        let mut order = Vec::new();
        for item in live {
            match identity(&item).and_then(|identity| positions.get(&identity)) {
                Some(position) => {
                    named[*position] = Some(item);
                    order.push(Err(*position));
                }
                None => order.push(Ok(item)),
            }
        }
        let shared: Vec<_> = (0..named.len()).filter(|position| named[*position].is_some()).collect();
        let mut order = order.into_iter().peekable();
        let mut merged = Vec::new();
        for (position, (change, item)) in changes.into_iter().zip(named).enumerate() {
            let next_shared = shared.get(shared.partition_point(|shared| *shared < position));
            while let Some(passed) =
                order.next_if(|next| next.as_ref().err().is_none_or(|named| Some(named) != next_shared))
            {
                merged.extend(passed.ok());
            }
            let mut item = item.unwrap_or_default();
            self.value(&mut item, change, &format!("{path}[{position}]"), field)?;
            merged.push(item);
            order.next_if(|next| *next == Err(position));
        }
        Ok(merged.into_iter().chain(order.flatten()).collect())
    }
}
