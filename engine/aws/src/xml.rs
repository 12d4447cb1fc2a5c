//! The query protocol's answers, as a tree that owns its text.

/// Far beyond any real answer.
const MAX_DEPTH: usize = 16;

#[derive(Default)]
pub(crate) struct Element {
    pub name: String,
    text: String,
    pub children: Vec<Element>,
}

impl Element {
    pub fn parse(xml: &str) -> Option<Element> {
        Some(Element::from_node(roxmltree::Document::parse(xml).ok()?.root_element(), MAX_DEPTH))
    }

    pub fn child(&self, name: &str) -> Option<&Element> {
        self.children.iter().find(|child| child.name == name)
    }

    pub fn text_of(&self, name: &str) -> Option<&str> {
        self.child(name).map(|child| child.text.as_str())
    }

    /// The members of the list called `name`.
    pub fn members(&self, name: &str) -> impl Iterator<Item = &Element> {
        self.child(name).into_iter().flat_map(|list| &list.children)
    }

    fn from_node(node: roxmltree::Node, depth_left: usize) -> Element {
        let children = node.children().filter(|child| child.is_element() && depth_left > 0);
        Element {
            name: node.tag_name().name().to_owned(),
            text: node.text().unwrap_or_default().to_owned(),
            children: children.map(|child| Element::from_node(child, depth_left - 1)).collect(),
        }
    }
}
