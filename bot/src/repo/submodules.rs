//! `.gitmodules`: which repository a submodule is from.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::process::Stdio;

use carina_lang::{MODULE_HOST, RepositoryName, normalised};

use super::ObjectId;
use super::command::git;

pub(super) const FILE: &str = ".gitmodules";

#[derive(Debug)]
pub(super) struct Submodule {
    name: String,
    pub path: PathBuf,
    url: String,
}

pub(super) fn read(git_dir: &Path, blob: &ObjectId) -> io::Result<Vec<Submodule>> {
    let args = ["config", "--no-includes", "--null", "--list", "--blob", blob.as_str()];
    let output = git(git_dir).args(args).stdin(Stdio::null()).output()?;
    if !output.status.success() {
        return Err(io::Error::other("git does not understand it"));
    }
    let listing = String::from_utf8_lossy(&output.stdout);
    let settings: BTreeMap<_, _> = listing.split('\0').filter_map(|setting| setting.split_once('\n')).collect();
    let submodule = |(key, path): (&&str, &&str)| {
        let name = key.strip_prefix("submodule.")?.strip_suffix(".path")?.to_owned();
        let url = (*settings.get(format!("submodule.{name}.url").as_str())?).to_owned();
        Some(Submodule { name, path: PathBuf::from(path), url })
    };
    Ok(settings.iter().filter_map(submodule).collect())
}

impl Submodule {
    /// Only a name is taken from the URL, so no file can choose which server is asked.
    pub fn repository(&self, parent: Option<&RepositoryName>, server_url: &str) -> Option<RepositoryName> {
        let url = self.url.trim_end_matches('/');
        if url.starts_with("../") {
            return normalised(&Path::new(&parent?.to_string()).join(url)).to_str()?.parse().ok();
        }
        let server = server_url.split_once("://").map_or(server_url, |(_, host)| host);
        let forms = |host| [format!("https://{host}/"), format!("git@{host}:"), format!("ssh://git@{host}/")];
        let mut starts = [MODULE_HOST, server].into_iter().flat_map(forms).chain([format!("{server_url}/")]);
        starts.find_map(|start| url.strip_prefix(&start)?.parse().ok())
    }

    /// Where `git submodule update` has put its objects, if it has. It never has in the bot's own caches.
    pub fn checked_out_under(&self, git_dir: &Path) -> Option<PathBuf> {
        let is_plain = Path::new(&self.name).components().all(|step| matches!(step, Component::Normal(_)));
        Some(git_dir.join("modules").join(&self.name)).filter(|dir| is_plain && dir.join("HEAD").is_file())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_a_name_only_on_this_github() {
        let repository = |url: &str| {
            let submodule = Submodule { name: String::new(), path: PathBuf::new(), url: url.to_owned() };
            submodule.repository("acme/infra".parse().ok().as_ref(), "https://git.acme.test").map(|it| it.to_string())
        };
        for url in [
            "../modules.git",
            "../../acme/modules",
            "https://github.com/Acme/Modules.git/",
            "https://git.acme.test/acme/modules",
            "git@git.acme.test:acme/modules.git",
            "ssh://git@github.com/acme/modules.git",
        ] {
            assert_eq!(repository(url).as_deref(), Some("acme/modules"), "{url}");
        }
        for url in [
            "https://git.acme.test.other.test/acme/modules",
            "https://github.com/acme/modules/../../other/private",
            "../../../acme/modules",
            "./modules",
            "/srv/git/acme/modules",
            "file:///acme/modules",
            "--upload-pack=x/y",
        ] {
            assert_eq!(repository(url), None, "{url}");
        }
    }
}
