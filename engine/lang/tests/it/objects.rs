//! `aws.s3.Object`: what loading reads for it, and what it gives to those that copy it.

use std::io::{Cursor, Read};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::sync::Arc;

use carina_lang::*;
use tempfile::TempDir;

use crate::harness::{self, *};

const PROVIDERS: &str = "provider aws { region = 'eu-west-1' }\nprovider awscc { region = 'eu-west-1' }\n";
const CODE: &str = "let code = aws.s3.Object { bucket = 'artifacts'  key = 'api.zip'  archive = 'src' }\n";
const SRC: &str = "--- src/index.js\none\n--- page.html\n<p>\n";

fn object(rest: &str) -> String {
    format!("let it = aws.s3.Object {{ bucket = 'artifacts'  {rest} }}\n")
}

fn function(code: &str) -> String {
    format!("let it = awscc.lambda.Function {{ role = 'arn:aws:iam::123456789012:role/r'  code = {{ {code} }} }}\n")
}

/// An attribute of `it`, while nothing exists yet.
fn attribute(config: &Config, name: &str) -> Option<String> {
    let it = config.resources.iter().find(|resource| resource.address.name == "it").unwrap();
    it.resolve(&World::default().facts(config)).unwrap().get(name).map(shown)
}

fn loaded(declarations: &str) -> Config {
    harness::load(&format!("{PROVIDERS}{declarations}{SRC}"))
}

#[test]
fn the_content_type_follows_the_key_and_then_the_source() {
    for (written, expected) in [
        ("key = 'a/index.HTML'  content = ''", "text/html"),
        ("key = 'latest'  content = ''", "text/plain"),
        ("key = 'latest'  source = 'page.html'", "text/html"),
        ("key = 'a.css'  source = 'page.html'", "text/css"),
        ("key = 'a.js'  archive = 'src'", "application/zip"),
        ("key = 'a.css'  content = ''  content_type = 'x/y'", "x/y"),
    ] {
        assert_eq!(attribute(&loaded(&object(written)), "content_type").unwrap().trim_matches(['"', '\'']), expected);
    }
}

#[test]
fn mistakes_name_the_way_out() {
    let prelude = format!("{PROVIDERS}let logs = awscc.logs.LogGroup {{}}\nexports {{ a = logs.arn }}\n{SRC}");
    let lfs = "--- big/model.bin\nversion https://git-lfs.github.com/spec/v1\noid sha256:0\n";
    for (written, fragment) in [
        ("key = 'k'", "exactly one of `content`, `source`, `archive`"),
        ("key = 'k'  content = ''  archive = 'src'", "exactly one of"),
        ("key = 'k'  source = 'src'", "`src`: it is a folder (write `archive`"),
        ("key = 'k'  archive = 'page.html'", "it is a file (write `source`"),
        ("key = 'k'  archive = 'nope'", "cannot read `nope`: there is no such file"),
        ("key = 'k'  source = '/etc/passwd'", "not a relative path"),
        ("key = 'k'  archive = '../..'", "outside the repository"),
        ("key = 'k'  archive = '.'", "`.`: it is the stack's own directory"),
        ("key = 'k'  archive = '..'", "`../stack`: it is the stack's own directory"),
        ("key = 'k'  archive = 'big'", "`big/model.bin`: it is a Git LFS pointer"),
        ("key = 'k'  source = logs.arn", "a path"),
        ("key = 'k'  source = secret('page.html')", "a path cannot be a secret"),
        ("key = 'k'  content = ''  digest = 'x'", "`digest` is read-only"),
        ("key = 'k'  content_prefix = 'a'", "cannot be generated"),
        ("key = 'k'  archive = 'src'  directives { ignore_changes = [archive] }", "cannot be ignored"),
    ] {
        reports(&format!("{}{prelude}{lfs}", object(written)), &[fragment]);
    }
}

