//! Finds the field that a schema's pointer or a fact's path names.

use crate::facts::FieldPath;
use crate::{Field, PathPattern, PathStep, Shape, Struct, StructId};

pub(crate) struct Located {
    pub pattern: PathPattern,
    owner: StructId,
    position: usize,
}

/// The fields that a fact is about.
pub(crate) fn fields_at<'s>(structs: &'s mut [Struct], path: &FieldPath) -> Vec<&'s mut Field> {
    match path.ending() {
        Some(ending) => {
            let fields = structs.iter_mut().flat_map(|structure| &mut structure.fields);
            fields.filter(|field| field.name.ends_with(ending)).collect()
        }
        None => Vec::from_iter(Located::by_path(structs, path).map(|found| found.field(structs))),
    }
}

impl Located {
    /// Follows a pointer such as `/properties/Rules/*/Id`. Schemas often leave the `*` out, and some
    /// name properties that they do not have.
    pub fn by_pointer(structs: &[Struct], pointer: &str) -> Option<Located> {
        let segments = pointer.strip_prefix("/properties/")?.split('/').filter(|segment| *segment != "*");
        Located::find(structs, segments, |field| &field.cloud_name)
    }

    pub fn by_path(structs: &[Struct], path: &FieldPath) -> Option<Located> {
        Located::find(structs, path.steps(), |field| &field.name)
    }

    /// A struct is shared by all the paths that lead to it, and so is a change to one of its fields.
    pub fn field<'s>(&self, structs: &'s mut [Struct]) -> &'s mut Field {
        &mut structs[self.owner.0].fields[self.position]
    }

    fn find<'a>(
        structs: &[Struct],
        segments: impl Iterator<Item = &'a str>,
        name_of: fn(&Field) -> &String,
    ) -> Option<Located> {
        let mut steps = Vec::new();
        let mut last = None;
        let root = Shape::Struct(StructId::ROOT);
        let mut shape = &root;
        for segment in segments {
            loop {
                shape = match shape {
                    Shape::List(list) => &list.element,
                    Shape::Map(map) if !map.pairs => &map.value,
                    _ => break,
                };
                steps.push(PathStep::Each);
            }
            let Shape::Struct(owner) = shape else { return None };
            let fields = &structs[owner.0].fields;
            let position = fields.iter().position(|field| name_of(field) == segment)?;
            steps.push(PathStep::Field(fields[position].name.clone()));
            last = Some((*owner, position));
            shape = &fields[position].shape;
        }
        last.map(|(owner, position)| Located { pattern: PathPattern(steps), owner, position })
    }
}
