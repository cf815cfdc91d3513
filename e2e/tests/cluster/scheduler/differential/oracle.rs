//! The real kube-scheduler, and what its log says of each decision.

use std::collections::{BTreeMap, HashMap};
use std::io::{Read, Seek, SeekFrom};

use anyhow::Result;
use podpath_e2e::cluster::Cluster;
use podpath_e2e::scheduling::{self, STOCK, merged};
use serde_json::{Value, json};

/// By node, then by plugin. Zeros are left out, since a plugin that skips a pod logs nothing.
pub(super) type Scores = BTreeMap<String, BTreeMap<String, i64>>;

#[derive(Debug, Default)]
pub(super) struct Attempt {
    /// As `namespace/name`.
    pub pod: String,
    pub scores: Scores,
    /// The node, or the message. None while the log does not say yet.
    pub result: Option<Result<String, String>>,
}

pub(super) struct Oracle<'a> {
    cluster: &'a Cluster,
    /// How much of the log has been read.
    offset: u64,
    pub attempts: Vec<Attempt>,
    latest: HashMap<String, usize>,
    /// By preemptor.
    pub victims: HashMap<String, Vec<String>>,
}

impl<'a> Oracle<'a> {
    pub(super) fn start(cluster: &'a Cluster, profile: &Value) -> Result<Self> {
        Self::start_with(cluster, profile, &[])
    }

    pub(super) fn start_with(cluster: &'a Cluster, profile: &Value, flags: &[&str]) -> Result<Self> {
        let offset = std::fs::metadata(cluster.sandbox().log_path(STOCK)).map_or(0, |file| file.len());
        let profile = merged(json!({"percentageOfNodesToScore": 100}), profile.clone());
        scheduling::start_stock(
            cluster,
            profile,
            &[&["-v=2", "--vmodule=schedule_one=10,default_binder=3,binder=4"], flags].concat(),
        )?;
        Ok(Self { cluster, offset, attempts: Vec::new(), latest: HashMap::new(), victims: HashMap::new() })
    }

    /// The attempts up to the first that is not over.
    pub(super) fn concluded(&self) -> impl Iterator<Item = &Attempt> {
        self.attempts.iter().take_while(|attempt| attempt.result.is_some())
    }

    pub(super) fn read_on(&mut self) -> Result<()> {
        let mut file = std::fs::File::open(self.cluster.sandbox().log_path(STOCK))?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.offset))?;
        file.read_to_end(&mut bytes)?;
        let whole = bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        self.offset += whole as u64;
        for line in String::from_utf8_lossy(&bytes[..whole]).lines() {
            self.read_line(line);
        }
        Ok(())
    }

    fn read_line(&mut self, line: &str) -> Option<()> {
        let (what, fields) = line.split_once("] \"")?.1.split_once('"')?;
        let field = |key: &str| {
            let text = fields.split_once(&format!(" {key}="))?.1;
            serde_json::Deserializer::from_str(text).into_iter::<Value>().next()?.ok()
        };
        let text = |key: &str| Some(field(key)?.as_str()?.to_owned());
        if what == "Preemptor Pod preempted victim Pod" {
            self.victims.entry(text("preemptor")?).or_default().push(text("victim")?);
        }
        let pod = text("pod")?;
        if what == "Attempting to schedule pod" {
            self.latest.insert(pod.clone(), self.attempts.len());
            self.attempts.push(Attempt { pod: pod.clone(), ..Attempt::default() });
        }
        let attempt = &mut self.attempts[*self.latest.get(&pod)?];
        match what {
            "Plugin scored node for pod" => {
                let scores = attempt.scores.entry(text("node")?).or_default();
                scores.insert(text("plugin")?, field("score")?.as_i64().filter(|score| *score != 0)?);
            }
            "Attempting to bind pod to node" | "AssumePodVolumes" => attempt.result = Some(Ok(text("node")?)),
            "Unable to schedule pod; no fit; waiting" | "Error scheduling pod; retrying" => {
                attempt.result = Some(Err(text("err")?));
            }
            _ => {}
        }
        Some(())
    }
}
