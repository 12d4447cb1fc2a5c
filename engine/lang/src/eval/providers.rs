//! `provider` blocks, and which of them serves a resource.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use carina_schema::{DEFAULT_REGION, ProviderKind, StringKind, TypeName, region_enum};

use super::settings::{Settings, missing_setting, unknown_setting};
use super::{Evaluator, Handle, ROOT};
use crate::conform::{Spelling, enum_value};
use crate::directory::duplicate;
use crate::ops::mismatch;
use crate::term::{Field, Kind, Term};
use crate::tree::{Body, Name};
use crate::ty::Ty;
use crate::vocabulary::{ASSUME_ROLE_SETTINGS, PROVIDER_SETTINGS};
use crate::{AssumeRole, Diagnostic, Expr, Mode, ProviderConfig, ProviderId, ProviderSettings, Span, codes};

const PLUG_IN_SETTINGS: [&str; 3] = ["source", "version", "revision"];
const MAX_PROVIDERS: usize = 1000;

pub(super) struct Declared {
    pub kind: ProviderKind,
    instance: Option<Arc<str>>,
    pub body: Arc<Body>,
    span: Span,
}

pub(super) struct Provider {
    pub config: ProviderConfig,
    pub default_tags: Option<Term>,
    pub region: Option<Term>,
}

fn error(message: impl Into<String>, span: &Span) -> Diagnostic {
    Diagnostic::error(codes::PROVIDER, message).at(span)
}

