//! A folder's files, and the objects in them.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use podpath_objects::json::group_and_version;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::spec::Object;
use crate::json::{drop_nulls, read_strictly, text};

pub(crate) const UPSTREAM: &str = "admissionregistration.k8s.io";

/// The names and contents of a folder's files, at one moment.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Files(pub Vec<(String, Vec<u8>)>);

/// One object, and where it is from.
pub(crate) struct Document {
    pub file: String,
    pub object: Value,
}

impl Document {
    pub(crate) fn new(file: &str, mut object: Value) -> Self {
        drop_nulls(&mut object);
        Self { file: file.to_owned(), object }
    }

    fn kind(&self) -> &str {
        text(&self.object["kind"])
    }

    pub(super) fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    pub(crate) fn identity(&self) -> [String; 4] {
        let group = group_and_version(&self.object).0;
        let namespace = if group == UPSTREAM { "" } else { text(&self.object["metadata"]["namespace"]) };
        [group, self.kind(), namespace, self.name()].map(str::to_owned)
    }

    pub(crate) fn place(&self) -> String {
        format!("{}: {} {:?}", self.file, self.kind(), self.name())
    }

    /// Each binding, with its policy if that is there.
    pub(crate) fn bound(documents: &[Self]) -> Vec<(&Self, Option<&Self>)> {
        let upstream =
            || documents.iter().filter(|document| group_and_version(&document.object).0 == UPSTREAM);
        let by_name: HashMap<_, _> =
            upstream().map(|document| ((document.kind(), document.name()), document)).collect();
        let mut bound = Vec::new();
        for binding in upstream() {
            if let Some(kind) = binding.kind().strip_suffix("Binding") {
                bound.push((
                    binding,
                    by_name.get(&(kind, text(&binding.object["spec"]["policyName"]))).copied(),
                ));
            }
        }
        bound
    }

    pub(super) fn spec<Spec: DeserializeOwned>(&self) -> Result<Spec> {
        ensure!(!self.name().is_empty(), "it has no metadata.name");
        Ok(read_strictly::<Object<Spec>>(&self.object)?.spec)
    }
}

impl Files {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        // kubelet swaps this link to change a mounted ConfigMap. Following it once gives one whole version.
        let root = path.join("..data").canonicalize().unwrap_or_else(|_| path.to_owned());
        let read = |file: std::path::PathBuf| {
            let inside = file.strip_prefix(&root).ok().filter(|inside| !inside.as_os_str().is_empty());
            let name =
                inside.map_or_else(|| path.to_owned(), |inside| path.join(inside)).display().to_string();
            podpath_manifests::read(&file, podpath_manifests::MANIFESTS_MIB)
                .context(name.clone())
                .map(|bytes| (name, bytes))
        };
        podpath_manifests::files(&root)?.into_iter().map(read).collect::<Result<_>>().map(Self)
    }

    pub(crate) fn documents(&self) -> Result<Vec<Document>> {
        let mut documents = Vec::new();
        let mut seen = HashSet::new();
        for (file, bytes) in &self.0 {
            // Kustomize's own file is no object, and often does not even say what it is.
            if Path::new(file).file_stem().is_some_and(|stem| stem.eq_ignore_ascii_case("kustomization")) {
                continue;
            }
            for object in podpath_manifests::objects(bytes).context(file.clone())? {
                let document = Document::new(file, object);
                let is_new = document.name().is_empty() || seen.insert(document.identity());
                ensure!(is_new, "{} is defined twice", document.place());
                documents.push(document);
            }
        }
        Ok(documents)
    }
}
