//! Where the state is.

use std::path::{Path, PathBuf};

use carina_schema::region_enum;

use super::settings::Settings;
use super::{Evaluator, ROOT};
use crate::conform::{Spelling, enum_value, region_warning};
use crate::files::normalised;
use crate::term::{Kind, Term};
use crate::tree::{Body, Name};
use crate::vocabulary::BACKENDS;
use crate::{BackendConfig, Diagnostic, Encryption, S3Config, codes};

const DEFAULT_PATH: &str = "carina.state.json";

impl Evaluator<'_> {
    /// `None` if a mistake has been reported.
    pub(super) fn backend(&mut self) -> Option<BackendConfig> {
        let directory = self.directory(ROOT);
        match &directory.backend {
            Some((kind, body)) => self.backend_of(kind, body),
            None => Some(local(&directory.path, DEFAULT_PATH)),
        }
    }

    pub(super) fn backend_of(&mut self, kind: &Name, body: &Body) -> Option<BackendConfig> {
        let Some((_, known)) = BACKENDS.iter().find(|(name, _)| **name == *kind.text) else {
            let error = |message: String| Diagnostic::error(codes::BACKEND, message).at(&kind.span);
            self.report.add(match &*kind.text {
                "github" => error("`backend github` is not supported".to_owned())
                    .help("move the state to `backend s3` with Carina's `init --migrate-state`"),
                other => error(format!("there is no backend `{other}`")).help("the backends are `local` and `s3`"),
            });
            return None;
        };
        let settings = self.lenient_settings(&format!("`backend {}`", kind.text), body, known, &self.scope(ROOT));
        if &*kind.text == "local" {
            let path = settings.get("path").map_or(Some(DEFAULT_PATH.to_owned()), |path| self.place("`path`", path))?;
            return Some(local(&self.directory(ROOT).path, &path));
        }
        self.s3(&settings, body).map(BackendConfig::S3)
    }

    pub(super) fn s3(&mut self, settings: &Settings, body: &Body) -> Option<S3Config> {
        let [bucket, key] = ["bucket", "key"]
            .map(|name| self.required(settings, name).and_then(|value| self.place(&format!("`{name}`"), value)));
        let [encrypt, auto_create] = ["encrypt", "auto_create"]
            .map(|name| settings.get(name).map_or(Some(true), |value| self.known_bool(&format!("`{name}`"), value)));
        let region = match settings.get("region") {
            Some(region) => Some(self.backend_region(region, body)?),
            None => None,
        };
        let encryption = self.encryption(encrypt?, settings.get("kms_key_id"))?;
        Some(S3Config { bucket: bucket?, key: key?, region, encryption, auto_create: auto_create? })
    }

    fn encryption(&mut self, encrypt: bool, kms_key: Option<&Term>) -> Option<Encryption> {
        match kms_key {
            Some(key) if encrypt => self.place("`kms_key_id`", key).map(Encryption::KmsKey),
            None if encrypt => Some(Encryption::AsTheBucketDemands),
            _ => {
                let ignored = Diagnostic::warning(codes::BACKEND, "`kms_key_id` is ignored, since `encrypt` is false");
                self.report.extend(kms_key.map(|key| ignored.at(&key.span).help("remove one of the two")));
                Some(Encryption::NotRequested)
            }
        }
    }

    /// A quoted region is today's spelling here, and may be one that only a store like S3 has.
    fn backend_region(&mut self, region: &Term, body: &Body) -> Option<String> {
        if !matches!(region.kind, Kind::Word(_) | Kind::Handle(..)) {
            let name = region_enum().api_value(&self.place("`region`", region)?);
            self.report.extend(region_warning(&name, region));
            return Some(name);
        }
        let directory = self.directory(ROOT);
        let spelling = Spelling { block: &body.span, bound: &directory.bound };
        let (api, warning) = self.check(enum_value("`region`", region, region_enum(), Some(spelling)))?;
        self.report.extend(warning);
        Some(api)
    }

    fn place(&mut self, subject: &str, value: &Term) -> Option<String> {
        let text = self.known_text(subject, value)?;
        if text.is_empty() {
            self.report.add(Diagnostic::error(codes::BACKEND, format!("{subject} is empty")).at(&value.span));
            return None;
        }
        Some(text.to_string())
    }
}

/// One file always gets one path, which is what tells states apart.
fn local(dir: &Path, path: &str) -> BackendConfig {
    let plain = normalised(&dir.join(path));
    let is_bare = plain.parent().is_some_and(|parent| parent.as_os_str().is_empty());
    BackendConfig::Local { path: if is_bare { PathBuf::from(".").join(plain) } else { plain } }
}
