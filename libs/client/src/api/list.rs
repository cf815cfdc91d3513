//! Whole lists, for a command that reads the cluster once.

use futures::TryStreamExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use podpath_objects::object::Kind;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Client, Error, Request};

const PAGE_SIZE: &str = "5000";

#[derive(Deserialize)]
struct ListPage<'a> {
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Client {
    /// Asks discovery, which anyone may read. A list cannot tell: it is forbidden before it is found not to exist.
    pub async fn serves(&self, kind: Kind) -> Result<bool, Error> {
        let collection = kind.collection("");
        let group = collection.rsplit_once('/').map_or("", |(group, _)| group);
        match self.fetch::<APIResourceList>(&Request::get(group.to_owned())).await {
            Err(error) if error.is_not_found() => Ok(false),
            served => Ok(served?.resources.iter().any(|resource| resource.name == kind.plural)),
        }
    }

    /// Hands each object of `kind` in `namespace`, or in all if that is empty, to `take`.
    pub async fn each(
        &self,
        kind: Kind,
        namespace: &str,
        query: &[(&str, &str)],
        mut take: impl FnMut(&RawValue) -> serde_json::Result<()>,
    ) -> Result<(), Error> {
        let request = Request::get(kind.collection(namespace)).query("limit", PAGE_SIZE);
        let request = query.iter().fold(request, |request, (key, value)| request.query(key, value));
        let mut pages = self.pages(request, String::new());
        while let Some(body) = pages.try_next().await? {
            let page: ListPage = serde_json::from_slice(&body)?;
            page.items.into_iter().flatten().try_for_each(&mut take)?;
        }
        Ok(())
    }

    pub async fn list<T: DeserializeOwned>(
        &self,
        kind: Kind,
        namespace: &str,
        query: &[(&str, &str)],
    ) -> Result<Vec<T>, Error> {
        let mut objects = Vec::new();
        self.each(kind, namespace, query, |object| {
            objects.push(serde_json::from_str(object.get())?);
            Ok(())
        })
        .await?;
        Ok(objects)
    }

    /// As [`Client::list`], for one of k8s-openapi's types.
    pub async fn all<K>(&self, namespace: &str, query: &[(&str, &str)]) -> Result<Vec<K>, Error>
    where
        K: k8s_openapi::Resource + DeserializeOwned,
    {
        self.list(Kind::new(K::API_VERSION, K::KIND, K::URL_PATH_SEGMENT), namespace, query).await
    }
}
