//! What can stand in a value's place.

use carina_edit::{Place, key_text};
use carina_lang::vocabulary;
use carina_schema::{EnumShape, Field, Fit, ResourceType, Shape, StringKind, region_enum, type_of};
use carina_syntax::ast::{self, AstNode, Expr};
use carina_syntax::{SyntaxKind, SyntaxNode};
use lsp_types::CompletionItemKind;

use super::{Offer, Site};
use crate::scope::{Definition, Meaning, Scope};

pub fn offers(site: &Site, node: &SyntaxNode) -> Vec<Offer> {
    let place = Place::of(node, &site.scope.workspace.catalog);
    let forms = place.as_ref().map(Place::forms).unwrap_or_default();
    let wanted = if let [shape] = forms[..] { kind_of(shape) } else { None };
    if let Some(members) = members(site, node, wanted) {
        return members;
    }
    let mut offers: Vec<Offer> = forms.iter().flat_map(|shape| literals(shape, site.typed)).collect();
    if is_region_setting(node) {
        offers.extend(qualified(region_enum()));
    }
    if node.parent().and_then(|assign| key_text(&assign)).as_deref() == Some("on_delete") {
        offers.extend(Offer::all(vocabulary::ON_DELETE_WORDS.iter().copied(), CompletionItemKind::ENUM_MEMBER));
    }
    let visible = site.scope.visible(&site.document, node);
    let is_word = matches!(forms[..], [Shape::Enum(_)]);
    for (name, definition) in &visible {
        if wanted.is_none() && !is_word {
            offers.push(binding(name, definition));
            continue;
        }
        match (site.scope.meaning(definition), wanted) {
            (Some(Meaning::Schema(resource)), Some(wanted)) if resource.structure().is_some() => {
                offers.extend(references(name, &resource, wanted));
            }
            _ if may_lead_to(&site.scope, definition, wanted) => offers.push(binding(name, definition)),
            _ => {}
        }
    }
    // Where only a few things fit, they are not buried under every function.
    if (wanted.is_none() && !is_word) || !site.typed.is_empty() {
        let own = site.scope.functions.keys().map(|name| Offer::new(name, CompletionItemKind::FUNCTION));
        let built_in = vocabulary::functions()
            .map(|(name, signature)| Offer::new(name, CompletionItemKind::FUNCTION).detail(signature.to_owned()));
        offers.extend(own.chain(built_in).map(|function| function.followed_by("(")));
    }
    offers
}

/// Whether a name may give a string of the kind, or with no kind an enum's value, by itself or through what follows it.
/// What the trees cannot tell is offered.
fn may_lead_to(scope: &Scope, definition: &Definition, wanted: Option<StringKind>) -> bool {
    fn holds(meaning: &Meaning, wanted: Option<StringKind>) -> bool {
        match (meaning, wanted) {
            (Meaning::Schema(place), _) if place.structure().is_some() => {
                wanted.is_some_and(|wanted| !references("", place, wanted).is_empty())
            }
            (Meaning::Schema(place), _) => match (&place.shape, wanted) {
                (Shape::Bool | Shape::Int(_) | Shape::Float(_), _) => false,
                (Shape::String(string), Some(wanted)) => wanted.admits(string.kind) != Fit::No,
                _ => true,
            },
            (Meaning::Instances(instance), _) => holds(instance, wanted),
            (Meaning::Members(members), _) => !members.is_empty(),
        }
    }
    if matches!(definition.annotation().as_deref().map(str::trim), Some("Bool" | "Int" | "Float" | "Duration")) {
        return false;
    }
    match (scope.meaning(definition), definition.value()) {
        (Some(meaning), _) => holds(&meaning, wanted),
        (None, Some(Expr::Literal(_) | Expr::Use(_) | Expr::ModuleImport(_) | Expr::Provider(_))) => false,
        (None, Some(Expr::Text(text))) if definition.node.kind() == SyntaxKind::Let => {
            text.constant().zip(wanted).is_none_or(|(text, wanted)| wanted.check(&text).is_ok())
        }
        (None, _) => true,
    }
}

pub fn resources(site: &Site) -> Vec<Offer> {
    let resources = site.scope.names.iter().filter(|(_, name)| matches!(name.value(), Some(Expr::Resource(_))));
    resources.map(|(name, definition)| binding(name, definition)).collect()
}

