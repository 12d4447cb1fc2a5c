//! What the four routes answer.

use carina_testkit::github::{Delivery, Edits};
use carina_testkit::text::assert_says;
use serde_json::json;

use super::world::{World, exchange, get};

#[test]
fn only_a_signed_event_of_a_served_repository_is_queued() {
    let world = World::new();
    let node = world.serve();
    let pull = world.propose("audit");
    let delivery = world.github.take_events().remove(0);
    assert_eq!(delivery.send_signed_with(&node.address, "another secret"), 401);
    assert_eq!(exchange(&node.address, "POST /webhook", "Content-Length: 0\r\n\r\n").0, 401);
    let oversized = "X-Hub-Signature-256: sha256=00\r\nContent-Length: 30000000\r\n\r\n";
    assert_eq!(exchange(&node.address, "POST /webhook", oversized).0, 413);
    assert_eq!(Delivery { payload: json!([]), ..delivery.clone() }.send(&node.address), 400);
    assert_eq!(Delivery { event: "ping".to_owned(), ..delivery }.send(&node.address), 200);

    world.github.create_repo("other/infra", &Edits::new().write("a", "")).open("writer", &Edits::new().write("b", ""));
    assert_eq!(world.github.take_events()[0].send(&node.address), 200);
    node.wait_until_idle();
    assert!(pull.bot_comments().is_empty());
    assert_says(
        &node.metrics(),
        &[
            "carina_webhooks_total{outcome=\"bad_signature\"} 2",
            "carina_webhooks_total{outcome=\"ignored\"} 2",
            "carina_webhook_duration_seconds_count 6",
            "carina_jobs_total{lane=\"plan\",outcome=\"done\"} 1",
            "carina_jobs_total{lane=\"apply\",outcome=\"given_up\"} 0",
            "carina_webhooks_total{outcome=\"unavailable\"} 0",
        ],
    );
}

#[test]
fn a_body_that_never_ends_is_given_up_on_while_others_are_served() {
    let world = World::new();
    let node = world.serve();
    std::thread::scope(|scope| {
        let unfinished = "X-Hub-Signature-256: sha256=00\r\nContent-Length: 100\r\n\r\n{";
        let slow = scope.spawn(|| exchange(&node.address, "POST /webhook", unfinished).0);
        assert_eq!(
            ["/healthz", "/readyz", "/webhook", "/"].map(|path| get(&node.address, path).0),
            [200, 200, 405, 404]
        );
        assert_eq!(slow.join().unwrap(), 408);
    });
}