#[test]
fn a_function_gets_the_digest_of_the_object_however_it_names_it() {
    let bucket = "let b = awscc.s3.Bucket {}\nlet code = aws.s3.Object { bucket = b.bucket_name  key = 'api.zip'  archive = 'src' }\n";
    for (declared, code) in [
        (CODE, "s3_bucket = code.bucket  s3_key = code.key"),
        (CODE, "s3_bucket = 'artifacts'  s3_key = 'api.zip'"),
        (CODE, "s3_bucket = code.bucket  s3_key = 'api.zip'"),
        (bucket, "s3_bucket = b.bucket_name  s3_key = 'api.zip'"),
        (bucket, "s3_bucket = code.bucket  s3_key = 'api.zip'"),
        (bucket, "s3_bucket = 'perhaps-that-one'  s3_key = 'api.zip'"),
    ] {
        let config = loaded(&format!("{}{declared}", function(code)));
        assert!(attribute(&config, "object_digest").unwrap().contains("code.digest"), "{code}");
        let position = config.resources.iter().position(|resource| resource.address.name == "code").unwrap();
        assert!(config.resources[0].depends_on.contains(&Node::Resource(ResourceId(position))), "{code}");
    }
    let unused = format!("exports {{ it = code.digest }}\n{CODE}");
    for code in ["s3_bucket = 'other'  s3_key = 'api.zip'", "s3_bucket = 'artifacts'  s3_key = 'other.zip'"] {
        assert_eq!(attribute(&loaded(&format!("{}{unused}", function(code))), "object_digest"), None, "{code}");
    }
}

#[test]
fn where_new_code_would_not_arrive_there_is_a_warning() {
    let api = function("s3_bucket = code.bucket  s3_key = code.key");
    let version = |rest: &str| format!("{api}awscc.lambda.Version {{ function_name = it.arn  {rest} }}\n");
    for (declared, fragments) in [
        (version(""), &["write `description = it.object_digest`"][..]),
        (version("description = it.object_digest"), &[]),
        (version("description = code.digest"), &[]),
        ("exports { key = code.key }\n".to_owned(), &["export `code.digest` too"]),
        ("exports { code = { key = code.key  digest = code.digest } }\n".to_owned(), &[]),
    ] {
        reports(&format!("{PROVIDERS}{CODE}{declared}{SRC}"), fragments);
    }
}

/// A repository on disk, whose stack uploads `../src`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Folder {
        let folder = Folder(TempDir::new().unwrap());
        folder.write(".git/config", b"token");
        folder.write("stack/main.crn", format!("{PROVIDERS}{}", CODE.replace("'src'", "'../src'")).as_bytes());
        folder
    }

    fn write(&self, path: &str, bytes: &[u8]) -> std::path::PathBuf {
        let path = self.0.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, bytes).unwrap();
        path
    }

    fn link(&self, path: &str, target: &str) {
        let _ = std::fs::remove_file(self.0.path().join(path));
        symlink(target, self.0.path().join(path)).unwrap();
    }

    fn upload(&self) -> Result<Arc<Upload>, String> {
        let loader = Loader { files: Arc::new(DiskFiles), ..loader_of([]) };
        let config = carina_lang::load(&loader, &self.0.path().join("stack")).map_err(|errors| errors.to_string())?;
        Ok(config.resources[0].upload.clone().unwrap())
    }

    #[track_caller]
    fn is_refused(&self, fragment: &str) {
        let error = self.upload().err().unwrap();
        assert!(error.contains(fragment) && error.contains("main.crn:3"), "{error}");
    }
}

fn unpacked(zip: Vec<u8>) -> Vec<(String, u32, Vec<u8>)> {
    let mut zip = zip::ZipArchive::new(Cursor::new(zip)).unwrap();
    let indexes = 0..zip.len();
    let member = |index| {
        let (mut file, mut bytes) = (zip.by_index(index).unwrap(), Vec::new());
        file.read_to_end(&mut bytes).unwrap();
        assert_eq!(file.last_modified().unwrap().year(), 1980);
        (file.name().to_owned(), file.unix_mode().unwrap() & 0o777, bytes)
    };
    indexes.map(member).collect()
}

