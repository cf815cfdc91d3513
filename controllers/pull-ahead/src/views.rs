//! What the watches have shown, for each workload that needs something done. There is no I/O here.

use std::collections::HashMap;
use std::sync::Arc;

use podpath_objects::uid::Uid;
use tokio::sync::watch::{Receiver, Sender};

use super::status::Puller;
use super::workload::Sighting;
use super::workload::Workload;

/// Of one workload.
#[derive(Clone, Default)]
pub(super) struct View {
    /// A new value begins a new round. With none, its pullers are only to be deleted.
    pub wanted: Option<Arc<Workload>>,
    pub is_at_rest: bool,
    pub pullers: Vec<Puller>,
}

#[derive(Default)]
pub(super) struct Views {
    /// The template's digest for each workload that has opted in. Of one that needs nothing done, no more is kept.
    digests: HashMap<Uid, String>,
    open: HashMap<Uid, Sender<View>>,
    /// Open views that nobody has been handed yet.
    unattended: Vec<(Uid, Receiver<View>)>,
    workload_of_puller: HashMap<Uid, Uid>,
}

impl Views {
    pub(super) fn apply_workload(&mut self, Sighting { uid, opted_in, is_at_rest, .. }: Sighting) {
        let Some(workload) = opted_in else { return self.remove_workload(uid) };
        let digest = &workload.template.digest;
        let is_new = self.digests.insert(uid, digest.clone()).as_ref() != Some(digest);
        if is_new && !is_at_rest {
            self.open(uid);
        }
        self.change(uid, |view| {
            view.is_at_rest = is_at_rest;
            if is_new {
                view.wanted = Some(workload.into());
            }
        });
    }

    pub(super) fn remove_workload(&mut self, uid: Uid) {
        self.digests.remove(&uid);
        self.change(uid, |view| view.wanted = None);
    }

    pub(super) fn apply_puller(&mut self, puller: Puller) {
        self.remove_puller(puller.reference.uid);
        // A pod that has only the label is not ours to delete.
        if puller.is_terminating || puller.round.is_empty() {
            return;
        }
        self.workload_of_puller.insert(puller.reference.uid, puller.workload);
        self.open(puller.workload);
        self.change(puller.workload, |view| view.pullers.push(puller));
    }

    pub(super) fn remove_puller(&mut self, uid: Uid) {
        if let Some(workload) = self.workload_of_puller.remove(&uid) {
            self.change(workload, |view| view.pullers.retain(|puller| puller.reference.uid != uid));
        }
    }

    /// Each is to be closed once its round is over and its pullers are gone.
    pub(super) fn take_unattended(&mut self) -> Vec<(Uid, Receiver<View>)> {
        std::mem::take(&mut self.unattended)
    }

    pub(super) fn close(&mut self, workload: Uid) {
        self.open.remove(&workload);
    }

    fn open(&mut self, workload: Uid) {
        self.open.entry(workload).or_insert_with(|| {
            let sender = Sender::new(View::default());
            self.unattended.push((workload, sender.subscribe()));
            sender
        });
    }

    fn change(&self, workload: Uid, change: impl FnOnce(&mut View)) {
        if let Some(view) = self.open.get(&workload) {
            view.send_modify(change);
        }
    }
}

#[cfg(test)]
mod tests {
    use podpath_objects::json::merged;
    use podpath_objects::object::Kind;
    use serde_json::{Value, json};

    use super::*;
    use crate::read;
    use crate::workload::sighting;

    #[test]
    fn a_round_begins_only_with_new_images_or_a_new_opt_in() {
        let image = |image: &str| json!({"spec": {"template": {"spec": {"containers": [{"name": "a", "image": image}]}}}});
        let at_rest = |workload: Value| merged(workload, json!({"status": {"observedGeneration": 2}}));
        let opted_out = json!({"metadata": {"annotations": {"podpath.dev/pull-ahead": null}}});
        let mut views = Views::default();
        for (step, workload, begins) in [
            ("found at rest", at_rest(image("1")), false),
            ("scaled", image("1"), false),
            ("a new image", image("2"), true),
            ("its rollout goes on", image("2"), false),
            ("opted out", opted_out, false),
            ("and in again", image("2"), true),
        ] {
            views.apply_workload(sighting(Kind::DEPLOYMENT, workload));
            assert_eq!(views.take_unattended().len(), usize::from(begins), "{step}");
            views.close("web".into());
        }
        views.remove_workload("web".into());
        assert!(views.digests.is_empty());
    }

    #[test]
    fn a_puller_is_attended_to_even_if_its_workload_is_gone() {
        let mut views = Views::default();
        for (uid, round) in [("a stranger", ""), ("ours", "digest"), ("ours", "digest")] {
            views.apply_puller(read(
                &json!({"metadata": {"uid": uid, "annotations": {"podpath.dev/pull-ahead-round": round}}}),
            ));
        }
        let (_, view) = views.take_unattended().remove(0);
        assert_eq!((view.borrow().pullers.len(), view.borrow().wanted.is_none()), (1, true));
        views.remove_puller("ours".into());
        assert!(view.borrow().pullers.is_empty() && views.workload_of_puller.is_empty());
    }
}