fn binding(name: &str, definition: &Definition) -> Offer {
    let ty = definition.value().and_then(|value| ast::Resource::cast(value.syntax().clone())?.ty());
    Offer::new(name, CompletionItemKind::VARIABLE).detail(ty.map(|ty| ty.text()).or_else(|| definition.annotation()))
}

/// What follows the last dot, if what was typed before it begins with a binding.
fn members(site: &Site, node: &SyntaxNode, wanted: Option<StringKind>) -> Option<Vec<Offer>> {
    let (base, _) = site.typed.rsplit_once('.')?;
    let mut steps = base.split('.').flat_map(|step| step.split('['));
    let root = site.scope.find(&site.document, node, steps.next()?)?;
    let step = |meaning: Meaning, step: &str| match meaning {
        _ if step.ends_with(']') => meaning.element(),
        Meaning::Schema(place) => place.inside(step).map(Meaning::Schema),
        Meaning::Members(members) => site.scope.meaning(members.get(step)?),
        Meaning::Instances(instance) => Some(*instance),
    };
    Some(match site.scope.meaning(&root).and_then(|meaning| steps.try_fold(meaning, step)) {
        Some(Meaning::Schema(place)) => {
            let mut fields: Vec<&Field> = place.structure().into_iter().flat_map(|all| &all.fields).collect();
            if let Some(wanted) = wanted.filter(|wanted| fields.iter().any(|field| fits(field, *wanted))) {
                fields.retain(|field| fits(field, wanted));
            }
            fields.into_iter().map(|field| attribute(base, &place.ty, field)).collect()
        }
        Some(Meaning::Members(members)) => {
            let offer = |(name, member): (&String, &Definition)| {
                Offer::new(format!("{base}.{name}"), CompletionItemKind::FIELD).detail(member.annotation())
            };
            members.iter().map(offer).collect()
        }
        Some(Meaning::Instances(_)) | None => Vec::new(),
    })
}

/// A route has a route table's ID too, but only as something that it was given.
fn references(name: &str, resource: &Place, wanted: StringKind) -> Vec<Offer> {
    let ty = &resource.ty;
    let is_handle = wanted.id_prefix().is_some() || wanted.arn_parts().is_some();
    let is_own = |field: &Field| {
        ty.read_only.has_attribute(&field.name)
            || matches!(&ty.primary_identifier[..], [only] if only.as_attribute() == Some(&field.name))
    };
    let fields = resource.structure().into_iter().flat_map(|structure| &structure.fields);
    let fitting = fields.filter(|field| fits(field, wanted) && (!is_handle || is_own(field)));
    fitting.map(|field| attribute(name, ty, field)).collect()
}

fn fits(field: &Field, wanted: StringKind) -> bool {
    wanted.admits(kind_of(&field.shape)) == Fit::Yes
}

fn kind_of(shape: &Shape) -> Option<StringKind> {
    if let Shape::String(string) = shape { string.kind } else { None }
}

fn attribute(base: &str, ty: &ResourceType, field: &Field) -> Offer {
    Offer::new(format!("{base}.{}", field.name), CompletionItemKind::FIELD).detail(type_of(ty, &field.shape))
}

fn literals(shape: &Shape, typed: &str) -> Vec<Offer> {
    match shape {
        Shape::Bool => Offer::all(["true", "false"], CompletionItemKind::VALUE),
        Shape::Int(int) => Offer::all(int.allowed.iter().map(i64::to_string), CompletionItemKind::VALUE),
        Shape::Enum(values) if typed.contains('.') => qualified(values),
        Shape::Enum(values) => {
            let word =
                |api: &String| Offer::new(values.source_for(api), CompletionItemKind::ENUM_MEMBER).detail(api.clone());
            values.values.iter().map(|value| word(&value.api)).collect()
        }
        _ => Vec::new(),
    }
}

fn qualified(values: &EnumShape) -> Vec<Offer> {
    let names = values.values.iter().map(|value| format!("{}.{}", values.name, value.word));
    Offer::all(names, CompletionItemKind::ENUM_MEMBER)
}

fn is_region_setting(value: &SyntaxNode) -> bool {
    let owner = value.ancestors().nth(3).map(|owner| owner.kind());
    let key = value.parent().and_then(|assign| key_text(&assign));
    key.as_deref() == Some("region") && matches!(owner, Some(SyntaxKind::Provider | SyntaxKind::Backend))
}
