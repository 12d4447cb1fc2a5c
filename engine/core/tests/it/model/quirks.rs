//! The ways in which the model departs from what it was sent. By default it has none.

use std::sync::Arc;
use std::time::Duration;

use carina_core::provider::{ErrorKind, Request};
use carina_schema::{Attributes, Data, ResourceType};

use super::Cloud;

type Respelling = dyn Fn(&ResourceType, &mut Attributes) + Send + Sync;
type Refusal = dyn Fn(&Cloud, &ResourceType, &Request) -> Option<ErrorKind> + Send + Sync;

#[derive(Clone, Default)]
pub struct Quirks {
    /// The types whose creates take no client token, so that each sending makes an object.
    pub tokenless: Vec<&'static str>,
    /// Turns what was written into what a read shows.
    pub respelling: Option<Arc<Respelling>>,
    /// An update succeeds and leaves these attributes as they are.
    pub ignored_changes: Vec<&'static str>,
    /// An update that leaves one of these attributes out keeps its value.
    pub ignored_removals: Vec<&'static str>,
    /// For how long a read does not find a new object.
    pub hidden_for: Duration,
    /// No read finds anything once an update has been sent.
    pub hidden_after_update: bool,
    /// How long the requests of some types take.
    pub durations: Vec<(&'static str, Duration)>,
    /// A create makes its object, and then fails so.
    pub failure_after_create: Option<ErrorKind>,
    /// An update makes its change, and then fails so.
    pub failure_after_update: Option<ErrorKind>,
    /// Turns these requests away as they arrive, for want of permission.
    pub denied: Option<fn(&Request) -> bool>,
    /// Every request is throttled as it arrives.
    pub throttles_requests: bool,
    /// Fails a request as it comes due.
    pub refusal: Option<Arc<Refusal>>,
    /// What that failure says.
    pub refusal_message: Option<&'static str>,
}

impl Quirks {
    pub fn respelling(respell: impl Fn(&ResourceType, &mut Attributes) + Send + Sync + 'static) -> Self {
        Self { respelling: Some(Arc::new(respell)), ..Self::default() }
    }

    pub fn refusing(
        refuse: impl Fn(&Cloud, &ResourceType, &Request) -> Option<ErrorKind> + Send + Sync + 'static,
    ) -> Self {
        Self { refusal: Some(Arc::new(refuse)), ..Self::default() }
    }

    pub fn denying(is_denied: fn(&Request) -> bool) -> Self {
        Self { denied: Some(is_denied), ..Self::default() }
    }

    /// Every kind at once, on the attributes that a [`crate::scenario::Scenario`] has.
    pub fn all() -> Self {
        let respell = |_: &ResourceType, read: &mut Attributes| {
            for (name, value) in read {
                match (name.as_str(), value) {
                    ("group_description" | "path", Data::String(text)) => *text = text.to_uppercase(),
                    ("description", Data::String(text)) if text.starts_with("arn:") => {
                        *text = text.rsplit('/').next().unwrap().to_owned()
                    }
                    // No rule and no likeness could tell what this stands for.
                    ("value", Data::String(text)) => *text = text.chars().rev().collect(),
                    ("security_group_ingress", Data::List(rules)) => {
                        rules.push(Data::Map([("ip_protocol".to_owned(), "icmp".into())].into()))
                    }
                    _ => {}
                }
            }
        };
        let names_a_new_role = |cloud: &Cloud, _: &ResourceType, request: &Request| {
            let Request::Create { attributes } = request else { return None };
            let is_new = cloud.age_of_newest("iam.Role")? < Duration::from_secs(8);
            (is_new && serde_json::to_string(attributes).unwrap().contains(":role/"))
                .then_some(ErrorKind::AccessNotReady)
        };
        Self {
            ignored_removals: vec!["description"],
            hidden_for: Duration::from_secs(1),
            refusal: Some(Arc::new(names_a_new_role)),
            ..Self::respelling(respell)
        }
    }

    pub(super) fn respell(&self, ty: &ResourceType, mut held: Attributes) -> Attributes {
        if let Some(respell) = &self.respelling {
            respell(ty, &mut held);
        }
        held
    }

    pub(super) fn failure_after(&self, request: &Request) -> Option<ErrorKind> {
        match request {
            Request::Create { .. } => self.failure_after_create,
            Request::Update { .. } => self.failure_after_update,
            Request::Delete { .. } => None,
        }
    }

    /// `sent` is `None` for a removal.
    pub(super) fn ignores(&self, attribute: &str, sent: Option<&Data>) -> bool {
        self.ignored_changes.contains(&attribute) || sent.is_none() && self.ignored_removals.contains(&attribute)
    }
}

pub fn rewrite_texts(data: &mut Data, rewrite: &mut dyn FnMut(&mut String)) {
    match data {
        Data::String(text) => rewrite(text),
        Data::List(items) => items.iter_mut().for_each(|item| rewrite_texts(item, rewrite)),
        Data::Map(fields) => fields.values_mut().for_each(|field| rewrite_texts(field, rewrite)),
        _ => {}
    }
}
