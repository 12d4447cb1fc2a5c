//! Walks through the pages in a real browser. `scripts/test-browser` runs these.

use std::time::Duration;

use carina_bot::render::html_page;
use carina_testkit::aws::{Server, respond};
use carina_testkit::browser::{Browser, ENTER, TAB};
use carina_testkit::github::{Edits, MergeStyle};
use carina_testkit::process::wait_until;
use carina_testkit::text::{assert_omits, assert_says};

use super::site::{APP, HOST, Site, URL};
use crate::service::world::{log_group, plan_comment};

/// From the page that asks for it.
fn sign_in(browser: &Browser) {
    browser.wait_for_text("Sign in to carina-bot");
    browser.click("Sign in with GitHub");
    browser.wait_for_text("Authorize");
    browser.type_into("[name=as]", "reviewer");
    browser.click("Authorize");
    browser.wait_for_text("Sign out");
}

fn at(site: &Site, path: &str) -> Browser {
    let browser = Browser::start(HOST, &site.node.address);
    browser.go(&format!("{URL}{path}"));
    sign_in(&browser);
    browser
}

#[test]
#[ignore = "needs Chromium; scripts/test-browser runs it"]
fn from_a_failed_apply_to_its_cause_and_out_again() {
    let site = Site::new();
    site.fail("taken");
    let browser = at(&site, "/");
    assert_says(&browser.text(), &["1 stack needs a person", "The merge of #1 has failed"]);
    browser.click("app");
    browser.wait_for_text("What went wrong");
    assert_says(
        &browser.text(),
        &["Could not create awscc.logs.LogGroup taken", "already exists", "/carina apply app"],
    );

    browser.resize(360, 700);
    for path in ["/", "/r/acme/infra", APP, "/r/acme/infra/pull/1", "/search?q=app"] {
        browser.go(&format!("{URL}{path}"));
        let overflow =
            browser.run("return document.documentElement.scrollWidth - document.documentElement.clientWidth");
        assert_eq!(overflow, 0, "{path} is wider than a phone");
        assert_eq!(browser.run("return document.styleSheets[0].cssRules.length > 50"), true);
    }
    assert_eq!(browser.refusals(), [""; 0]);
    // Had any text got through as markup, the policy would still not let it run.
    browser.run("const s = document.createElement('script'); s.text = 'document.title = 1'; document.body.append(s)");
    assert_eq!((browser.refusals().len(), browser.run("return document.title")), (1, "Search · carina-bot".into()));

    browser.click("Sign out");
    browser.wait_for_text("Sign in to carina-bot");
    assert_eq!(site.world.github.user_tokens(), [""; 0]);
}

#[test]
#[ignore = "needs Chromium; scripts/test-browser runs it"]
fn from_a_comment_to_the_full_plan() {
    let site = Site::new();
    let group = |n| format!("let g{n} = awscc.logs.LogGroup {{ log_group_name = '/group/{n}/end' }}\n");
    let pull = site.open(&Edits::new().write("app/many.crn", &String::from_iter((0..40).map(group))));
    let page = html_page("A pull request", &[plan_comment(&pull)]);
    let on_github = Server::start(move |_| std::future::ready(Ok(respond(200, page.clone()))));

    let browser = Browser::start(HOST, &site.node.address);
    browser.go(on_github.url());
    browser.click("Open the full plan");
    sign_in(&browser);
    assert_eq!(browser.url(), format!("{URL}/r/acme/infra/pull/1"));
    assert_says(&browser.text(), &["40 to add", "g39"]);
    assert_omits(&browser.text(), &["/group/39/end"]);
    browser.click("g39");
    browser.wait_for_text("/group/39/end");
    browser.type_into("[name=filter]", &format!("/group/17/{ENTER}"));
    browser.wait_for_text("1 of 40");
    assert_says(&browser.text(), &["/group/17/end"]);
    assert_omits(&browser.text(), &["g39"]);
}

#[test]
#[ignore = "needs Chromium; scripts/test-browser runs it"]
fn from_a_search_to_a_resources_history_by_keyboard() {
    let site = Site::new();
    site.merge(&site.open(&log_group("app", "audit")));
    let longer = "let audit = awscc.logs.LogGroup { log_group_name = 'audit'  retention_in_days = 90 }\n";
    site.merge(&site.open(&Edits::new().write("app/audit.crn", longer)));
    let browser = at(&site, "/");
    browser.press(&format!("{TAB}{TAB}{TAB}log-group:audit{ENTER}"));
    browser.wait_for_text("1 resource with");
    // The first stop skips to the content.
    browser.press(&format!("{TAB}{ENTER}{TAB}{ENTER}"));
    browser.wait_for_text("Changes over time");
    assert_says(&browser.text(), &["7 -> 90", "1 added", "by writer", "#2"]);
}

#[test]
#[ignore = "needs Chromium; scripts/test-browser runs it"]
fn a_running_apply_is_followed_with_no_click() {
    let site = Site::new();
    let pull = site.open(&log_group("app", "slow"));
    let browser = at(&site, "/");
    site.world.make_operations_take(Duration::from_secs(15));
    pull.merge("writer", MergeStyle::Commit);
    site.node.send(&site.world);
    wait_until(|| {
        browser.go(&format!("{URL}{APP}"));
        browser.text().contains("is being applied")
    });
    for words in ["0 of 1 step done", "The apply has ended"] {
        let in_frame = "return document.querySelector('iframe').contentDocument.body?.innerText";
        wait_until(|| browser.run(in_frame).as_str().is_some_and(|text| text.contains(words)));
    }
}
