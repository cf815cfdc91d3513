//! Objects of one kind, by name.

use foldhash::HashMap;
use podpath_objects::uid::Uid;

use crate::model::{Header, Key, Text};

/// Found by name and deleted by UID, so that the late deletion of a predecessor leaves its successor be.
pub struct Table<T> {
    by_namespace: HashMap<Text, HashMap<Text, (Uid, T)>>,
    keys: HashMap<Uid, Key>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { by_namespace: HashMap::default(), keys: HashMap::default() }
    }
}

impl<T> Table<T> {
    /// The object of this name.
    pub fn get(&self, namespace: &Text, name: &Text) -> Option<&T> {
        Some(&self.by_namespace.get(namespace)?.get(name)?.1)
    }

    /// An object of a kind that has no namespace.
    pub fn named(&self, name: &Text) -> Option<&T> {
        self.get(&Text::default(), name)
    }

    /// The objects of one namespace.
    pub fn within(&self, namespace: &Text) -> impl Iterator<Item = &T> + use<'_, T> {
        self.by_namespace.get(namespace).into_iter().flat_map(HashMap::values).map(|(_, object)| object)
    }

    pub(crate) fn count_within(&self, namespace: &Text) -> usize {
        self.by_namespace.get(namespace).map_or(0, HashMap::len)
    }

    /// Hands back what had the name before.
    pub fn insert(&mut self, header: &Header, object: T) -> Option<T> {
        let names = self.by_namespace.entry(header.namespace.clone()).or_default();
        let replaced = names.insert(header.name.clone(), (header.uid, object));
        if let Some((uid, _)) = &replaced {
            self.keys.remove(uid);
        }
        self.keys.insert(header.uid, header.key());
        replaced.map(|(_, object)| object)
    }

    /// Takes the object out, if it is here.
    pub fn remove(&mut self, uid: Uid) -> Option<T> {
        let (namespace, name) = self.keys.remove(&uid)?;
        let names = self.by_namespace.get_mut(&namespace)?;
        let (_, object) = names.remove(&name)?;
        if names.is_empty() {
            self.by_namespace.remove(&namespace);
        }
        Some(object)
    }
}
