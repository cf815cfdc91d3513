//! From the bytes of a list or watch to objects.
//!
//! Everything is first read in one pass as the stage's type. Only if that fails is it read again, object
//! by object, to find the one at fault.

use kube::core::Status;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::Watched;
use crate::api::Error;
use crate::object::{Meta, MetaOnly, Version};
use crate::uid::Uid;

/// An object, or the metadata of one that cannot be read.
pub(super) type Item<T> = Result<T, Box<Meta>>;

pub(super) struct Page<T> {
    pub items: Vec<Item<T>>,
    pub version: Version,
    pub continuation: String,
}

pub(super) enum Line<T> {
    Applied(Item<T>),
    Deleted(Uid),
    Bookmark,
}

pub(super) fn page<T: Watched>(bytes: &[u8]) -> Result<Page<T>, Error> {
    #[derive(Deserialize)]
    struct List<Object> {
        metadata: ListMeta,
        items: Option<Vec<Object>>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct ListMeta {
        resource_version: Version,
        #[serde(default)]
        r#continue: String,
    }

    let (metadata, items) = match serde_json::from_slice::<List<T>>(bytes) {
        Ok(list) => (list.metadata, list.items.into_iter().flatten().map(Ok).collect()),
        Err(_) => {
            let list: List<&RawValue> = serde_json::from_slice(bytes)?;
            (list.metadata, list.items.into_iter().flatten().map(item).collect::<Result<_, _>>()?)
        }
    };
    Ok(Page { items, version: metadata.resource_version, continuation: metadata.r#continue })
}

pub(super) fn line<T: Watched>(bytes: &[u8]) -> Result<(Line<T>, Version), Error> {
    #[derive(Deserialize)]
    struct Envelope<Object> {
        r#type: Type,
        object: Object,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "UPPERCASE")]
    enum Type {
        Added,
        Modified,
        Deleted,
        Bookmark,
        Error,
    }

    match serde_json::from_slice::<Envelope<T>>(bytes) {
        Ok(Envelope { r#type: Type::Added | Type::Modified, object }) => {
            let version = object.version();
            return Ok((Line::Applied(Ok(object)), version));
        }
        Ok(Envelope { r#type: Type::Deleted, object }) => {
            return Ok((Line::Deleted(object.uid()), object.version()));
        }
        _ => {}
    }
    let Envelope::<&RawValue> { r#type, object } = serde_json::from_slice(bytes)?;
    let metadata = || serde_json::from_str::<MetaOnly>(object.get()).map(|object| object.metadata);
    let line = match r#type {
        Type::Error => return Err(Error::Status(serde_json::from_str::<Status>(object.get())?.boxed())),
        Type::Added | Type::Modified => Line::Applied(item(object)?),
        Type::Deleted => Line::Deleted(metadata()?.uid),
        Type::Bookmark => Line::Bookmark,
    };
    Ok((line, metadata()?.resource_version))
}

fn item<T: Watched>(object: &RawValue) -> Result<Item<T>, Error> {
    let error = match serde_json::from_str(object.get()) {
        Ok(object) => return Ok(Ok(object)),
        Err(error) => error,
    };
    let MetaOnly { metadata } = serde_json::from_str(object.get())?;
    let name = metadata.reference(T::KIND).to_string();
    tracing::warn!(kind = T::KIND.name, name, error = error.to_string(), "cannot read an object");
    Ok(Err(Box::new(metadata)))
}

/// Cuts a byte stream into lines, copying only those that span chunks.
#[derive(Default)]
pub(super) struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    pub fn feed(
        &mut self,
        chunk: &[u8],
        mut each: impl FnMut(&[u8]) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', chunk) {
            if self.unfinished.is_empty() {
                each(&chunk[start..end])?;
            } else {
                self.unfinished.extend_from_slice(&chunk[start..end]);
                each(&self.unfinished)?;
                self.unfinished.clear();
            }
            start = end + 1;
        }
        self.unfinished.extend_from_slice(&chunk[start..]);
        Ok(())
    }
}

#[cfg(test)]
pub(super) mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::object::Kind;

    #[derive(Debug, PartialEq, Deserialize)]
    pub struct Thing {
        pub metadata: Meta,
        pub size: u8,
    }

    impl Watched for Thing {
        const KIND: Kind = Kind::POD;

        fn uid(&self) -> Uid {
            self.metadata.uid
        }

        fn version(&self) -> Version {
            self.metadata.resource_version
        }
    }

    pub fn thing(name: &str, size: i32) -> Value {
        json!({"metadata": {"name": name, "uid": name, "resourceVersion": "7"}, "size": size})
    }

    fn read(r#type: &str, object: Value) -> Result<(Line<Thing>, Version), Error> {
        line(json!({"type": r#type, "object": object}).to_string().as_bytes())
    }

    #[test]
    fn an_unreadable_object_hides_no_other_in_a_list() {
        let list =
            json!({"metadata": {"resourceVersion": "9"}, "items": [thing("bad", -1), thing("good", 1)]});
        let page = page::<Thing>(list.to_string().as_bytes()).unwrap();
        assert_eq!(&*page.items[0].as_ref().unwrap_err().name, "bad");
        assert_eq!(page.items[1].as_ref().unwrap().size, 1);
        assert_eq!((page.version, page.continuation.as_str()), (Version(9), ""));
    }

    #[test]
    fn a_watch_moves_past_an_unreadable_object() {
        assert!(matches!(read("MODIFIED", thing("bad", -1)), Ok((Line::Applied(Err(_)), Version(7)))));
        assert!(
            matches!(read("DELETED", thing("bad", -1)), Ok((Line::Deleted(uid), _)) if uid == "bad".into())
        );
        let bookmark = json!({"metadata": {"resourceVersion": "8"}});
        assert!(matches!(read("BOOKMARK", bookmark), Ok((Line::Bookmark, Version(8)))));
        let expired = json!({"code": 410, "message": "too old", "metadata": {}});
        assert_eq!(read("ERROR", expired).err().unwrap().code(), Some(410));
    }

    #[test]
    fn lines_survive_any_chunking() {
        let text = b"first\nsecond line\nthird\nunfinished";
        for size in 1..=text.len() {
            let (mut lines, mut seen) = (Lines::default(), Vec::new());
            for chunk in text.chunks(size) {
                let keep = |line: &[u8]| {
                    seen.push(String::from_utf8_lossy(line).into_owned());
                    Ok(())
                };
                lines.feed(chunk, keep).unwrap();
            }
            assert_eq!(seen, ["first", "second line", "third"]);
        }
    }
}