impl Evaluator<'_> {
    pub(super) fn declare_provider(
        &mut self,
        kind: &Name,
        body: &Arc<Body>,
        name: Option<&Name>,
        span: &Span,
    ) -> Result<Handle, Diagnostic> {
        let kinds = ProviderKind::ALL.map(ProviderKind::as_str);
        let kind = ProviderKind::from_name(&kind.text).ok_or_else(|| {
            let unknown = error(format!("there is no provider `{}`", kind.text), &kind.span);
            unknown
                .help("`awscc` and `aws` are built in, and no plug-in is run")
                .suggesting(&kind.text, &kind.span, kinds)
        })?;
        if self.providers.len() >= MAX_PROVIDERS {
            return Err(crate::limits::exceeded(
                format!("this is more than the limit of {MAX_PROVIDERS} providers"),
                span,
            ));
        }
        let instance = name.map(|name| Arc::clone(&name.text));
        if let Some(first) = self.providers.iter().find(|other| other.kind == kind && other.instance == instance) {
            let help = format!(
                "the first is at {}; name one with `let NAME = provider {kind} {{ ... }}`",
                first.span.location()
            );
            return Err(duplicate(&format!("the provider `{kind}`"), span, &first.span).help(help));
        }
        self.providers.push(Rc::new(Declared { kind, instance, body: Arc::clone(body), span: span.clone() }));
        Ok(Handle::Provider(ProviderId(self.providers.len() - 1)))
    }

    pub(super) fn finish_providers(&mut self) -> Vec<Provider> {
        let providers: Vec<Provider> =
            self.providers.clone().iter().map(|declared| self.finish_provider(declared)).collect();
        for provider in &providers {
            let is_sibling = |other: &&Provider| other.config.kind == provider.config.kind;
            let Some(tags) = &provider.default_tags else { continue };
            let is_shared = |other: &Provider| {
                other.default_tags.as_ref().is_some_and(|other| other.span.text() == tags.span.text())
            };
            if !providers.iter().filter(is_sibling).all(is_shared) {
                let warning = Diagnostic::warning(
                    codes::PROVIDER,
                    "these tags go only on the resources of this provider instance",
                );
                let help =
                    "Carina puts them on those of every instance: give each the same `default_tags` to keep that";
                self.report.add(warning.at(&tags.span).help(help));
            }
        }
        providers
    }

    fn finish_provider(&mut self, declared: &Declared) -> Provider {
        let settings = self.lenient_settings("a provider", &declared.body, PROVIDER_SETTINGS, &self.scope(ROOT));
        self.check_plug_in(declared, &settings);
        let mut kept = Vec::new();
        for field in settings.fields.iter().filter(|field| !PLUG_IN_SETTINGS.contains(&&*field.key)) {
            let value = self.provider_setting(field, declared);
            kept.push(field.holding(self.recover(value, &field.value.span)));
        }
        let default_tags =
            kept.iter().position(|field| &*field.key == "default_tags").map(|position| kept.remove(position).value);
        let settings = Term::map(kept, &declared.span);
        self.report.extend(read(declared.kind, &settings).1);
        Provider {
            default_tags: default_tags.filter(|tags| !tags.holds_invalid()),
            region: settings.field("region").map(|field| field.value.clone()),
            config: ProviderConfig {
                kind: declared.kind,
                instance: declared.instance.as_deref().map(str::to_owned),
                span: declared.span.clone(),
                settings: Expr::new(settings, &self.meter),
            },
        }
    }

    /// They say which plug-in Carina fetches, and mean nothing here.
    fn check_plug_in(&mut self, declared: &Declared, settings: &Settings) {
        for field in settings.fields.iter().filter(|field| PLUG_IN_SETTINGS.contains(&&*field.key)) {
            self.known_text(&format!("`{}`", field.key), &field.value);
            if declared.instance.is_some() {
                let misplaced = error(format!("a named provider takes no `{}`", field.key), &field.key_span);
                self.report.add(misplaced.help("it shares that of the kind's unnamed block"));
            } else if &*field.key == "revision" && settings.get("version").is_some() {
                self.report
                    .add(error("a provider takes `version` or `revision`, not both", &field.key_span).help("keep one"));
            }
        }
    }

    pub(super) fn provider_setting(&mut self, field: &Field, declared: &Declared) -> Result<Term, Diagnostic> {
        let value = &field.value;
        self.shared.budget.spend_bytes(value.bytes(), &value.span)?;
        if !value.dependencies().is_empty() {
            let error = error(format!("`{}` of a provider cannot depend on a resource", field.key), &value.span);
            return Err(error.help("it may use `let` values, functions and `upstream_state`"));
        }
        match (&*field.key, &value.exposed().kind) {
            (_, Kind::Invalid) => Ok(value.clone()),
            ("region", Kind::Word(_) | Kind::Handle(..) | Kind::String(_)) if !value.is_secret() => {
                let directory = self.directory(ROOT);
                let spelling = Spelling { block: &declared.span, bound: &directory.bound };
                let (api, warning) = enum_value("`region`", value, region_enum(), Some(spelling))?;
                self.report.extend(warning);
                Ok(Term::new(Kind::Enum(api.into()), &value.span))
            }
            ("default_tags", Kind::Map(tags)) => match tags.iter().find(|tag| !is_text(&tag.value)) {
                Some(_) if value.is_secret() => Err(error("each of `default_tags` must be a String", &value.span)),
                Some(tag) => Err(mismatch("a tag", "a String", &tag.value)),
                None => Ok(value.clone()),
            },
            ("default_tags", _) if !value.is_open() || Ty::of_term(value).map_value().is_none() => {
                Err(mismatch("`default_tags`", "a map", value))
            }
            _ => Ok(value.clone()),
        }
    }

    /// The unnamed block that serves a resource which chooses none.
    pub(super) fn default_provider(&self, ty: &TypeName, mode: Mode) -> Option<ProviderId> {
        let unnamed =
            |kind| self.providers.iter().position(|provider| provider.kind == kind && provider.instance.is_none());
        serving(ty, mode).find_map(unnamed).map(ProviderId)
    }

    /// The ID means nothing if an error has been reported, or in a module that is checked on its own.
    pub(super) fn choose_provider(
        &mut self,
        ty: &TypeName,
        mode: Mode,
        chosen: Option<&(ProviderId, Span)>,
        span: &Span,
    ) -> ProviderId {
        let kind = ty.provider();
        if let Some((id, written)) = chosen {
            let found = self.providers[id.0].kind;
            if !serving(ty, mode).any(|serves| serves == found) {
                let wrong = error(
                    format!("`{}` is an instance of `{found}`, and this resource needs `{kind}`", written.text()),
                    written,
                );
                self.report.add(wrong.help(format!("declare one with `let NAME = provider {kind} {{ ... }}`")));
            }
            return *id;
        }
        let default = self.default_provider(ty, mode);
        if default.is_none() && !self.is_lone_module() {
            if let Some(kind) = serving(ty, mode).find(|kind| self.providers.iter().any(|named| named.kind == *kind)) {
                let ambiguous =
                    error(format!("every `{kind}` provider is named, so this resource must choose one"), span);
                self.report.add(ambiguous.help("add `directives { provider = NAME }`"));
            } else if self.missing_providers.insert(kind) {
                let missing = error(format!("this resource needs a `provider {kind}` block"), span);
                self.report.add(
                    missing
                        .help(format!("add `provider {kind} {{ region = aws.Region.eu_west_1 }}`, with your region")),
                );
            }
        }
        default.unwrap_or(ProviderId(usize::MAX))
    }
}

/// The kinds of provider that can serve a resource, the best first. A `read` has no row to tie it to its own kind.
fn serving(ty: &TypeName, mode: Mode) -> impl Iterator<Item = ProviderKind> {
    ty.managing_providers().iter().copied().chain((mode == Mode::Read).then_some(ProviderKind::Awscc))
}

fn is_text(value: &Term) -> bool {
    value.exposed().text().is_some()
        || value.holds_invalid()
        || (value.is_open() && Ty::of_term(value).may_fit(&Ty::STRING))
}

/// `settings` is a map with nothing pending. A guard that is not known would not guard, so that is an error.
pub(crate) fn settings_of(kind: ProviderKind, settings: &Term) -> Result<ProviderSettings, Vec<Diagnostic>> {
    let fields: &[Field] = if let Kind::Map(fields) = &settings.kind { fields } else { &[] };
    let (read, mut errors) = read(kind, settings);
    for field in fields.iter().filter(|field| field.value.latest_unknown().is_some()) {
        let unknown = Diagnostic::error(codes::NOT_KNOWN, format!("`{}` of this provider is not known yet", field.key));
        errors.push(
            unknown.at(&field.value.span).help("apply the stack that it comes from first, or let this run read it"),
        );
    }
    if errors.is_empty() { Ok(read) } else { Err(errors) }
}

