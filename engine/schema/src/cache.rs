//! Schemas that `schema update` has fetched: one file a type, descriptions included.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::TypeName;
use crate::source::Source;

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub struct SchemaCache {
    folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct CacheFile<S> {
    format_version: u32,
    schema: S,
}

impl SchemaCache {
    pub fn new(folder: PathBuf) -> SchemaCache {
        SchemaCache { folder }
    }

    /// Readers see the old file or the new one, never a part.
    pub fn save(&self, schema: &Source) -> io::Result<TypeName> {
        let name = TypeName::from_cloud_name(schema.cloud_name())
            .filter(|name| name.path().chars().all(|c| c.is_ascii_alphanumeric() || c == '.'))
            .ok_or_else(|| io::Error::other(format!("`{}` is not the name of an AWS type", schema.cloud_name())))?;
        fs::create_dir_all(&self.folder)?;
        let draft = self.folder.join(format!("{}.{}.tmp", name.path(), std::process::id()));
        fs::write(&draft, serde_json::to_vec(&CacheFile { format_version: FORMAT_VERSION, schema })?)?;
        fs::rename(draft, self.file(name.path()))?;
        Ok(name)
    }

    /// The saved types, as `ec2.Vpc`.
    pub(crate) fn paths(&self) -> BTreeSet<String> {
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".json")?.to_owned())).collect()
    }

    /// A file that cannot be used is passed over with a warning, since the bundle can stand in.
    pub(crate) fn load(&self, path: &str) -> Option<Source> {
        let file = self.file(path);
        let read = || -> io::Result<Source> {
            let CacheFile { format_version, schema } = serde_json::from_slice(&fs::read(&file)?)?;
            if format_version != FORMAT_VERSION {
                return Err(io::Error::other(format!("its format version is {format_version}, not {FORMAT_VERSION}")));
            }
            Ok(schema)
        };
        read()
            .inspect_err(|error| {
                tracing::warn!("ignoring {}: {error}. Run `schema update` to fetch it again", file.display())
            })
            .ok()
    }

    fn file(&self, path: &str) -> PathBuf {
        self.folder.join(format!("{path}.json"))
    }
}
