//! Objects that are read only once a rule has asked for them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;

use k8s_openapi::api::authorization::v1::ResourceAttributes;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::StorageClass;
use podpath_objects::object::{Kind, is_name};
use podpath_objects::uid::Uid;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::kinds::{Certificate, Node, Stored};
use super::log::LogLine;
use super::model::Event;

/// How many questions of one table are answered as hints, and as many as routine.
const ALLOWANCE: usize = 150;

pub enum Answer<T> {
    Found(T),
    /// The apiserver says that there is none.
    Absent,
    /// It is not read yet, or cannot be. That is evidence of nothing.
    Unknown,
}

impl<T> Answer<T> {
    pub(crate) fn found(self) -> Option<T> {
        match self {
            Self::Found(object) => Some(object),
            Self::Absent | Self::Unknown => None,
        }
    }

    pub(crate) fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }
}

/// Why a rule asks, the most pressing first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// The answer explains a fault. It is always read, and gets a note if it cannot be.
    Fault,
    /// The answer may bear out a suspicion.
    Hint,
    /// Nothing is known to be wrong.
    Routine,
}

/// An object or, with no name, a list.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Question {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
    /// A list's field selector.
    pub fields: String,
}

impl Question {
    fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self { kind, namespace: namespace.to_owned(), name: name.to_owned(), fields: String::new() }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct LogSource {
    pub namespace: String,
    pub pod: String,
    pub container: String,
    /// Of the run before the present one.
    pub previous: bool,
}

/// Something that a ServiceAccount may or may not do.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Right {
    pub account_namespace: String,
    pub account: String,
    pub verb: String,
    pub group: String,
    /// With any subresource, as in `pods/log`.
    pub resource: String,
    pub name: String,
    /// Empty for the whole cluster.
    pub namespace: String,
}

impl Right {
    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.account_namespace, self.account)
    }

    pub fn attributes(&self) -> ResourceAttributes {
        let (resource, subresource) = self.resource.split_once('/').unwrap_or((&self.resource, ""));
        ResourceAttributes {
            verb: Some(self.verb.clone()),
            group: Some(self.group.clone()),
            resource: Some(resource.to_owned()),
            subresource: Some(subresource.to_owned()),
            name: Some(self.name.clone()),
            namespace: Some(self.namespace.clone()),
            ..ResourceAttributes::default()
        }
    }
}

/// Answers, and the questions that have none yet.
pub struct Table<T, Q = Question> {
    answers: HashMap<Q, Answer<T>>,
    /// With each one's place in the queue.
    open: RefCell<HashMap<Q, (Need, usize)>>,
    /// How much of each [`ALLOWANCE`] is used.
    spent: BTreeMap<Need, usize>,
    /// Whether questions were dropped for want of allowance.
    is_exhausted: bool,
}

impl<T, Q> Default for Table<T, Q> {
    fn default() -> Self {
        Self {
            answers: HashMap::new(),
            open: RefCell::default(),
            spent: BTreeMap::new(),
            is_exhausted: false,
        }
    }
}

impl<T, Q: Eq + Hash> Table<T, Q> {
    pub(crate) fn ask(&self, question: Q, need: Need) -> Answer<&T> {
        match self.answers.get(&question) {
            Some(Answer::Found(object)) => Answer::Found(object),
            Some(Answer::Absent) => Answer::Absent,
            Some(Answer::Unknown) => Answer::Unknown,
            None => {
                let mut open = self.open.borrow_mut();
                let place = (need, open.len());
                open.entry(question).and_modify(|known| *known = place.min(*known)).or_insert(place);
                Answer::Unknown
            }
        }
    }

    /// The open questions that are to be answered, the most pressing first.
    pub fn take_questions(&mut self) -> Vec<(Q, Need)> {
        let mut open: Vec<_> = self.open.take().into_iter().collect();
        open.sort_by_key(|(_, place)| *place);
        open.retain(|(_, (need, _))| {
            let spent = self.spent.entry(*need).or_default();
            let is_allowed = *need == Need::Fault || *spent < ALLOWANCE;
            *spent += usize::from(is_allowed);
            self.is_exhausted |= !is_allowed;
            is_allowed
        });
        open.into_iter().map(|(question, (need, _))| (question, need)).collect()
    }

    pub fn answer(&mut self, question: Q, answer: Answer<T>) {
        self.answers.insert(question, answer);
    }
}

impl<T> Table<T> {
    /// A name may come from a message, and it goes into a request's path.
    pub(crate) fn get(&self, kind: Kind, namespace: &str, name: &str, need: Need) -> Answer<&T> {
        let is_sound = is_name(name) && (namespace.is_empty() || is_name(namespace));
        if is_sound { self.ask(Question::new(kind, namespace, name), need) } else { Answer::Unknown }
    }

    fn list(&self, kind: Kind, namespace: &str) -> Option<&T> {
        self.ask(Question::new(kind, namespace, ""), Need::Fault).found()
    }
}

/// A namespace's Events.
#[derive(Default)]
pub struct Events {
    /// By the object that they are about, the latest last.
    by_object: HashMap<Uid, Vec<Event>>,
    preempted: Vec<Uid>,
}

