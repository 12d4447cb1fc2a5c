//! Writes a declaration for any type, from its schema alone.

use carina_sandbox::{DEFAULT_ACCOUNT, sample};
use carina_schema::{Bounds, Field, Openness, PathCursor, ResourceType, Shape, StringShape, StructId};
use fastrand::Rng;

/// Below this, and past so many values in one attribute, only what is required is written. Some types contain
/// themselves, and some have thousands of fields.
const OPTIONAL_DEPTH: usize = 5;
const OPTIONAL_VALUES: usize = 40;
/// Its rules are in no schema: it excludes `secret_string`, and its template must be JSON.
const SECRET_RECIPE: &str = "generate_secret_string";
const POLICY: &str = "{ version = '2012-10-17', statement = [{ effect = 'Allow', action = ['s3:GetObject'], \
                      resource = ['arn:aws:s3:::NAME/*', 'arn:aws:s3:::NAME'] }] }";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    /// Every attribute.
    Full,
    /// The same, with other values for those that can change in place.
    Edited,
    /// That, without the optional attributes that can change in place.
    Trimmed,
    /// Only the required attributes of that, and those that identify the resource.
    Minimal,
}

/// An error names a required value that could not be made up.
pub fn declaration(ty: &ResourceType, version: Version, seed: u64) -> Result<String, String> {
    let mut lines = String::new();
    let read_only = ty.read_only.cursor();
    for (position, (field, required)) in (0..).zip(writable(ty, StructId::ROOT, read_only)) {
        let identifies =
            ty.primary_identifier.iter().any(|part| part.to_string().split('.').next() == Some(&field.name));
        let is_fixed = identifies || ty.immutable || ty.create_only.cursor().field(&field.name).is_touched();
        let is_left_out = match version {
            Version::Full | Version::Edited => false,
            Version::Trimmed => !required && !is_fixed,
            Version::Minimal => !required && !identifies,
        };
        if is_left_out || field.name == SECRET_RECIPE {
            continue;
        }
        let edit = u64::from(version != Version::Full && !is_fixed);
        let rng = Rng::with_seed((seed << 16) + (position << 1) + edit);
        match (Writer { ty, rng, values: 0 }).field(field, read_only, 1) {
            Some(value) => lines.push_str(&format!("  {} = {value}\n", field.name)),
            None if required => return Err(format!("no value for `{}` fits its rules", field.name)),
            None => {}
        }
    }
    Ok(format!("let subject = {} {{\n{lines}}}\n", ty.name))
}

/// The fields that may be written together, and whether each must be.
fn writable<'a>(ty: &'a ResourceType, id: StructId, read_only: PathCursor) -> Vec<(&'a Field, bool)> {
    let structure = ty.structure(id);
    let groups = &structure.exactly_one_of;
    let is_required = |name: &&String| structure.field(name).is_some_and(|field| field.required);
    let mut chosen: Vec<&String> = Vec::new();
    for group in groups {
        if !group.iter().any(|name| chosen.contains(&name)) {
            chosen.extend(group.iter().find(is_required).or(group.first()));
        }
    }
    let fields = structure.fields.iter().filter(|field| field.required || !read_only.field(&field.name).is_covered());
    let fields = fields.map(|field| (field, field.required || chosen.contains(&&field.name)));
    fields.filter(|(field, required)| *required || !groups.iter().flatten().any(|name| *name == field.name)).collect()
}

struct Writer<'a> {
    ty: &'a ResourceType,
    rng: Rng,
    values: usize,
}

