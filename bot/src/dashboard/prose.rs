//! The markdown of a recorded plan, as HTML.

use comrak::nodes::NodeValue;
use comrak::{Arena, Options, format_html, parse_document};

/// It is safe to put into a page.
pub(super) struct Prose(String);

impl askama::filters::HtmlSafe for Prose {}

impl Prose {
    /// The markdown comes out of a bucket, so none of its HTML is passed on. The page has its own heading, folds and
    /// graph, which is all that ours uses HTML and Mermaid for, but for line breaks in tables.
    pub fn new(markdown: &str) -> Self {
        let mut options = Options::default();
        options.extension.table = true;
        options.extension.alerts = true;
        let arena = Arena::new();
        let root = parse_document(&arena, markdown, &options);
        for node in Vec::from_iter(root.descendants()) {
            let value = &mut node.data_mut().value;
            match value {
                NodeValue::HtmlInline(html) if html == "<br>" => *value = NodeValue::Raw("<br>".to_owned()),
                NodeValue::HtmlInline(_) | NodeValue::HtmlBlock(_) | NodeValue::Heading(_) | NodeValue::Image(_) => {
                    node.detach()
                }
                NodeValue::CodeBlock(block) if block.info == "mermaid" => node.detach(),
                _ => {}
            }
        }
        let mut html = String::new();
        format_html(root, &options, &mut html).expect("writing to a string does not fail");
        Self(html)
    }

    pub fn is_empty(&self) -> bool {
        self.0.trim().is_empty()
    }
}

impl std::fmt::Display for Prose {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_break_is_left_of_the_html() {
        let markdown = "<script>a</script>\n\n| A |\n|---|\n| b<br>c<img src=x> [d](javascript:e) `<f>` ![g](/h) |\n";
        let html = Prose::new(markdown).0;
        assert!(html.contains(r#"<td>b<br>c <a href="">d</a> <code>&lt;f&gt;</code> </td>"#), "{html}");
        assert!(html.starts_with("<table>"), "{html}");
    }
}
