//! Lists types and reads their objects, parents before what is listed under them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use carina_core::Survey;
use carina_core::provider::{CloudError, ErrorKind, Identifier};
use carina_schema::{
    Attributes, Catalog, Listing, Origin, ProviderKind, ResourceType, Search, TypeName, is_arn_of_elsewhere,
};
use futures::{StreamExt, stream};

use super::object::{Object, Omission, Progress, Reason};

/// The pacer sets the real bound. This one only keeps the waiting calls few.
pub const CALLS_UNDER_WAY: usize = 128;
/// About as many declarations as one file can hold.
const MAX_OBJECTS: usize = 20_000;
const NO_LISTING: &str = "Cloud Control has no listing for the type, so name its objects with --id";

pub struct Finder<'a> {
    pub survey: &'a Survey,
    pub catalog: &'a Catalog,
    pub progress: &'a dyn Progress,
    /// Every type that has been listed, even if that failed.
    found: BTreeMap<TypeName, Vec<Object>>,
    pub failures: Vec<(TypeName, Omission)>,
    pub has_listed: bool,
}

/// One listing.
#[derive(Default)]
struct Place {
    inputs: Attributes,
    origin: Origin,
    /// Its position among the objects of the origin's type.
    parent: Option<usize>,
}

impl<'a> Finder<'a> {
    pub fn new(survey: &'a Survey, catalog: &'a Catalog, progress: &'a dyn Progress) -> Self {
        Self { survey, catalog, progress, found: BTreeMap::new(), failures: Vec::new(), has_listed: false }
    }

    pub fn objects_of(&self, name: &TypeName) -> &[Object] {
        self.found.get(name).map_or(&[], Vec::as_slice)
    }

    /// A type that needs a parent is looked at only once its service is known to have objects.
    pub async fn everything(&mut self) -> Vec<Object> {
        let mut waiting = self.catalog.names();
        waiting.retain(|name| name.provider() == ProviderKind::Awscc && !name.is_content());
        let wanted = waiting.clone();
        loop {
            let used: BTreeSet<&str> =
                self.found.iter().filter(|(_, objects)| !objects.is_empty()).map(|(name, _)| name.service()).collect();
            let is_due = |name: &mut TypeName| match self.catalog.listing(name) {
                Some((_, Listing::Plain | Listing::WithInputs)) => true,
                _ => used.contains(name.service()),
            };
            let due = Vec::from_iter(waiting.extract_if(.., is_due));
            if due.is_empty() {
                self.name_the_unlistable(&waiting);
                return wanted.iter().flat_map(|name| self.objects_of(name)).cloned().collect();
            }
            self.load(due).await;
        }
    }

    /// Nothing hints that the account has any of these, and nothing can show that it has none.
    fn name_the_unlistable(&mut self, names: &[TypeName]) {
        let is_unlistable = |name: &&TypeName| {
            matches!(self.catalog.listing(name), Some((_, Listing::Unsupported))) && !name.has_known_origins()
        };
        for name in Vec::from_iter(names.iter().filter(is_unlistable)) {
            self.fail(name, name.to_string(), Reason::NotListed(NO_LISTING.to_owned()));
        }
    }

    /// These types, and those that they are listed under.
    pub async fn load(&mut self, mut names: Vec<TypeName>) {
        let mut waiting: BTreeMap<TypeName, Vec<Origin>> = BTreeMap::new();
        while let Some(name) = names.pop() {
            if !self.found.contains_key(&name) && !waiting.contains_key(&name) {
                let origins = self.origins(&name);
                names.extend(origins.iter().filter_map(Origin::parent_type));
                waiting.insert(name, origins);
            }
        }
        while !waiting.is_empty() {
            let is_ready = |origins: &[Origin]| {
                !origins.iter().filter_map(Origin::parent_type).any(|parent| waiting.contains_key(&parent))
            };
            let mut ready =
                Vec::from_iter(waiting.iter().filter(|(_, origins)| is_ready(origins)).map(|(name, _)| name.clone()));
            if ready.is_empty() {
                // Two types that seem to be each other's parent have no object to start from.
                ready.extend(waiting.keys().cloned());
            }
            let wave = Vec::from_iter(ready.iter().filter_map(|name| waiting.remove_entry(name)));
            let listed = self.list(wave).await;
            self.read(listed).await;
        }
    }

    fn origins(&mut self, name: &TypeName) -> Vec<Origin> {
        if matches!(self.catalog.listing(name), Some((_, Listing::Plain))) {
            return vec![Origin::default()];
        }
        let Some(ty) = self.catalog.get(name) else { return Vec::new() };
        let origins = self.catalog.origins(&ty);
        if origins.is_empty() {
            let why = match ty.handlers.list {
                None => NO_LISTING.to_owned(),
                Some(_) => format!("its listing needs {}", ty.list_inputs),
            };
            self.fail(name, name.to_string(), Reason::NotListed(why));
        }
        origins
    }

