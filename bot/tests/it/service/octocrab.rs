//! Why `github/` does some things that octocrab offers. When one of these fails, that part can be handed over.

use carina_testkit::github::{APP_ID, Edits, Effect, FakeGitHub, INSTALLATION_ID, TokenKind, private_key_pem};
use octocrab::Octocrab;
use octocrab::models::webhook_events::payload::PullRequestWebhookEventAction;
use octocrab::service::middleware::cache::mem::InMemoryCache;
use serde_json::{Value as Json, json};

const COMMENTS: &str = "/repos/acme/infra/issues/1/comments";

#[tokio::test]
async fn its_retries_post_a_comment_again_after_a_lost_answer() {
    let github = FakeGitHub::start();
    let repo = github.create_repo("acme/infra", &Edits::new());
    let builder = Octocrab::builder().base_uri(github.api_url()).unwrap();
    let client = builder.personal_token(github.issue_token(TokenKind::Workflow)).build().unwrap();
    github.inject("POST", "/comments", 3, Effect::LoseResponse);
    client.post::<_, Json>(COMMENTS, Some(&json!({ "body": "Once." }))).await.unwrap();
    assert_eq!(repo.comments(1).len(), 4);
}

#[tokio::test]
async fn its_installation_tokens_are_minted_for_each_first_call_and_never_narrowed() {
    let github = FakeGitHub::start();
    github.create_repo("acme/infra", &Edits::new());
    github.set_app_permission("contents", "write");
    let key = jsonwebtoken::EncodingKey::from_rsa_pem(private_key_pem().as_bytes()).unwrap();
    let app = Octocrab::builder().base_uri(github.api_url()).unwrap().app(APP_ID.into(), key).build().unwrap();
    let client = app.installation(INSTALLATION_ID.into()).unwrap();
    futures::future::try_join_all((0..8).map(|_| client.get::<Json, _, ()>(COMMENTS, None))).await.unwrap();
    assert_eq!(github.take_requests().iter().filter(|one| one.path.ends_with("/access_tokens")).count(), 8);
    let write = client._post("/repos/acme/infra/git/refs", Some(&json!({ "ref": "x", "sha": "x" }))).await.unwrap();
    assert_ne!(write.status(), 403);
}

#[tokio::test]
async fn its_cache_hides_the_page_after_a_full_one() {
    let github = FakeGitHub::start();
    let repo = github.create_repo("acme/infra", &Edits::new());
    let builder = Octocrab::builder().cache(InMemoryCache::new()).base_uri(github.api_url()).unwrap();
    let client = builder.personal_token(github.issue_token(TokenKind::Workflow)).build().unwrap();
    for more in [100, 1] {
        (0..more).for_each(|_| _ = repo.comment(1, "writer", "Words."));
        let first = client.get::<octocrab::Page<Json>, _, ()>(format!("{COMMENTS}?per_page=100"), None).await.unwrap();
        assert_eq!(client.all_pages(first).await.unwrap().len(), 100);
    }
}

#[test]
fn its_models_refuse_an_action_that_is_new_to_them() {
    let read = |action| serde_json::from_value::<PullRequestWebhookEventAction>(json!(action));
    assert!(read("opened").is_ok() && read("an_action_to_come").is_err());
}