impl Writer<'_> {
    fn field(&mut self, field: &Field, read_only: PathCursor, depth: usize) -> Option<String> {
        match &field.shape {
            Shape::String(rules) if field.name.ends_with("_arn") || field.name.ends_with("key_id") => {
                let arn = format!("arn:aws:kms:eu-west-1:{DEFAULT_ACCOUNT}:key/{}", self.word());
                Some(quoted(&sample::string(rules, &arn, &mut self.rng)?))
            }
            shape => self.value(shape, read_only.field(&field.name), depth),
        }
    }

    fn value(&mut self, shape: &Shape, read_only: PathCursor, depth: usize) -> Option<String> {
        self.values += 1;
        if depth > 4 * OPTIONAL_DEPTH {
            return None;
        }
        Some(match shape {
            Shape::String(rules) => quoted(&self.text(rules)?),
            Shape::Enum(values) if values.values.is_empty() && values.openness == Openness::Place => {
                quoted("eu-west-1a")
            }
            Shape::Enum(values) => values.source_for(&self.rng.choice(&values.values)?.api),
            Shape::Int(rules) => sample::int(rules, self.rng.i64(1..100)).to_string(),
            Shape::Float(rules) => format!("{:.6}", sample::float(rules, f64::from(self.rng.u8(1..100)) / 2.0)),
            Shape::Bool => self.rng.bool().to_string(),
            Shape::List(list) => {
                let mut items =
                    self.distinct(list.count, depth, |w| w.value(&list.element, read_only.element(), depth + 1))?;
                // An edit could draw the same few words in another order, which a cloud that sorts them ignores.
                if matches!(*list.element, Shape::Enum(_)) {
                    items.sort();
                }
                format!("[{}]", items.join(", "))
            }
            Shape::Map(map) => {
                let keys = self.distinct(map.count, depth, |writer| writer.text(&map.key))?;
                let entry = |key: &String| {
                    Some(format!("{} = {}", quoted(key), self.value(&map.value, read_only.field(key), depth + 1)?))
                };
                format!("{{ {} }}", keys.iter().map(entry).collect::<Option<Vec<_>>>()?.join(", "))
            }
            Shape::Struct(id) => self.structure(*id, read_only, depth)?,
            Shape::OneOrMany(element) => format!("[{}]", self.value(element, read_only, depth)?),
            Shape::Union(members) => {
                let first = self.rng.usize(..members.len());
                let mut rotated = members.iter().cycle().skip(first).take(members.len());
                rotated.find_map(|member| self.value(member, read_only, depth + 1))?
            }
            Shape::Document(document) if *document.content != Shape::Json => POLICY.replace("NAME", &self.word()),
            Shape::Document(_) if self.rng.bool() => quoted(&format!("{{\n  \"Key\": [1, \"{}\"]\n}}", self.word())),
            Shape::Json | Shape::Document(_) => format!("{{ 'Key' = [1, '{}'], otherKey = true }}", self.word()),
        })
    }

    fn structure(&mut self, id: StructId, read_only: PathCursor, depth: usize) -> Option<String> {
        let mut entries = Vec::new();
        for (field, required) in writable(self.ty, id, read_only) {
            if required || self.has_room(depth) {
                match self.field(field, read_only, depth + 1) {
                    Some(value) => entries.push(format!("{} = {value}", field.name)),
                    None if required => return None,
                    None => {}
                }
            }
        }
        Some(format!("{{ {} }}", entries.join(", ")))
    }

    /// Two if possible, so that their order can matter.
    fn distinct(
        &mut self,
        count: Bounds<usize>,
        depth: usize,
        mut make: impl FnMut(&mut Self) -> Option<String>,
    ) -> Option<Vec<String>> {
        let least = count.min.unwrap_or(0);
        let wanted = least.max(if self.has_room(depth) { 2 } else { 1 }).min(count.max.unwrap_or(usize::MAX));
        let mut items = Vec::new();
        for _ in 0..wanted + 4 * least {
            if items.len() < wanted {
                items.extend(make(self).filter(|item| !items.contains(item)));
            }
        }
        (items.len() >= least).then_some(items)
    }

    fn has_room(&self, depth: usize) -> bool {
        depth <= OPTIONAL_DEPTH && self.values < OPTIONAL_VALUES
    }

    /// With a capital where one is allowed, so that there is case to fold.
    fn text(&mut self, rules: &StringShape) -> Option<String> {
        let preferred = format!("{}{}", self.rng.uppercase(), self.word());
        sample::string(rules, &preferred, &mut self.rng)
    }

    fn word(&mut self) -> String {
        std::iter::repeat_with(|| self.rng.lowercase()).take(8).collect()
    }
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'").replace('\r', "\n"))
}
