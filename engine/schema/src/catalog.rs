//! Finds types by name.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use parking_lot::RwLock;

use crate::bundle::{self, Entry};
use crate::facts::Facts;
use crate::lower::{Behaviour, lower};
use crate::source::Source;
use crate::{Listing, ProviderKind, ResourceType, SchemaCache, TypeName, aws, nearest, object};

/// Every known type. Making one costs nothing; each type is decoded on first use.
#[derive(Debug, Default)]
pub struct Catalog {
    cache: Option<SchemaCache>,
    behaviour: Behaviour,
    cached_paths: OnceLock<BTreeSet<String>>,
    /// `awscc` paths by their [`folded`] form.
    by_folded: OnceLock<HashMap<String, String>>,
    decoded: RwLock<HashMap<TypeName, Arc<ResourceType>>>,
}

/// What a written type name turns out to be.
#[derive(Clone, Debug)]
pub enum Lookup {
    Found(Arc<ResourceType>),
    /// Found under an older spelling, such as `awscc.ec2.vpc`. Its `name` is today's.
    Older(Arc<ResourceType>),
    /// AWS has the type, but Cloud Control cannot create it.
    NotProvisionable {
        name: TypeName,
        alternative: Option<TypeName>,
    },
    /// The `aws` provider does not serve it.
    NotServed {
        equivalent: TypeName,
    },
    Unknown {
        suggestion: Option<TypeName>,
    },
}

impl Catalog {
    pub fn bundled() -> Catalog {
        Catalog::default()
    }

    /// The bundle, overlaid by what `schema update` has saved in `folder`.
    pub fn with_cache(folder: PathBuf) -> Catalog {
        Catalog { cache: Some(SchemaCache::new(folder)), ..Catalog::default() }
    }

    /// The same types, knowing of AWS's behaviour only what their schemas say: the facts add no order, additions,
    /// read-back rules, defaults or the like. A stand-in for AWS that used those could never show one to be wrong.
    pub fn without_facts(&self) -> Catalog {
        Catalog { cache: self.cache.clone(), behaviour: Behaviour::SchemaOnly, ..Catalog::default() }
    }

    /// Takes a full name in any of its three spellings.
    pub fn lookup(&self, written: &str) -> Lookup {
        let Ok(name) = written.parse::<TypeName>() else {
            let path = written.split_once('.').map_or(written, |(_, path)| path);
            let guess = [written, path].into_iter().find_map(|path| self.awscc_name(path));
            return Lookup::Unknown { suggestion: guess };
        };
        if let Some(ty) = self.get(&name) {
            return Lookup::Found(ty);
        }
        let current = match name.provider() {
            ProviderKind::Awscc => self.awscc_name(name.path()),
            ProviderKind::Aws => aws_paths().find(|path| folded(path) == folded(name.path())).map(aws_name),
        };
        match current {
            Some(current) => self.get(&current).map_or_else(|| self.not_provisionable(current), Lookup::Older),
            None => self.not_served(&name).unwrap_or_else(|| Lookup::Unknown { suggestion: self.suggest(&name) }),
        }
    }

    pub fn get(&self, name: &TypeName) -> Option<Arc<ResourceType>> {
        if let Some(ty) = self.decoded.read().get(name) {
            return Some(Arc::clone(ty));
        }
        let ty = Arc::new(self.decode(name)?);
        let mut decoded = self.decoded.write();
        Some(Arc::clone(decoded.entry(name.clone()).or_insert(ty)))
    }

    /// The `awscc` type for `AWS::EC2::VPC`.
    pub fn by_cloud_name(&self, cloud_name: &str) -> Option<Arc<ResourceType>> {
        self.get(&TypeName::from_cloud_name(cloud_name)?).filter(|ty| ty.cloud_name == cloud_name)
    }

