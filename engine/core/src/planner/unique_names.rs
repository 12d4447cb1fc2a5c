//! Names that only one object can have, and so show a delete and a create to be of the same thing.

use carina_lang::{Address, Alias, Code, Diagnostic, ProviderId, Resource, Suggestion, Value};
use carina_schema::{Attributes, ResourceType, object};
use hashbrown::HashMap;

use super::Planner;
use super::reads::Unique;
use super::{Decision, PlannedAction};
use crate::context::PlanContext;

/// In lower case, which is how AWS returns many names. An object has its bucket and key, whose case counts.
pub(crate) type UniqueName = Unique<String>;

impl UniqueName {
    pub fn current(
        schema: &ResourceType,
        provider: ProviderId,
        attributes: &Attributes,
        context: &PlanContext,
    ) -> Option<Self> {
        if object::is_object(&schema.name) {
            return Some(Self::new(&schema.name, &context.targets[provider.0], &schema.identifier_of(attributes)?));
        }
        let name = attributes.get(schema.unique_name.as_ref()?)?.as_str()?;
        Some(Self::new(&schema.name, &context.targets[provider.0], &name.to_lowercase()))
    }

    /// The one that a new object is to get, if it is known.
    pub fn desired(resource: &Resource, decision: &Decision, context: &PlanContext) -> Option<Self> {
        if object::is_object(&resource.schema.name) && decision.action.is_new() {
            let known = |part: &str| Some((part.to_owned(), decision.desired.get(part)?.expose().ok()?));
            let place = [object::BUCKET, object::KEY].into_iter().filter_map(known).collect();
            return Self::current(&resource.schema, resource.provider, &place, context);
        }
        let Value::String(name) = decision.desired.get(resource.schema.unique_name.as_ref()?)? else { return None };
        decision
            .action
            .is_new()
            .then(|| Self::new(&resource.schema.name, &context.targets[resource.provider.0], &name.to_lowercase()))
    }
}

/// A renamed binding or a shifted loop looks harmless, and empties what it names.
pub(super) fn warn_of_names_made_again(planner: &mut Planner) {
    let (matching, context) = (planner.inputs.matching, planner.inputs.context);
    let decided = || {
        let all = planner.inputs.config.resources.iter().zip(&matching.addresses).zip(&planner.decisions);
        all.filter_map(|((resource, address), decision)| Some((resource, address, decision.as_ref()?)))
    };
    let mut deleted: HashMap<UniqueName, &Address> = HashMap::new();
    for deletion in &planner.deletions {
        let name = UniqueName::current(&deletion.schema, deletion.provider, &deletion.attributes, context);
        deleted.extend(name.map(|name| (name, &deletion.address)));
    }
    for (resource, address, decision) in decided().filter(|(resource, ..)| !resource.directives.retain) {
        if let (PlannedAction::Replace(_), Some(old)) = (&decision.action, &decision.existing) {
            let name = UniqueName::current(&resource.schema, resource.provider, &old.current, context);
            deleted.extend(name.map(|name| (name, address)));
        }
    }
    let warning = |(resource, address, decision): (&Resource, &Address, &Decision)| {
        let from = deleted.get(&UniqueName::desired(resource, decision, context)?).filter(|from| **from != address)?;
        // A loop's instance is safe from its neighbours once it goes by its value.
        let name = resource.aliases.iter().find_map(Alias::by_value).unwrap_or(&resource.address.name);
        let block = Suggestion::moved(from, &address.with_name(name.clone()));
        let help = format!("to keep it, add `{block}`");
        let message = format!("{from} is deleted with all that it holds, and made again as {}", address.name);
        Some(Diagnostic::warning(Code("made-again"), message).at(&resource.span).help(help).suggest(block))
    };
    let warnings: Vec<Diagnostic> = decided().filter_map(warning).collect();
    planner.warnings.extend(warnings);
}
