//! The schemas that are built into the binary.
//!
//! `types.zst` is a series of zstd frames, each holding a few schemas as lines of JSON, so that one
//! type can be had without unpacking the rest. `index.tsv` gives each type's frame and line, its name in
//! Cloud Control, and what its listing needs.

use std::fmt::Write as _;
use std::io;
use std::sync::LazyLock;

use crate::source::Source;
use crate::{Listing, TypeName};

const INDEX: &str = include_str!("../bundle/index.tsv");
const TYPES: &[u8] = include_bytes!("../bundle/types.zst");

/// Neighbours share a service and compress well together; a frame this size unpacks in well under a millisecond.
const FRAME_BYTES: usize = 128 * 1024;
const COMPRESSION_LEVEL: i32 = 19;

/// One line of the index.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    /// `ec2.Vpc`
    pub path: &'static str,
    /// The other columns, separated by tabs. Empty if the type is not provisionable.
    place: &'static str,
}

/// Sorted by path.
pub(crate) fn entries() -> &'static [Entry] {
    static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| {
        let lines = INDEX.lines().skip(1).map(|line| line.split_once('\t').unwrap_or((line, "")));
        lines.map(|(path, place)| Entry { path, place }).collect()
    });
    &ENTRIES
}

/// Where the bundled schemas came from, and when.
pub fn bundle_origin() -> &'static str {
    INDEX.lines().next().unwrap_or_default().trim_start_matches("# ")
}

impl Entry {
    pub fn find(path: &str) -> Option<Entry> {
        entries().binary_search_by(|entry| entry.path.cmp(path)).ok().map(|position| entries()[position])
    }

    pub fn is_provisionable(&self) -> bool {
        !self.place.is_empty()
    }

    /// With the type's name in Cloud Control.
    pub fn listing(&self) -> Option<(&'static str, Listing)> {
        let mut columns = self.place.split('\t').skip(2);
        Some((columns.next()?, Listing::from_word(columns.next()?)?))
    }

    pub fn source(&self) -> Option<Source> {
        let mut columns = self.place.split('\t');
        let (offset, line) = (columns.next()?, columns.next()?);
        let frame = zstd::Decoder::with_buffer(TYPES.get(offset.parse().ok()?..)?).ok()?.single_frame();
        let text = io::read_to_string(frame).ok()?;
        serde_json::from_str(text.lines().nth(line.parse().ok()?)?).ok()
    }
}

/// The two files of a bundle.
pub struct BundleFiles {
    pub index: String,
    pub types: Vec<u8>,
}

/// Packs schemas, without their prose. Types outside the `AWS::` namespace are left out.
pub fn build_bundle(origin: &str, sources: Vec<Source>) -> io::Result<BundleFiles> {
    let named =
        sources.into_iter().filter_map(|source| Some((TypeName::from_cloud_name(source.cloud_name())?, source)));
    let mut sources: Vec<(TypeName, Source)> = named.collect();
    sources.sort_by(|a, b| a.0.cmp(&b.0));
    sources.dedup_by(|a, b| a.0 == b.0);

    let mut files = BundleFiles { index: format!("# {origin}\n"), types: Vec::new() };
    let mut frame = String::new();
    for (name, mut source) in sources {
        files.index.push_str(name.path());
        if source.is_provisionable() {
            if frame.len() >= FRAME_BYTES {
                files.types.extend(zstd::encode_all(std::mem::take(&mut frame).as_bytes(), COMPRESSION_LEVEL)?);
            }
            write!(files.index, "\t{}\t{}", files.types.len(), frame.lines().count()).map_err(io::Error::other)?;
            write!(files.index, "\t{}\t{}", source.cloud_name(), Listing::of(&source).word())
                .map_err(io::Error::other)?;
            source.drop_descriptions();
            frame.push_str(&serde_json::to_string(&source)?);
            frame.push('\n');
        }
        files.index.push('\n');
    }
    files.types.extend(zstd::encode_all(frame.as_bytes(), COMPRESSION_LEVEL)?);
    Ok(files)
}
