//! How a pod's ADD and the node agent agree that its NetworkPolicies are in force.
//!
//! The plugin writes who the pod is into its link's alias, which lasts exactly as long as the link. The agent's
//! socket exists while the cluster has policies, and stays on disk when the agent or the node is down. If it is
//! there, ADD sends the link's name and waits for one line: [`ADMITTED`], or why not.

use std::fmt;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::net::IpAddr;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use podpath_objects::object::is_name;
use podpath_objects::uid::Uid;

use crate::protocol::{Attachment, Code, Config, Error, Result};

pub const ADMITTED: &str = "admitted";
const FORMAT: &str = "podpath/1";
/// Long enough for the agent to be upgraded.
const PATIENCE: Duration = Duration::from_secs(30);
const BETWEEN_TRIES: Duration = Duration::from_millis(20);

/// Whose a link is. It is displayed as the link's alias.
#[derive(Clone, Debug, PartialEq)]
pub struct Owner {
    pub namespace: String,
    pub pod: Uid,
    pub addresses: Vec<IpAddr>,
}

impl Owner {
    pub fn from_alias(alias: &str) -> Option<Self> {
        let mut words = alias.strip_prefix(FORMAT)?.split_whitespace();
        Some(Self {
            namespace: words.next()?.to_owned(),
            pod: words.next()?.into(),
            addresses: words.map(|word| word.parse().ok()).collect::<Option<_>>()?,
        })
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{FORMAT} {} {}", self.namespace, self.pod)?;
        self.addresses.iter().try_for_each(|address| write!(f, " {address}"))
    }
}

/// The plugin's side.
pub(crate) struct Admission {
    socket: PathBuf,
    namespace: String,
    pod: Uid,
}

impl Admission {
    /// None if the config names no agent, or the container is no pod.
    pub(crate) fn read(config: &Config, attachment: &Attachment) -> Result<Option<Self>> {
        let Some(socket) = config.get("policySocket")? else { return Ok(None) };
        let namespace = attachment.argument("K8S_POD_NAMESPACE")?.filter(|name| is_name(name));
        let Some((namespace, pod)) = namespace.zip(attachment.argument("K8S_POD_UID")?) else {
            return Ok(None);
        };
        Ok(Some(Self { socket, namespace: namespace.to_owned(), pod: pod.into() }))
    }

    pub(crate) fn owner(&self, addresses: Vec<IpAddr>) -> Owner {
        Owner { namespace: self.namespace.clone(), pod: self.pod, addresses }
    }

    /// Returns at once if the cluster has no policy.
    pub(crate) fn wait(&self, link: &str) -> Result<()> {
        let began = Instant::now();
        let reason = loop {
            match ask(&self.socket, link, PATIENCE.saturating_sub(began.elapsed()).max(BETWEEN_TRIES)) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
                Ok(answer) if answer == ADMITTED => return Ok(()),
                Ok(refusal) => break refusal,
                Err(_) if began.elapsed() < PATIENCE => std::thread::sleep(BETWEEN_TRIES),
                Err(error) => {
                    break format!("podpath-node does not answer at {}: {error}", self.socket.display());
                }
            }
        };
        Err(Error::new(Code::TryAgainLater, format!("the pod's NetworkPolicies are not in force: {reason}")))
    }
}

fn ask(socket: &Path, link: &str, patience: Duration) -> io::Result<String> {
    let mut stream = UnixStream::connect(socket)?;
    stream.set_read_timeout(Some(patience))?;
    stream.write_all(format!("{link}\n").as_bytes())?;
    BufReader::new(stream).lines().next().unwrap_or_else(|| Err(ErrorKind::UnexpectedEof.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_tells_its_owner_and_anyone_elses_tells_none() {
        let alias = "podpath/1 shop 00000000-0000-0000-0000-000000000007 10.1.0.2 fd01::2";
        let owner = Owner::from_alias(alias).unwrap();
        assert_eq!((owner.pod, owner.addresses.len()), (Uid::from_u128(7), 2));
        assert_eq!(owner.to_string(), alias);
        for foreign in ["", "uplink", "podpath/1 shop", "podpath/1 shop a b"] {
            assert_eq!(Owner::from_alias(foreign), None, "{foreign}");
        }
    }
}
