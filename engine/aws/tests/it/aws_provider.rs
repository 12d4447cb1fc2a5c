//! Carina's `aws` types that are served through Cloud Control.

use carina_core::provider::{ErrorKind, Identifier, Progress, Request};
use carina_sandbox::{Action, Effect, Fault};
use serde_json::{Value as Json, json};

use crate::world::{World, attributes, new_token, ty};

const GATEWAY: &str = "aws.ec2.InternetGateway";
const ATTACHMENT: &str = "AWS::EC2::VPCGatewayAttachment";
const ATTACHED: [&str; 3] = ["AWS::EC2::VPC", "AWS::EC2::InternetGateway", ATTACHMENT];

async fn with_vpc() -> (World, String) {
    let world = World::new().await;
    let vpc = world.aws.create("aws.ec2.Vpc", json!({"cidr_block": "10.0.0.0/16"})).await.unwrap();
    (world, vpc)
}

#[tokio::test]
async fn a_bucket_keeps_carinas_names() {
    let world = World::new().await;
    let given = json!({"bucket": "site", "versioning_status": "Enabled", "object_ownership": "ObjectWriter"});
    world.aws.create("aws.s3.Bucket", given).await.unwrap();
    world.aws.update("aws.s3.Bucket", "site", |bucket| bucket["versioning_status"] = json!("Suspended")).await.unwrap();
    let held = &world.sandbox.resources().unwrap()[0].properties;
    assert_eq!(held["VersioningConfiguration"], json!({"Status": "Suspended"}));
    assert_eq!(held["OwnershipControls"], json!({"Rules": [{"ObjectOwnership": "ObjectWriter"}]}));

    let read = world.aws.query("aws.s3.Bucket", json!({"bucket": "site"})).await.unwrap();
    let outputs: Json =
        ["bucket", "region", "hosted_zone_id", "bucket_domain_name"].map(|name| read[name].clone()).into();
    assert_eq!(outputs, json!(["site", "eu-west-1", "Z1BKCTXD74EZPE", "site.s3.amazonaws.com"]));
}

#[tokio::test]
async fn carinas_identifiers_find_their_resources() {
    let (world, vpc) = with_vpc().await;
    let address = world.aws.create("aws.ec2.Eip", json!({})).await.unwrap();
    let (public_ip, allocation) = address.split_once('|').unwrap();
    let gateway = world.aws.create(GATEWAY, json!({})).await.unwrap();
    let attachment = json!({"vpc_id": vpc, "internet_gateway_id": gateway});
    world.aws.create("aws.ec2.VpcGatewayAttachment", attachment).await.unwrap();
    let record = json!({"hosted_zone_id": "Z1", "name": "www.a.test", "type": "A", "ttl": 60});
    world.aws.create("aws.route53.RecordSet", record).await.unwrap();

    for (name, identifier, known) in [
        ("aws.ec2.Eip", allocation.to_owned(), json!({"public_ip": public_ip})),
        ("aws.ec2.VpcGatewayAttachment", format!("{vpc}|{gateway}"), json!({})),
        ("aws.route53.RecordSet", "Z1|www.a.test.|A".to_owned(), json!({})),
    ] {
        let read = world.aws.0.read(&ty(name), &Identifier(identifier.clone()), &attributes(known.clone())).await;
        assert!(read.unwrap().is_some(), "{name}");
        world.aws.delete(name, &identifier, known).await.unwrap();
    }
    assert_eq!(world.type_names(), ATTACHED[..2]);
}

#[tokio::test]
async fn an_identifier_that_cannot_be_translated_is_an_error_and_not_a_vanished_resource() {
    let world = World::new().await;
    let read = world.aws.0.read(&ty("aws.ec2.Eip"), &Identifier("eipalloc-1".into()), &attributes(json!({}))).await;
    let error = read.unwrap_err();
    assert!(error.kind == ErrorKind::Rejected && error.message.contains("ADDRESS|ALLOCATION_ID"), "{error}");
    assert_eq!(world.sandbox.take_calls().unwrap(), []);
}

#[tokio::test]
async fn a_gateway_is_attached_found_and_detached() {
    let (world, vpc) = with_vpc().await;
    let gateway = world.aws.create(GATEWAY, json!({"vpc_id": vpc})).await.unwrap();
    assert_eq!(world.type_names(), ATTACHED);
    let read = world.aws.read(GATEWAY, &gateway).await.unwrap();
    assert_eq!(read["vpc_id"], vpc);
    world.aws.delete(GATEWAY, &gateway, read).await.unwrap();
    assert_eq!(world.type_names(), ATTACHED[..1]);
}

#[tokio::test]
async fn a_gateway_resumed_from_its_token_or_first_handle_is_made_once() {
    let (world, vpc) = with_vpc().await;
    let (request, token) = (Request::Create { attributes: attributes(json!({"vpc_id": vpc})) }, new_token());
    let faults = [Effect::LoseResponse, Effect::Fail("Throttling".to_owned())];
    let [lost, throttled] = faults.map(|effect| Fault::on(Action::Create, effect).of_type(ATTACHMENT).times(1));
    let Ok(Progress::Running { handle, .. }) = world.aws.0.submit(&ty(GATEWAY), &request, &token).await else {
        panic!()
    };
    world.sandbox.set_faults([throttled, lost]).unwrap();
    assert_eq!(world.aws.run(GATEWAY, &request, &token).await.unwrap_err().kind, ErrorKind::Transient);
    let gateway = world.aws.run(GATEWAY, &request, &token).await.unwrap().unwrap();
    let resumed = world.aws.0.poll(&ty(GATEWAY), &handle).await.unwrap();
    assert!(matches!(&resumed, Progress::Succeeded { identifier: Some(same) } if same.0 == gateway), "{resumed:?}");
    assert_eq!(world.type_names(), ATTACHED);
}

#[tokio::test]
async fn a_gateway_that_cannot_be_attached_is_still_ours_and_leaves_the_other_attached() {
    let (world, vpc) = with_vpc().await;
    let first = world.aws.create(GATEWAY, json!({"vpc_id": vpc})).await.unwrap();
    let error = world.aws.create(GATEWAY, json!({"vpc_id": vpc})).await.unwrap_err();
    assert!(error.kind == ErrorKind::Rejected && error.message.starts_with("the gateway was created"), "{error}");

    let second = world.sandbox.resources().unwrap().pop().unwrap().identifier;
    world.aws.delete(GATEWAY, &second, json!({"vpc_id": vpc})).await.unwrap();
    assert_eq!(world.type_names(), ATTACHED);
    assert_eq!(world.aws.read(GATEWAY, &first).await.unwrap()["vpc_id"], vpc);
}