/// Passes over what is not known yet.
fn read(kind: ProviderKind, settings: &Term) -> (ProviderSettings, Vec<Diagnostic>) {
    let mut reader = Reader { errors: Vec::new() };
    let region = reader
        .field(settings, "region")
        .and_then(|region| reader.keep(enum_value("`region`", region, region_enum(), None).map(|(api, _)| api)));
    let read = ProviderSettings {
        kind,
        region: region.unwrap_or_else(|| DEFAULT_REGION.to_owned()),
        allowed_account_ids: reader.accounts(settings, "allowed_account_ids"),
        forbidden_account_ids: reader.accounts(settings, "forbidden_account_ids"),
        assume_role: reader.field(settings, "assume_role").and_then(|role| reader.role(role)),
    };
    let account = read.assume_role.as_ref().and_then(|role| role.role_arn.split(':').nth(4));
    let allowed = settings
        .field("allowed_account_ids")
        .filter(|field| !field.value.holds_pending() && !read.allowed_account_ids.is_empty());
    if let Some((account, allowed)) = account.zip(allowed)
        && !read.allowed_account_ids.iter().any(|id| id == account)
    {
        let refused = error(
            format!("the role is in account {account}, which is not among `allowed_account_ids`"),
            &allowed.value.span,
        );
        reader.errors.push(refused.help("add that account, or assume another role"));
    }
    (read, reader.errors)
}

struct Reader {
    errors: Vec<Diagnostic>,
}

impl Reader {
    fn keep<T>(&mut self, result: Result<T, Diagnostic>) -> Option<T> {
        result.map_err(|error| self.errors.push(error)).ok()
    }

    fn known<'a>(&mut self, key: &str, value: &'a Term) -> Option<&'a Term> {
        match &value.kind {
            Kind::Secret(inner) if key == "external_id" => self.known(key, inner),
            Kind::Secret(_) => self
                .keep(Err(error(format!("`{key}` cannot be a secret"), &value.span).help("it is shown in messages"))),
            Kind::Pending(_) | Kind::Unknown(_) | Kind::Invalid => None,
            _ => Some(value),
        }
    }

    fn field<'a>(&mut self, map: &'a Term, key: &str) -> Option<&'a Term> {
        self.known(key, &map.field(key)?.value)
    }

    fn text(&mut self, key: &str, value: &Term, kind: Option<&str>) -> Option<String> {
        let text = self.keep(value.text().ok_or_else(|| mismatch(&format!("`{key}`"), "a String", value)))?;
        let checked = kind.and_then(StringKind::by_name).map_or(Ok(()), |kind| kind.check(text));
        self.keep(checked.map_err(|violation| error(format!("in `{key}`, this {violation}"), &value.span)))?;
        Some(text.to_string())
    }

    fn accounts(&mut self, settings: &Term, key: &str) -> Vec<String> {
        let Some(list) = self.field(settings, key) else { return Vec::new() };
        let Kind::List(items) = &list.kind else {
            self.errors.push(mismatch(&format!("`{key}`"), "a list", list));
            return Vec::new();
        };
        let account = |item: &Term| self.known(key, item).and_then(|item| self.text(key, item, Some("aws.AccountId")));
        items.iter().filter_map(account).collect()
    }

    fn role(&mut self, role: &Term) -> Option<AssumeRole> {
        let Kind::Map(fields) = &role.kind else { return self.keep(Err(mismatch("`assume_role`", "a map", role))) };
        let unknown = fields.iter().filter(|field| !ASSUME_ROLE_SETTINGS.contains(&&*field.key));
        self.errors.extend(
            unknown
                .take(crate::limits::ERRORS)
                .map(|field| unknown_setting("`assume_role`", &field.key, &field.key_span, ASSUME_ROLE_SETTINGS)),
        );
        self.errors
            .extend(role.field("role_arn").is_none().then(|| missing_setting("`assume_role`", "role_arn", &role.span)));
        let mut text = |key: &str, kind| self.field(role, key).and_then(|value| self.text(key, value, kind));
        let (role_arn, session_name, external_id) =
            (text("role_arn", Some("aws.iam.Role.Arn")), text("session_name", None), text("external_id", None));
        let duration = self.field(role, "duration").and_then(|value| match value.kind {
            Kind::Duration(seconds @ 900..=43_200) => Some(Duration::from_secs(seconds.unsigned_abs())),
            Kind::Duration(_) => self.keep(Err(error("`duration` must be from 15min to 12h", &value.span))),
            _ => self.keep(Err(mismatch("`duration`", "a Duration such as `1h`", value))),
        });
        Some(AssumeRole { role_arn: role_arn?, session_name, external_id, duration })
    }
}
