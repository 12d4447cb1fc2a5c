//! The requests that only a race or a rule leads to, so that `scripts/check-github-api` sees them too.

use carina_bot::forge::{Annotation, AnnotationLevel, Check, CheckReport, Conclusion, Forge, Login, PullNumber, Team};
use carina_bot::github::{App, AppClient, Host};
use carina_testkit::github::{APP_ID, Effect, private_key_pem};

use super::world::{PLAN_CHECK, World};

#[tokio::test]
async fn a_deletion_a_membership_and_a_check_whose_answer_is_lost() {
    let world = World::new();
    let app = App::new(&APP_ID.to_string(), private_key_pem().as_bytes()).unwrap();
    let client = AppClient::new(&Host::new(Some(world.github.url()), None).unwrap(), app).unwrap();
    let installation = client.installations().await.unwrap()[0].id;
    let github = client.repository(installation, &world.repo.name().to_owned().try_into().unwrap());
    let pull = world.propose("audit");

    let comment = github.post_comment(PullNumber(pull.number), "A duplicate.").await.unwrap();
    github.delete_comment(comment.id).await.unwrap();
    assert!(pull.bot_comments().is_empty());

    world.github.add_to_team("acme/platform", "writer");
    let team = Team { org: "acme".to_owned(), slug: "platform".to_owned() };
    assert!(github.is_member(&team, &Login::new("writer")).await.unwrap());

    let check = Check { name: PLAN_CHECK, commit: pull.head().try_into().unwrap(), external_id: "pull:1".to_owned() };
    let words = || "Words.".to_owned();
    let level = AnnotationLevel::Warning;
    let annotations =
        vec![Annotation { path: "app/audit.crn".to_owned(), line: 1, level, title: words(), message: words() }];
    let report = CheckReport {
        conclusion: Conclusion::Success,
        title: words(),
        summary: words(),
        details: None,
        annotations,
        button: None,
    };
    world.github.inject("PATCH", "/check-runs/", 1, Effect::LoseResponse);
    github.finish_check(github.start_check(&check).await.unwrap(), &report).await.unwrap();
    assert_eq!(pull.check(PLAN_CHECK).unwrap().annotations.len(), 1);
}
