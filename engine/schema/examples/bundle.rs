//! Makes the schema bundle from a folder or zip file of CloudFormation schemas.
//!
//!     cargo run -p carina-schema --example bundle -- SCHEMAS 'ORIGIN, DATE'

use std::error::Error;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use carina_schema::{Source, build_bundle};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [schemas, origin] = arguments.as_slice() else {
        return Err("usage: bundle FOLDER_OR_ZIP 'ORIGIN, DATE'".into());
    };
    let schemas = Path::new(schemas);
    let files = if schemas.is_dir() { read_folder(schemas)? } else { read_zip(schemas)? };

    let mut sources = Vec::new();
    for (name, json) in files {
        let source = Source::parse(&json).map_err(|error| format!("{name}: {error}"))?;
        // An index or a manifest may lie among the schemas.
        if !source.cloud_name().is_empty() {
            sources.push(source);
        }
    }
    let provisionable = sources.iter().filter(|source| source.is_provisionable()).count();
    if provisionable == 0 {
        return Err(format!("{} holds no resource schemas", schemas.display()).into());
    }

    let bundle = build_bundle(origin, sources)?;
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("bundle");
    fs::write(folder.join("index.tsv"), &bundle.index)?;
    fs::write(folder.join("types.zst"), &bundle.types)?;
    println!("{provisionable} provisionable types, {} bytes, in {}", bundle.types.len(), folder.display());
    Ok(())
}

fn read_folder(folder: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(read_folder(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "json") {
            files.push((path.display().to_string(), fs::read(&path)?));
        }
    }
    Ok(files)
}

fn read_zip(path: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let mut archive = zip::ZipArchive::new(File::open(path)?)?;
    let mut files = Vec::new();
    for position in 0..archive.len() {
        let mut file = archive.by_index(position)?;
        if file.name().ends_with(".json") {
            let mut json = Vec::new();
            file.read_to_end(&mut json)?;
            files.push((file.name().to_owned(), json));
        }
    }
    Ok(files)
}
