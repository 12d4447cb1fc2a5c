//! Comments as a page that needs no network.

use askama::Template;
use comrak::{Options, markdown_to_html};

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'a> {
    title: &'a str,
    comments: Vec<String>,
}

/// `comments` must be our own markdown: the HTML in it is passed through.
pub fn html_page(title: &str, comments: &[String]) -> String {
    let mut options = Options::default();
    options.extension.table = true;
    options.extension.alerts = true;
    options.render.r#unsafe = true;
    let comments = comments.iter().map(|comment| colour_diffs(&markdown_to_html(comment, &options))).collect();
    Page { title, comments }.to_string()
}

fn colour_diffs(html: &str) -> String {
    const OPEN: &str = "<pre><code class=\"language-diff\">";
    let mut coloured = String::new();
    let mut rest = html;
    while let Some((before, (diff, after))) =
        rest.split_once(OPEN).and_then(|(before, tail)| Some((before, tail.split_once("</code>")?)))
    {
        coloured.extend([before, OPEN]);
        for line in diff.lines() {
            let class = match line.as_bytes().first() {
                Some(b'+') => "added",
                Some(b'-') => "removed",
                Some(b'!') => "changed",
                _ => "remark",
            };
            coloured.extend(["<span class=\"", class, "\">", line, "</span>\n"]);
        }
        coloured.push_str("</code>");
        rest = after;
    }
    coloured + rest
}
