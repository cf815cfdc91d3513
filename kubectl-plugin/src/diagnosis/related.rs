//! Objects that are read only once a rule has asked for them.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use podpath_objects::object::{Kind, MetaOnly, is_name};
use podpath_objects::uid::Uid;

use super::model::{Event, Node};

pub(crate) enum Answer<T> {
    Found(T),
    /// The apiserver says that there is none.
    Absent,
    /// It is not read yet, or cannot be. That is evidence of nothing.
    Unknown,
}

impl<T> Answer<T> {
    pub(super) fn found(self) -> Option<T> {
        match self {
            Self::Found(object) => Some(object),
            Self::Absent | Self::Unknown => None,
        }
    }

    pub(super) fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }
}

/// An object or, with no name, a list.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Question {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

/// Answers, and the questions that have none yet.
pub(crate) struct Table<T> {
    answers: HashMap<Question, Answer<T>>,
    open: RefCell<HashSet<Question>>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { answers: HashMap::new(), open: RefCell::default() }
    }
}

impl<T> Table<T> {
    fn ask(&self, kind: Kind, namespace: &str, name: &str) -> Answer<&T> {
        let question = Question { kind, namespace: namespace.to_owned(), name: name.to_owned() };
        match self.answers.get(&question) {
            Some(Answer::Found(object)) => Answer::Found(object),
            Some(Answer::Absent) => Answer::Absent,
            Some(Answer::Unknown) => Answer::Unknown,
            None => {
                self.open.borrow_mut().insert(question);
                Answer::Unknown
            }
        }
    }

    /// A name may come from a message, and it goes into a request's path.
    fn get(&self, kind: Kind, namespace: &str, name: &str) -> Answer<&T> {
        if is_name(name) { self.ask(kind, namespace, name) } else { Answer::Unknown }
    }

    pub(crate) fn take_questions(&mut self) -> HashSet<Question> {
        self.open.take()
    }

    pub(crate) fn answer(&mut self, question: Question, answer: Answer<T>) {
        self.answers.insert(question, answer);
    }
}

/// A namespace's Events, by the object that they are about, the latest last.
#[derive(Default)]
pub(crate) struct Events(HashMap<Uid, Vec<Event>>);

impl FromIterator<Event> for Events {
    fn from_iter<I: IntoIterator<Item = Event>>(events: I) -> Self {
        let mut by_object = HashMap::<_, Vec<_>>::new();
        for event in events {
            by_object.entry(event.about).or_default().push(event);
        }
        // Most have whole seconds. Of two in one second, the warning is the one that still holds.
        for events in by_object.values_mut() {
            events.sort_by_key(|event| (event.time.map(|time| time.as_second()), event.is_warning));
        }
        Self(by_object)
    }
}

#[derive(Default)]
pub(crate) struct Related {
    pub events: Table<Events>,
    pub nodes: Table<Node>,
    pub claims: Table<PersistentVolumeClaim>,
    pub classes: Table<Vec<StorageClass>>,
    pub volumes: Table<Vec<PersistentVolume>>,
    /// Of these only the metadata is read, so never a Secret's data.
    pub present: Table<MetaOnly>,
    /// Why something could not be read, by its kind's plural.
    pub failures: BTreeMap<&'static str, String>,
}

impl Related {
    pub(super) fn events(&self, namespace: &str, object: Uid) -> &[Event] {
        let events = self.events.ask(Kind::EVENT, namespace, "").found();
        events.and_then(|events| events.0.get(&object)).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn set_events(&mut self, namespace: &str, events: Events) {
        let question = Question { kind: Kind::EVENT, namespace: namespace.to_owned(), name: String::new() };
        self.events.answer(question, Answer::Found(events));
    }

    pub(super) fn node(&self, name: &str) -> Answer<&Node> {
        self.nodes.get(Kind::NODE, "", name)
    }

    pub(super) fn claim(&self, namespace: &str, name: &str) -> Answer<&PersistentVolumeClaim> {
        self.claims.get(Kind::PERSISTENT_VOLUME_CLAIM, namespace, name)
    }

    pub(super) fn classes(&self) -> Option<&Vec<StorageClass>> {
        self.classes.ask(Kind::STORAGE_CLASS, "", "").found()
    }

    pub(super) fn volumes(&self) -> Option<&Vec<PersistentVolume>> {
        self.volumes.ask(Kind::PERSISTENT_VOLUME, "", "").found()
    }

    pub(super) fn metadata(&self, kind: Kind, namespace: &str, name: &str) -> Answer<&MetaOnly> {
        self.present.get(kind, namespace, name)
    }

    pub(crate) fn notes(&self) -> impl Iterator<Item = String> {
        self.failures.iter().map(|(plural, error)| format!("Could not read {plural}: {error}"))
    }
}
