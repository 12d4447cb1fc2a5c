//! The Price List API, on the sandbox and on an endpoint that never answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use carina_aws::{AwsConnector, Transport};
use carina_core::prices::PriceQuery;
use carina_core::provider::{Connector, ErrorKind};
use carina_lang::AssumeRole;
use carina_sandbox::Sandbox;
use carina_schema::Catalog;
use futures::future::join_all;
use serde_json::json;
use tempfile::TempDir;

#[derive(Default)]
struct Counts {
    calls: AtomicUsize,
    refusals: AtomicUsize,
}

/// `products` of the kind `many`, each with two tiers that are listed out of order.
fn connect(folder: &TempDir, products: usize) -> (AwsConnector, Arc<Counts>) {
    let tier = |from: &str, dollars: &str| json!({"beginRange": from, "pricePerUnit": {"USD": dollars}});
    let item = json!({"serviceCode": "AmazonEC2", "product": {"attributes": {"kind": "many"}},
        "terms": {"OnDemand": {"t": {"priceDimensions": {"a": tier("100", "0.1"), "b": tier("25", "0.5")}}}}});
    std::fs::write(folder.path().join("prices.jsonl"), format!("{item}\n").repeat(products)).unwrap();
    let (sandbox, counts) =
        (Sandbox::open(folder.path(), Arc::new(Catalog::bundled())).unwrap(), Arc::<Counts>::default());
    let counting = Arc::clone(&counts);
    let transport = Transport::new(move |request| {
        let (sandbox, counts) = (sandbox.clone(), Arc::clone(&counting));
        async move {
            let response = sandbox.call(request).await?;
            counts.calls.fetch_add(1, SeqCst);
            counts.refusals.fetch_add(usize::from(!response.status().is_success()), SeqCst);
            Ok(response)
        }
    });
    (AwsConnector::in_process(transport), counts)
}

fn query(region: &str, kind: &str) -> PriceQuery {
    PriceQuery { region: region.to_owned(), service: "AmazonEC2", attributes: [("kind", kind.to_owned())].into() }
}

#[tokio::test]
async fn equal_queries_share_one_run_of_pages_whatever_the_role() {
    let folder = TempDir::new().unwrap();
    let ((aws, counts), many) = (connect(&folder, 250), query("eu-west-1", "many"));
    for products in join_all((0..50).map(|_| aws.prices(&many))).await {
        let products = products.unwrap();
        assert_eq!((products.len(), &products[249].tiers[..]), (250, &[0.5, 0.1][..]));
    }
    let role_arn = "arn:aws:iam::111122223333:role/plan".to_owned();
    let other = aws.assuming(AssumeRole { role_arn, session_name: None, external_id: None, duration: None });
    assert_eq!(other.prices(&many).await.unwrap().len(), 250);
    assert_eq!(counts.calls.load(SeqCst), 3);
}

#[tokio::test]
async fn more_queries_than_the_burst_are_paced_and_all_answered() {
    let folder = TempDir::new().unwrap();
    let (aws, counts) = connect(&folder, 1);
    let queries = Vec::from_iter((0..20).map(|kind| query("sa-east-1", &kind.to_string())));
    assert!(join_all(queries.iter().map(|one| aws.prices(one))).await.into_iter().all(|one| one.unwrap().is_empty()));
    // Sent at once, ten would be refused. A busy machine can bunch a few that were paced.
    assert!(counts.refusals.load(SeqCst) < 8);
}

#[tokio::test]
async fn a_query_that_is_refused_does_not_stop_the_others() {
    let folder = TempDir::new().unwrap();
    let (aws, counts) = connect(&folder, 1);
    for _ in 0..2 {
        assert_eq!(aws.prices(&query("us-west-2", "")).await.unwrap_err().code, "InvalidParameterException");
    }
    assert_eq!(aws.prices(&query("cn-north-1", "many")).await.unwrap_err().code, "NoPriceList");
    assert_eq!(aws.prices(&query("ap-northeast-1", "many")).await.unwrap().len(), 1);
    assert_eq!(counts.calls.load(SeqCst), 2);
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_hangs_is_waited_for_once_and_tried_again_later() {
    let calls = Arc::new(AtomicUsize::new(0));
    let counting = Arc::clone(&calls);
    let aws = AwsConnector::in_process(Transport::new(move |_| {
        counting.fetch_add(1, SeqCst);
        std::future::pending()
    }));
    let started = tokio::time::Instant::now();
    for stack in 0..100 {
        assert_eq!(aws.prices(&query("us-east-1", &stack.to_string())).await.unwrap_err().kind, ErrorKind::Transient);
    }
    assert_eq!((calls.load(SeqCst), started.elapsed().as_secs()), (1, 3));
    tokio::time::advance(std::time::Duration::from_mins(3)).await;
    aws.prices(&query("us-east-1", "0")).await.unwrap_err();
    assert_eq!(calls.load(SeqCst), 2);
}
