//! The files of `-f`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use podpath_objects::text::count;
use serde_json::Value;

#[derive(clap::Args)]
pub(crate) struct FileArgs {
    /// Manifests in YAML or JSON: a file, a folder of them, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    pub filename: Vec<PathBuf>,

    /// Read the folders within a folder too
    #[arg(short = 'R', long)]
    recursive: bool,
}

impl FileArgs {
    /// Each object, with its file. As in kubectl, the folders within a folder are read only when asked for.
    pub(crate) fn objects(&self, not_judged: &mut Vec<String>) -> Result<Vec<(PathBuf, Value)>> {
        let mut objects = Vec::new();
        for path in &self.filename {
            let is_read = |file: &PathBuf| self.recursive || file == path || file.parent() == Some(path);
            let (files, deeper): (Vec<_>, Vec<_>) =
                podpath_manifests::files(path)?.into_iter().partition(is_read);
            if !deeper.is_empty() {
                let files = count(deeper.len(), "file");
                not_judged.push(format!("{files} in the folders within {}; -R reads them", path.display()));
            }
            for file in files {
                let found =
                    podpath_manifests::objects_in(&file).with_context(|| file.display().to_string())?;
                objects.extend(found.into_iter().map(|object| (file.clone(), object)));
            }
        }
        Ok(objects)
    }
}