    /// Every name that [`Catalog::get`] knows, sorted.
    pub fn names(&self) -> Vec<TypeName> {
        let bundled = bundle::entries().iter().filter(|entry| entry.is_provisionable()).map(|entry| entry.path);
        let awscc = bundled.chain(self.cached_paths().iter().map(String::as_str)).map(awscc_name);
        awscc.chain(aws_paths().map(aws_name)).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// An `awscc` type's name in Cloud Control, and what its listing needs. It is far cheaper than [`Catalog::get`].
    pub fn listing(&self, name: &TypeName) -> Option<(String, Listing)> {
        if name.provider() != ProviderKind::Awscc {
            return None;
        }
        if self.cached_paths().contains(name.path()) {
            return self.source(name.path()).map(|source| (source.cloud_name().to_owned(), Listing::of(&source)));
        }
        Entry::find(name.path())?.listing().map(|(cloud_name, listing)| (cloud_name.to_owned(), listing))
    }

    /// The `awscc` names in a service, some of which [`Catalog::get`] may not know.
    pub(crate) fn of_service(&self, service: &str) -> Vec<TypeName> {
        let paths =
            bundle::entries().iter().map(|entry| entry.path).chain(self.cached_paths().iter().map(String::as_str));
        paths
            .filter(|path| path.strip_prefix(service).is_some_and(|rest| rest.starts_with('.')))
            .map(awscc_name)
            .collect()
    }

    fn decode(&self, name: &TypeName) -> Option<ResourceType> {
        let path = name.path();
        if object::is_object(name) {
            return Some(object::build(name));
        }
        if name.provider() == ProviderKind::Aws {
            return aws::build(name, |base| self.get(&awscc_name(base)));
        }
        Some(lower(name, &self.source(path)?, self.behaviour))
    }

    fn source(&self, path: &str) -> Option<Source> {
        let cache = self.cache.as_ref().filter(|_| self.cached_paths().contains(path));
        let bundled = || Entry::find(path)?.source();
        let mut source = cache.and_then(|cache| cache.load(path)).or_else(bundled)?;
        source.complete_listing(bundled);
        Some(source)
    }

    fn cached_paths(&self) -> &BTreeSet<String> {
        self.cached_paths.get_or_init(|| self.cache.as_ref().map(SchemaCache::paths).unwrap_or_default())
    }

    fn awscc_name(&self, written_path: &str) -> Option<TypeName> {
        let by_folded = self.by_folded.get_or_init(|| {
            let paths =
                bundle::entries().iter().map(|entry| entry.path).chain(self.cached_paths().iter().map(String::as_str));
            paths.map(|path| (folded(path), path.to_owned())).collect()
        });
        by_folded.get(&folded(written_path)).map(|path| awscc_name(path))
    }

    fn not_provisionable(&self, name: TypeName) -> Lookup {
        let listed = Facts::of(&name).first(|facts| facts.use_instead.as_deref()).map(awscc_name);
        let newer_waf = name.service().starts_with("waf").then(|| awscc_name(&format!("wafv2.{}", name.resource())));
        Lookup::NotProvisionable { alternative: listed.or(newer_waf).filter(|other| self.get(other).is_some()), name }
    }

    fn not_served(&self, name: &TypeName) -> Option<Lookup> {
        if name.provider() != ProviderKind::Aws {
            return None;
        }
        let equivalent = self.awscc_name(name.path())?;
        Some(match self.get(&equivalent) {
            Some(_) => Lookup::NotServed { equivalent },
            None => self.not_provisionable(equivalent),
        })
    }

    fn suggest(&self, written: &TypeName) -> Option<TypeName> {
        let names = self.names();
        let spelt = |name: &TypeName| (folded(name.path()), name.clone());
        let same_provider: HashMap<String, TypeName> =
            names.iter().filter(|name| name.provider() == written.provider()).map(spelt).collect();
        let wanted = folded(written.path());
        let other_provider = || names.iter().find(|name| folded(name.path()) == wanted).cloned();
        // `elbv2.Listener` and `acm.Certificate` are far in letters, but only one service has such a resource.
        let other_service = || {
            let resource = folded(written.resource());
            let mut found = same_provider.values().filter(|name| folded(name.resource()) == resource);
            found.next().filter(|_| found.next().is_none()).cloned()
        };
        let near = || nearest(&wanted, same_provider.keys().map(String::as_str)).map(|key| same_provider[key].clone());
        other_provider().or_else(near).or_else(other_service)
    }
}

fn awscc_name(path: &str) -> TypeName {
    TypeName::new(ProviderKind::Awscc, path)
}

fn aws_paths() -> impl Iterator<Item = &'static str> {
    aws::paths().chain([object::PATH])
}

fn aws_name(path: &str) -> TypeName {
    TypeName::new(ProviderKind::Aws, path)
}

/// What `ec2_vpc`, `ec2.vpc` and `ec2.Vpc` have in common.
pub(crate) fn folded(path: &str) -> String {
    path.chars().filter(|c| !matches!(c, '.' | '_')).map(|c| c.to_ascii_lowercase()).collect()
}
