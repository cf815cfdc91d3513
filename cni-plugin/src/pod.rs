//! Reaching into the pod's network namespace.

use std::fs::File;

use crate::netlink::{Netlink, is_own_namespace};
use crate::protocol::{Attachment, Code, Context, Error, Result};

/// The pod's namespace, and a socket in it. The host's own namespace is refused before anything is done.
pub fn open_pod(attachment: &Attachment) -> Result<(File, Netlink)> {
    let action = format!("enter CNI_NETNS {:?}", attachment.namespace);
    let namespace = File::open(&attachment.namespace).cannot(&action)?;
    if is_own_namespace(&namespace).cannot(&action)? {
        return Err(Error::new(Code::OwnNamespace, "CNI_NETNS is the plugin's own network namespace"));
    }
    let socket = Netlink::open_in(&namespace).cannot(&action)?;
    Ok((namespace, socket))
}
