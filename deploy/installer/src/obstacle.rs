//! Why a step is refused. A refusal names every obstacle, each with its way out.

use anyhow::{Result, ensure};
use kube::{Resource, ResourceExt};
use podpath_objects::names::ALLOW_REMOVAL_ANNOTATION;
use podpath_objects::text::{count, printable};

/// How many objects or nodes an obstacle names.
pub(crate) const MAX_NAMED: usize = 10;

pub(crate) struct Obstacle {
    pub cause: String,
    pub remedy: String,
}

impl Obstacle {
    /// Adds the command that makes the hooks remove `workload` regardless.
    pub(crate) fn with_override<K: Resource<DynamicType = ()>>(mut self, workload: &K) -> Self {
        self.remedy += &format!(
            "\nTo go on all the same, run `kubectl annotate --namespace {} {}/{} {ALLOW_REMOVAL_ANNOTATION}=true`.",
            workload.namespace().unwrap_or_default(),
            K::kind(&()).to_lowercase(),
            workload.name_any(),
        );
        self
    }
}

pub(crate) fn is_overridden(workload: &impl Resource) -> bool {
    workload.annotations().get(ALLOW_REMOVAL_ANNOTATION).is_some_and(|value| value == "true")
}

/// Fails unless `obstacles` is empty. Helm 4 shows the lines as one quoted string, so backticks mark each command.
pub(crate) fn refuse_for(obstacles: &[Obstacle], afterwards: &str) -> Result<()> {
    for (number, Obstacle { cause, remedy }) in (1..).zip(obstacles) {
        println!("\n{number}. {}\n   {}", printable(cause), printable(remedy).replace('\n', "\n   "));
    }
    if !obstacles.is_empty() {
        println!("\n{afterwards}\n");
    }
    ensure!(
        obstacles.is_empty(),
        "refused for {}, and nothing was changed",
        count(obstacles.len(), "obstacle")
    );
    Ok(())
}