#[test]
fn a_zip_is_sorted_keeps_only_the_executable_bit_and_holds_what_links_lead_to() {
    let folder = Folder::new();
    for (path, mode) in [("src/bootstrap", 0o700), ("src/a/é", 0o666), ("src/a.txt", 0o611), ("shared/lib", 0o600)] {
        std::fs::set_permissions(folder.write(path, b"\xff\0"), PermissionsExt::from_mode(mode)).unwrap();
    }
    folder.write("src/a/.git", b"gitdir: elsewhere");
    std::fs::create_dir(folder.0.path().join("src/empty")).unwrap();
    folder.link("src/vendor", "../shared");
    let upload = folder.upload().unwrap();
    let expected = [("a.txt", 0o644), ("a/é", 0o644), ("bootstrap", 0o755), ("vendor/lib", 0o644)];
    assert_eq!(
        unpacked(upload.pack(&DiskFiles).unwrap()),
        expected.map(|(name, mode)| (name.to_owned(), mode, b"\xff\0".to_vec()))
    );
    // States hold it, so another value here would upload every archive again.
    assert_eq!(upload.digest(), "136db9f1ade3407ef5123278c3b1c2de361e94fd6aebdd575eafd074bf081fff");

    folder.write("shared/lib", b"ab");
    assert!(
        upload.pack(&DiskFiles).unwrap_err().to_string().ends_with("shared/lib has changed since the plan was made")
    );
}

#[test]
fn no_link_leaves_the_repository_or_goes_round() {
    let (folder, outside) = (Folder::new(), tempfile::NamedTempFile::new().unwrap());
    folder.write("src/index.js", b"");
    for (target, fragment) in [
        (outside.path().to_str().unwrap(), "`../src/link`: it is outside the repository"),
        ("../.git/config", "outside the repository"),
        (".", "a link to a folder that holds it"),
        ("gone", "a link to nothing"),
    ] {
        folder.link("src/link", target);
        folder.is_refused(fragment);
    }
}

#[test]
fn sizes_and_numbers_are_limited() {
    let folder = Folder::new();
    let sparse = std::fs::File::create(folder.write("src/large", b"")).unwrap();
    sparse.set_len(limits::UPLOAD_BYTES as u64 + 1).unwrap();
    folder.is_refused("the limit is 250 MiB for one object");

    // Each level doubles what the links lead to.
    sparse.set_len(0).unwrap();
    for level in 0..30 {
        folder.write(&format!("levels/{level}/file"), b"");
        for name in ["a", "b"].iter().filter(|_| level < 29) {
            folder.link(&format!("levels/{level}/{name}"), &format!("../{}", level + 1));
        }
    }
    folder.link("src/many", "../levels/0");
    folder.is_refused("the limit is 10000 files and folders in one archive");

    let each = "for n in range(0, 9) { aws.s3.Object { bucket = 'abc'  key = \"${n}\"  archive = \"${n}/../src\" } }";
    let files = (0..6000).map(|n| (format!("stack/src/{n}"), Vec::new()));
    let loader = loader_of(files.chain([("stack/main.crn".to_owned(), format!("{PROVIDERS}{each}").into())]));
    let error = carina_lang::load(&loader, Path::new(STACK)).err().unwrap().to_string();
    assert!(error.contains("`8/../src`: there are too many files") && !error.contains("`7/"), "{error}");
}

#[test]
fn the_digest_and_the_named_files_follow_any_edit() {
    let mut rng = fastrand::Rng::with_seed(17);
    let mut tree = || {
        let names = ["a", "b c", "d/e", "d/é \"x\"", "d.e"].into_iter();
        let mut files: std::collections::BTreeMap<_, _> = names.map(|name| (name, rng.u8(0..3))).collect();
        files.retain(|name, byte| *byte > 0 || *name == "a");
        let main = ("stack/main.crn".to_owned(), format!("{PROVIDERS}{CODE}").into_bytes());
        let loader =
            loader_of(files.iter().map(|(name, byte)| (format!("stack/src/{name}"), vec![*byte])).chain([main]));
        let config = carina_lang::load(&loader, Path::new(STACK)).unwrap();
        let fields = config.resources[0].resolve(&World::default().facts(&config)).unwrap();
        let Value::String(manifest) = fields["manifest"].clone() else { panic!("no manifest") };
        (files, fields["digest"].clone(), manifest)
    };
    for _ in 0..200 {
        let ((old, old_digest, before), (new, new_digest, after)) = (tree(), tree());
        assert_eq!(old_digest == new_digest, old == new);
        let expected = old.keys().chain(new.keys()).filter_map(|name| match (old.get(name), new.get(name)) {
            (None, _) => Some((*name, FileChange::Added)),
            (_, None) => Some((*name, FileChange::Removed)),
            (old, new) => (old != new).then_some((*name, FileChange::Edited)),
        });
        assert_eq!(changed_files(&before, &after), expected.collect());
    }
}