    async fn list(&mut self, wave: Vec<(TypeName, Vec<Origin>)>) -> BTreeMap<(TypeName, Identifier), Arc<Place>> {
        let mut listings = Vec::new();
        for (name, origins) in wave {
            listings.extend(
                origins.iter().flat_map(|origin| self.places(origin)).map(|place| (name.clone(), Arc::new(place))),
            );
            self.found.insert(name, Vec::new());
        }
        self.progress.begin("Listings to make", listings.len());
        let this = &*self;
        let list = async |(name, place): (TypeName, Arc<Place>)| {
            let listed = this.list_one(&name, &place.inputs).await;
            this.progress.step();
            (name, place, listed)
        };
        let answers: Vec<_> = stream::iter(listings).map(list).buffer_unordered(CALLS_UNDER_WAY).collect().await;
        let mut listed = BTreeMap::new();
        for (name, place, answer) in answers {
            match answer {
                Ok(identifiers) => {
                    self.has_listed = true;
                    listed.extend(identifiers.into_iter().map(|id| ((name.clone(), id), Arc::clone(&place))));
                }
                Err(error) => {
                    let under = self.parent_of(&place).map(|parent| format!(" under {}", parent.identifier));
                    self.fail(
                        &name,
                        format!("{name}{}", under.unwrap_or_default()),
                        Reason::NotListed(error.to_string()),
                    );
                }
            }
        }
        listed
    }

    fn places(&self, origin: &Origin) -> Vec<Place> {
        let under = |parent: Option<usize>, attributes: &Attributes| {
            let inputs = origin.inputs_under(attributes, &self.survey.account().0).into_iter();
            inputs.map(move |inputs| Place { inputs, origin: origin.clone(), parent })
        };
        let Some(parent) = origin.parent_type() else { return under(None, &Attributes::new()).collect() };
        let parents = self.objects_of(&parent).iter().enumerate().filter(|(_, parent)| !parent.is_made_by_aws);
        let mut places =
            Vec::from_iter(parents.flat_map(|(position, parent)| under(Some(position), &parent.attributes)));
        // Many scalable targets lead to the one listing of their namespace.
        let mut seen = BTreeSet::new();
        places.retain(|place| seen.insert(format!("{:?}", place.inputs)));
        places
    }

    fn parent_of(&self, place: &Place) -> Option<&Object> {
        self.objects_of(&place.origin.parent_type()?).get(place.parent?)
    }

    async fn list_one(&self, name: &TypeName, inputs: &Attributes) -> Result<BTreeSet<Identifier>, CloudError> {
        if let Some((cloud_name, Listing::Plain)) = self.catalog.listing(name) {
            return self.survey.list(&cloud_name, None).await;
        }
        let Some(ty) = self.catalog.get(name) else { return Ok(BTreeSet::new()) };
        if ty.handlers.list.is_some() && ty.list_inputs.are_met(|input| inputs.contains_key(input)) {
            return match self.survey.list(&ty.cloud_name, Search::new(&ty, inputs).list_model().as_ref()).await {
                // The parent has gone, or has nothing of the kind, as a function with no policy has no permissions.
                Err(error) if error.kind == ErrorKind::NotFound => Ok(BTreeSet::new()),
                listed => listed,
            };
        }
        // The inputs are an identifier, and its read tells whether there is such an object. A function may well use
        // another account's layer.
        let (region, account) = (&self.survey.region, &self.survey.account().0);
        let identifier =
            ty.identifier_of(inputs).filter(|id| !is_arn_of_elsewhere(id, region, account, ty.is_global()));
        Ok(identifier.map(Identifier).into_iter().collect())
    }

    async fn read(&mut self, listed: BTreeMap<(TypeName, Identifier), Arc<Place>>) {
        let mut room =
            MAX_OBJECTS.saturating_sub(self.found.values().flatten().filter(|one| !one.is_made_by_aws).count());
        let (mut reads, mut unread) = (Vec::new(), BTreeMap::<TypeName, usize>::new());
        for ((name, identifier), place) in listed {
            let Some(ty) = self.catalog.get(&name) else { continue };
            if ty.is_identifier_of_aws(&identifier.0) {
                // Every account has over a thousand of AWS's policies, which are not worth a read each.
                let object = Object::new(&ty, identifier, Attributes::new(), &Attributes::new());
                self.found.entry(name).or_default().push(Object { is_made_by_aws: true, ..object });
            } else if room == 0 {
                *unread.entry(name).or_default() += 1;
            } else {
                room -= 1;
                reads.push((ty, identifier, place));
            }
        }
        for (name, count) in unread {
            let why = format!("one import takes {MAX_OBJECTS} objects at most. Import these with --type");
            self.fail(&name, format!("{count} of {name}"), Reason::NotRead(why));
        }
        self.progress.begin("Objects to read", reads.len());
        let this = &*self;
        let read = async |(ty, identifier, place): (Arc<ResourceType>, Identifier, Arc<Place>)| {
            let read = this.survey.read(&ty, &identifier).await;
            this.progress.step();
            (ty, identifier, place, read)
        };
        let mut answers: Vec<_> = stream::iter(reads).map(read).buffer_unordered(CALLS_UNDER_WAY).collect().await;
        answers.sort_by(|one, other| one.1.cmp(&other.1));
        for (ty, identifier, place, answer) in answers {
            match answer {
                Ok(Some(attributes)) => {
                    let mut object = Object::new(&ty, identifier, attributes, &place.inputs);
                    let came_with = |parent: &Object| place.origin.is_made_with(&parent.attributes, &object.attributes);
                    object.is_made_by_aws |= self.parent_of(&place).is_some_and(came_with);
                    self.found.entry(ty.name.clone()).or_default().push(object);
                }
                // It has been deleted, or was only a guess.
                Ok(None) => {}
                Err(error) => {
                    self.fail(&ty.name, format!("{} {identifier}", ty.name), Reason::NotRead(error.to_string()))
                }
            }
        }
    }

    fn fail(&mut self, name: &TypeName, subject: String, reason: Reason) {
        self.failures.push((name.clone(), Omission { subject, reason }));
    }
}
