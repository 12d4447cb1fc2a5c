//! What the engine is told about each way in which AWS can answer.

use carina_core::provider::ErrorKind::{self, *};
use carina_core::provider::{CloudError, Identifier, Progress, Request, RequestHandle};
use carina_schema::Attributes;
use carina_testkit::aws::respond;
use serde_json::{Value as Json, json};

use crate::world::{World, attributes, new_token, ty};

async fn answering(status: u16, body: String) -> World {
    World::intercepting(move |_| Some(respond(status, body.clone()))).await
}

async fn read(status: u16, body: impl ToString) -> Result<Option<Attributes>, CloudError> {
    let world = answering(status, body.to_string()).await;
    world.aws.0.read(&ty("awscc.ec2.Vpc"), &Identifier("vpc-1".to_owned()), &Attributes::new()).await
}

async fn poll(event: Json) -> Result<Progress, CloudError> {
    let world = answering(200, json!({"ProgressEvent": event}).to_string()).await;
    world.aws.0.poll(&ty("awscc.ec2.Vpc"), &RequestHandle("handle".to_owned())).await
}

async fn kind_of_failure(code: &str, message: &str) -> ErrorKind {
    let event = json!({"OperationStatus": "FAILED", "ErrorCode": code, "StatusMessage": message, "Identifier": "x"});
    match poll(event).await.unwrap() {
        Progress::Failed { identifier: Some(_), error } if error.code == code && error.message == message => error.kind,
        other => panic!("{other:?}"),
    }
}

#[tokio::test]
async fn every_error_code_has_its_class() {
    for (kind, codes) in [
        (Throttled, "Throttling"),
        (Transient, "NetworkFailure ServiceInternalError ServiceTimeout"),
        (Busy, "ResourceConflict"),
        (AccessDenied, "AccessDenied InvalidCredentials UnauthorizedTaggingOperation"),
        (AlreadyExists, "AlreadyExists"),
        (NotFound, "NotFound"),
        (NotUpdatable, "NotUpdatable"),
        (Rejected, "GeneralServiceException InternalFailure InvalidRequest NotStabilized New"),
        (OverQuota, "ServiceLimitExceeded"),
    ] {
        for code in codes.split(' ') {
            assert_eq!(kind_of_failure(code, "no").await, kind, "{code}");
        }
    }
}

#[tokio::test]
async fn a_general_code_is_classed_by_its_message() {
    for (code, message, kind) in [
        ("GeneralServiceException", "Rate exceeded (Service: Iam, Status Code: 400)", Throttled),
        ("GeneralServiceException", "Error Code: ThrottlingException", Throttled),
        ("InvalidRequest", "ThrottlingBurstLimit is above the account's limit", Rejected),
        ("InvalidRequest", "The vpc 'vpc-1' has dependencies and cannot be deleted.", InUse),
        ("InvalidRequest", "Role with name Throttling already exists.", AlreadyExists),
        ("GeneralServiceException", "Error Code: DBInstanceAlreadyExistsFault", AlreadyExists),
        ("ResourceConflict", "Function already exist: app", AlreadyExists),
        ("InvalidRequest", "Error Code: DuplicateLoadBalancerName", AlreadyExists),
        ("ServiceInternalError", "The table already exists", AlreadyExists),
        ("InvalidRequest", "The role defined for the function cannot be assumed by Lambda.", AccessNotReady),
        ("GeneralServiceException", "Unable to assume role and validate the target", AccessNotReady),
        ("AccessDenied", "The service is unable to assume the role", AccessNotReady),
        ("NotFound", "PrincipalNotFoundException", AccessNotReady),
        ("InvalidRequest", "Invalid principal in policy: AWS", AccessNotReady),
        ("GeneralServiceException", "User x is not authorized to perform: sqs:CreateQueue", AccessDenied),
        ("GeneralServiceException", "You must wait 60 seconds after deleting a queue", NameNotFree),
        ("ResourceConflict", "A conflicting conditional operation is currently in progress", NameNotFree),
        ("InvalidRequest", "The function is currently in the following state: Pending", Busy),
        ("InvalidRequest", "The group cannot be deleted because it is in use", InUse),
        ("NotStabilized", "Exceeded attempts to wait", InUse),
    ] {
        assert_eq!(kind_of_failure(code, message).await, kind, "{message}");
    }
}

