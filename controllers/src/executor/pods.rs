//! Making and deleting a ReplicaSet's pods.

use podpath_client::api::Request;
use podpath_client::events::{COMBINED_PREFIX, Severity};
use podpath_objects::object::{Kind, Reference};

use super::{Executor, Failure, at_once};
use crate::model::NewPod;

/// The name of the pod that a request made or deleted, if it did.
type Done = Result<Option<String>, Failure>;

impl Executor<'_> {
    /// In batches of 1, 2, 4 and so on, so that a template which is refused costs one request.
    pub(super) async fn create_pods(&self, pod: &NewPod, count: usize) -> Result<(), Failure> {
        let mut results: Vec<Done> = Vec::new();
        while results.len() < count && results.iter().all(Result::is_ok) {
            let batch = (results.len() + 1).min(count - results.len());
            results.extend(at_once(batch, |_| self.create_pod(pod)).await);
        }
        self.record_each(results, ("SuccessfulCreate", "Created pod"), ("FailedCreate", "Error creating"))
    }

    async fn create_pod(&self, pod: &NewPod) -> Done {
        let unsettled = self.last_sync().unsettled_pods.pop();
        let was_unsettled = unsettled.is_some();
        let namespace = &self.owner.namespace;
        let name = unsettled.unwrap_or_else(|| pod.new_name());
        // The apiserver checked these fields when it stored the template.
        let request = Request::create(Kind::POD.collection(namespace), &pod.named(&name))
            .query("fieldValidation", "Ignore");
        let result = match self.create(Kind::POD, &name, request).await {
            Err(Failure::Request(error)) if error.is_name_taken() => {
                match self.write(Kind::POD, Request::get(Kind::POD.path(namespace, &name))).await {
                    Err(Failure::Request(error)) if error.is_overtaken() => Ok(false),
                    found => found.map(|_| was_unsettled),
                }
            }
            created => created.map(|_| true),
        };
        if let Err(failure) = &result
            && (was_unsettled || matches!(failure, Failure::Request(error) if error.is_ambiguous()))
        {
            self.last_sync().unsettled_pods.push(name.clone());
        }
        result.map(|is_ours| is_ours.then_some(name))
    }

    pub(super) async fn delete_pods(&self, pods: &[Reference]) -> Result<(), Failure> {
        let results = at_once(pods.len(), |index| self.delete_pod(&pods[index])).await;
        self.record_each(results, ("SuccessfulDelete", "Deleted pod"), ("FailedDelete", "Error deleting"))
    }

    async fn delete_pod(&self, pod: &Reference) -> Done {
        let was_there = self.delete(pod).await?;
        Ok(was_there.then(|| pod.name.to_string()))
    }

    /// Records an Event for each result, with these reasons and words, and returns the first failure.
    fn record_each(
        &self,
        results: Vec<Done>,
        good: (&'static str, &str),
        bad: (&'static str, &str),
    ) -> Result<(), Failure> {
        let names: Vec<_> = results.iter().flatten().flatten().collect();
        // Equal messages become one Event with a count, and so one write in place of ten.
        let combined = names.last().filter(|_| self.is_crowded && names.len() > 1);
        for name in &names {
            let message = match combined {
                Some(last) => format!("{COMBINED_PREFIX}{}: {last}", good.1),
                None => format!("{}: {name}", good.1),
            };
            self.record(Severity::Normal, good.0, message);
        }
        for result in &results {
            if let Err(Failure::Request(error)) = result {
                self.record(Severity::Warning, bad.0, format!("{}: {error}", bad.1));
            }
        }
        results.into_iter().try_for_each(|result| result.map(drop))
    }
}
