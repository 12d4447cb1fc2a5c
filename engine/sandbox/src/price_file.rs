//! `prices.jsonl` in the sandbox's folder: each line is one item of the Price List API.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;
use std::{fs, io};

use parking_lot::Mutex;
use serde::Deserialize;

use crate::store::Failure;

const FILE: &str = "prices.jsonl";

/// A real list has megabytes, so it is read again only when it has changed.
pub(crate) struct PriceFile {
    path: PathBuf,
    last_read: Mutex<Option<(Stamp, Arc<[Item]>)>>,
}

type Stamp = (SystemTime, u64);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Item {
    pub service_code: String,
    pub product: Product,
    #[serde(skip)]
    pub line: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Product {
    pub sku: Option<String>,
    pub product_family: Option<String>,
    #[serde(default)]
    pub attributes: BTreeMap<String, String>,
}

impl PriceFile {
    pub fn in_folder(folder: &Path) -> PriceFile {
        PriceFile { path: folder.join(FILE), last_read: Mutex::default() }
    }

    pub fn items(&self) -> Result<Arc<[Item]>, Failure> {
        let failure = |why: String| Failure::new("SandboxException", why);
        let unreadable = |error: io::Error| match error.kind() {
            io::ErrorKind::NotFound => failure(format!("the sandbox has no {FILE}")),
            _ => failure(format!("the sandbox's {FILE} cannot be read: {error}")),
        };
        let stamp = fs::metadata(&self.path).and_then(|file| Ok((file.modified()?, file.len()))).map_err(unreadable)?;
        let mut last_read = self.last_read.lock();
        if let Some((_, items)) = last_read.as_ref().filter(|(read, _)| *read == stamp) {
            return Ok(Arc::clone(items));
        }
        let text = fs::read_to_string(&self.path).map_err(unreadable)?;
        let lines = text.trim_start_matches('\u{feff}').lines().zip(1..).filter(|(line, _)| !line.trim().is_empty());
        let item = |(line, number): (&str, usize)| match serde_json::from_str(line) {
            Ok(item) => Ok(Item { line: line.to_owned(), ..item }),
            Err(error) => Err(failure(format!("line {number} of the sandbox's {FILE} is not a product: {error}"))),
        };
        let items: Arc<[Item]> = lines.map(item).collect::<Result<_, _>>()?;
        *last_read = Some((stamp, Arc::clone(&items)));
        Ok(items)
    }
}