impl FromIterator<Event> for Events {
    fn from_iter<I: IntoIterator<Item = Event>>(events: I) -> Self {
        let mut all = Self::default();
        for event in events {
            if event.reason == "Preempted" {
                all.preempted.push(event.about);
            }
            all.by_object.entry(event.about).or_default().push(event);
        }
        // Most have whole seconds. Of two in one second, the warning is the one that still holds.
        for events in all.by_object.values_mut() {
            events.sort_by_key(|event| (event.time.map(|time| time.as_second()), event.is_warning));
        }
        all
    }
}

#[derive(Default)]
pub struct Related {
    pub events: Table<Events>,
    pub nodes: Table<Node>,
    pub claims: Table<PersistentVolumeClaim>,
    pub classes: Table<Vec<StorageClass>>,
    pub volumes: Table<Vec<PersistentVolume>>,
    /// Of these only the metadata is read, so never a Secret's data.
    pub present: Table<Stored>,
    pub config_maps: Table<Stored>,
    /// Objects and lists of kinds that are seldom needed.
    pub others: Table<Value>,
    /// Services of other namespaces. One that is found is in the snapshot, with what is behind it.
    pub neighbours: Table<()>,
    pub logs: Table<Vec<LogLine>, LogSource>,
    /// Whether each is granted.
    pub rights: Table<bool, Right>,
    /// None for a Secret that holds no certificate.
    pub certificates: Table<Option<Certificate>>,
    /// Why something that bears on a fault could not be read, by its kind's plural.
    pub failures: BTreeMap<&'static str, String>,
    /// The other kinds that could not be read.
    pub unread: BTreeSet<&'static str>,
}

impl Related {
    pub(crate) fn events(&self, namespace: &str, object: Uid) -> &[Event] {
        // The Events of an object that has no namespace are kept in the default one.
        let events = self.events.list(Kind::EVENT, if namespace.is_empty() { "default" } else { namespace });
        events.and_then(|events| events.by_object.get(&object)).map_or(&[], Vec::as_slice)
    }

    /// The Events of the namespace's pods that were preempted.
    pub(crate) fn preemptions(&self, namespace: &str) -> impl Iterator<Item = &Event> {
        let events = self.events.list(Kind::EVENT, namespace).into_iter();
        let of_victims = events.flat_map(|all| all.preempted.iter().filter_map(|pod| all.by_object.get(pod)));
        of_victims.filter_map(|events| events.iter().rfind(|event| event.reason == "Preempted"))
    }

    pub fn set_events(&mut self, namespace: &str, events: Events) {
        self.events.answer(Question::new(Kind::EVENT, namespace, ""), Answer::Found(events));
    }

    pub(crate) fn claim(&self, namespace: &str, name: &str) -> Answer<&PersistentVolumeClaim> {
        self.claims.get(Kind::PERSISTENT_VOLUME_CLAIM, namespace, name, Need::Fault)
    }

    pub(crate) fn classes(&self) -> Option<&Vec<StorageClass>> {
        self.classes.list(Kind::STORAGE_CLASS, "")
    }

    pub(crate) fn volumes(&self) -> Option<&Vec<PersistentVolume>> {
        self.volumes.list(Kind::PERSISTENT_VOLUME, "")
    }

    pub(crate) fn metadata(&self, kind: Kind, namespace: &str, name: &str) -> Answer<&Stored> {
        self.present.get(kind, namespace, name, Need::Fault)
    }

    pub(crate) fn config_map(&self, namespace: &str, name: &str) -> Answer<&Stored> {
        self.config_maps.get(Kind::CONFIG_MAP, namespace, name, Need::Routine)
    }

    pub(crate) fn object(&self, kind: Kind, namespace: &str, name: &str) -> Answer<&Value> {
        self.others.get(kind, namespace, name, Need::Hint)
    }

    /// The objects that match the field selector `fields`.
    pub(crate) fn list<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: &str,
        fields: &str,
    ) -> Option<Vec<T>> {
        let question = Question { fields: fields.to_owned(), ..Question::new(kind, namespace, "") };
        Vec::deserialize(self.others.ask(question, Need::Hint).found()?).ok()
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.failures.iter().map(|(plural, error)| format!("Could not read {plural}: {error}"))
    }

    /// What the rules asked for in vain, beside the failures.
    pub fn left_out(&self) -> Vec<String> {
        let bounded = [
            (self.logs.is_exhausted, "logs"),
            (self.present.is_exhausted, "Secrets"),
            (self.config_maps.is_exhausted, "ConfigMaps"),
            (self.neighbours.is_exhausted, "Services of other namespaces"),
            (self.nodes.is_exhausted, "nodes"),
            (self.others.is_exhausted, "related objects"),
            (self.rights.is_exhausted, "rights"),
        ];
        let exhausted = bounded.iter().filter(|(is_exhausted, _)| *is_exhausted);
        let exhausted = exhausted.map(|(_, what)| format!("{what} after the first {ALLOWANCE}"));
        let unread = self.unread.iter().map(|plural| format!("{plural} that could not be read"));
        exhausted.chain(unread).collect()
    }
}