#[tokio::test]
async fn only_cloud_controls_own_word_means_that_a_resource_is_gone() {
    let exception = |name: &str| json!({"__type": name, "Message": "no"}).to_string();
    assert_eq!(read(400, exception("ResourceNotFoundException")).await.unwrap(), None);
    for (status, body, kind) in [
        (400, exception("TypeNotFoundException"), Rejected),
        (400, exception("ThrottlingException"), Throttled),
        (400, exception("ConcurrentOperationException"), Busy),
        (400, exception("ExpiredTokenException"), AccessDenied),
        (404, "<html>Not Found</html>".to_owned(), Rejected),
        (403, String::new(), AccessDenied),
        (429, String::new(), Throttled),
        (502, "<html>Bad Gateway</html>".to_owned(), Transient),
        (200, "{}".to_owned(), Transient),
        (200, "<html>Sign in</html>".to_owned(), Transient),
        (200, json!({"ResourceDescription": {"Properties": "null"}}).to_string(), Transient),
    ] {
        assert_eq!(read(status, &body).await.unwrap_err().kind, kind, "{status} {body}");
    }
}

#[tokio::test]
async fn only_a_final_status_ends_a_request() {
    for status in [json!("PENDING"), json!("IN_PROGRESS"), json!("CANCEL_IN_PROGRESS"), json!("NEW"), Json::Null] {
        let progress = poll(json!({"OperationStatus": status})).await.unwrap();
        assert!(matches!(&progress, Progress::Running { handle, .. } if handle.0 == "handle"), "{progress:?}");
    }
    assert!(matches!(poll(json!({"OperationStatus": "CANCEL_COMPLETE"})).await, Ok(Progress::Failed { .. })));
    let nameless = poll(json!({"OperationStatus": "SUCCESS", "Operation": "CREATE"})).await;
    assert_eq!(nameless.unwrap_err().kind, Transient);
}

#[tokio::test]
async fn words_that_were_sent_do_not_class_a_failure() {
    let world = World::new().await;
    for (name, message, kind) in [
        ("duplicate-finder", "Could not add the rule to duplicate-finder", Rejected),
        ("it already exists", "Invalid description: it already exists", Rejected),
        ("duplicate-finder", "The group duplicate-finder already exists", AlreadyExists),
        ("duplicate", "Error Code: InvalidGroup.Duplicate, duplicate", AlreadyExists),
    ] {
        let error = CloudError::new(kind_of_failure("InvalidRequest", message).await, "InvalidRequest", message);
        let sent = attributes(json!({ "tags": { "Name": name } }));
        assert_eq!(world.aws.0.kind_apart_from(&error, &sent), kind, "{message}");
    }
}

#[tokio::test]
async fn a_token_conflict_is_followed_if_it_names_the_first_request() {
    let submit = async |message: &str| {
        let body = json!({"__type": "ClientTokenConflictException", "Message": message}).to_string();
        let request = Request::Create { attributes: attributes(json!({ "cidr_block": "10.0.0.0/16" })) };
        answering(400, body).await.aws.0.submit(&ty("awscc.ec2.Vpc"), &request, &new_token()).await
    };
    let named = submit("The token belongs to the operation with RequestToken 0a1b-2c3d.").await;
    assert!(matches!(&named, Ok(Progress::Running { handle, .. }) if handle.0 == "0a1b-2c3d"), "{named:?}");
    assert_eq!(submit("The token is in use").await.unwrap_err().kind, TokenConflict);
}
