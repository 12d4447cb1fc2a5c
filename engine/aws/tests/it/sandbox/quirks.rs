//! Each way in which the sandbox can be told to misbehave.

use carina_sandbox::Quirks;
use carina_testkit::aws::ServedSandbox;
use serde_json::{Value as Json, json};

use super::{LOG_GROUP, Sdk, add, start};

const ALIAS: &str = "AWS::KMS::Alias";
const BALANCER: &str = "AWS::ElasticLoadBalancingV2::LoadBalancer";
const DHCP: &str = "AWS::EC2::DHCPOptions";
const FUNCTION: &str = "AWS::Lambda::Function";
const INVOKE_CONFIG: &str = "AWS::Lambda::EventInvokeConfig";
const ROLE: &str = "AWS::IAM::Role";
const AN_HOUR_MS: u64 = 3_600_000;

fn start_with(quirks: Quirks) -> (Sdk, ServedSandbox) {
    let (sdk, served) = start();
    served.sandbox.set_quirks(quirks).unwrap();
    (sdk, served)
}

fn remove(path: &str) -> Json {
    json!([{"op": "remove", "path": path}])
}

fn tags() -> Json {
    json!([{"Key": "team", "Value": "web"}])
}

fn sorted(list: &Json) -> Vec<String> {
    let mut items: Vec<String> = list.as_array().unwrap().iter().map(Json::to_string).collect();
    items.sort();
    items
}

#[tokio::test]
async fn an_ordered_list_is_read_sorted() {
    let (sdk, _served) = start_with(Quirks { reorder_lists: true, ..Quirks::default() });
    for written in [[1, 2, 3], [2, 3, 1]] {
        let [written, read] = [written, [3, 2, 1]].map(|hosts| json!(hosts.map(|host| format!("10.0.0.{host}"))));
        let options = sdk.create(DHCP, json!({"DomainNameServers": written})).await.unwrap();
        assert_eq!(sdk.get(DHCP, &options).await.unwrap()["DomainNameServers"], read);
        // The list is create-only, and neither spelling is a change to it.
        for patch in [add("/Tags", tags()), add("/DomainNameServers", written), add("/DomainNameServers", read.clone())]
        {
            sdk.update(DHCP, &options, patch).await.unwrap();
            assert_eq!(sdk.get(DHCP, &options).await.unwrap()["DomainNameServers"], read);
        }
        let other = add("/DomainNameServers", json!(["10.0.0.9"]));
        assert_eq!(sdk.update(DHCP, &options, other).await.unwrap_err(), "NotUpdatableException");
    }
}

#[tokio::test]
async fn added_elements_are_the_same_each_time_and_are_not_added_twice() {
    let (sdk, _served) = start_with(Quirks { add_elements: true, ..Quirks::default() });
    let timeout = json!({"Key": "idle_timeout.timeout_seconds", "Value": "120"});
    let state = json!({"LoadBalancerAttributes": [timeout], "SecurityGroups": ["sg-0123456789abcdef0"]});
    let balancer = sdk.create(BALANCER, state).await.unwrap();
    let first = sdk.get(BALANCER, &balancer).await.unwrap();
    let attributes = first["LoadBalancerAttributes"].as_array().unwrap();
    assert!(attributes.contains(&json!({"Key": "deletion_protection.enabled", "Value": "false"})));
    assert_eq!(attributes.iter().filter(|one| one["Key"] == timeout["Key"]).collect::<Vec<_>>(), [&timeout]);
    assert_eq!(sorted(&first["SecurityGroups"]).len(), 2);

    let mut groups = first["SecurityGroups"].clone();
    groups.as_array_mut().unwrap().push(json!("sg-0fedcba9876543210"));
    sdk.update(BALANCER, &balancer, add("/SecurityGroups", groups.clone())).await.unwrap();
    sdk.update(BALANCER, &balancer, add("/LoadBalancerAttributes", attributes.clone())).await.unwrap();
    let second = sdk.get(BALANCER, &balancer).await.unwrap();
    assert_eq!(sorted(&second["SecurityGroups"]), sorted(&groups));
    assert_eq!(sorted(&second["LoadBalancerAttributes"]), sorted(&first["LoadBalancerAttributes"]));
}

#[tokio::test]
async fn a_name_is_folded_in_the_identifier_too_and_is_found_and_taken_in_any_case() {
    let (sdk, _served) = start_with(Quirks { fold_case: true, ..Quirks::default() });
    assert_eq!(sdk.create(LOG_GROUP, json!({"LogGroupName": "App"})).await.unwrap(), "app");
    assert_eq!(sdk.get(LOG_GROUP, "App").await.unwrap()["LogGroupName"], "app");
    assert_eq!(sdk.create(LOG_GROUP, json!({"LogGroupName": "APP"})).await.unwrap_err(), "AlreadyExists");
    sdk.update(LOG_GROUP, "app", add("/RetentionInDays", 7)).await.unwrap();
    assert_eq!(sdk.update(LOG_GROUP, "app", add("/LogGroupName", "Web")).await.unwrap_err(), "NotUpdatableException");
}

#[tokio::test]
async fn an_arn_is_read_as_its_name_and_still_holds_its_target() {
    let (sdk, served) = start_with(Quirks { shorten_arns: true, ..Quirks::default() });
    let key = "arn:aws:kms:eu-west-1:000000000000:key/1234abcd";
    let alias = sdk.create(ALIAS, json!({"AliasName": "alias/app", "TargetKeyId": key})).await.unwrap();
    assert_eq!(sdk.get(ALIAS, &alias).await.unwrap()["TargetKeyId"], "1234abcd");
    sdk.update(ALIAS, &alias, json!([])).await.unwrap();
    assert_eq!(served.sandbox.resources().unwrap()[0].properties["TargetKeyId"], key);

    let group = sdk.create(LOG_GROUP, json!({"KmsKeyId": key})).await.unwrap();
    assert_eq!(sdk.get(LOG_GROUP, &group).await.unwrap()["KmsKeyId"], key, "its pattern demands an ARN");
}

#[tokio::test]
async fn an_update_must_remove_the_empty_values_that_break_the_schema() {
    let (sdk, _served) = start_with(Quirks { empty_values: true, ..Quirks::default() });
    let destinations = json!({"OnSuccess": {"Destination": "arn:aws:sqs:eu-west-1:000000000000:done"}});
    let state = json!({"FunctionName": "app", "Qualifier": "live", "DestinationConfig": destinations});
    let config = sdk.create(INVOKE_CONFIG, state).await.unwrap();
    assert_eq!(sdk.get(INVOKE_CONFIG, &config).await.unwrap()["DestinationConfig"]["OnFailure"], json!({}));

    let change = add("/MaximumRetryAttempts", 1);
    assert_eq!(sdk.update(INVOKE_CONFIG, &config, change.clone()).await.unwrap_err(), "ValidationException");
    sdk.update(INVOKE_CONFIG, &config, json!([change[0], remove("/DestinationConfig/OnFailure")[0]])).await.unwrap();
    let read = sdk.get(INVOKE_CONFIG, &config).await.unwrap();
    assert_eq!((&read["MaximumRetryAttempts"], &read["DestinationConfig"]["OnFailure"]), (&json!(1), &json!({})));

    let options = sdk.create(DHCP, json!({})).await.unwrap();
    let read = sdk.get(DHCP, &options).await.unwrap();
    assert_eq!((&read["DomainName"], &read["Tags"]), (&json!(""), &json!([])));
    sdk.update(DHCP, &options, add("/Tags", tags())).await.expect("those fit the schema");
}

#[tokio::test]
async fn a_removal_succeeds_and_changes_nothing_but_tags() {
    let (sdk, _served) = start_with(Quirks { ignore_removals: true, ..Quirks::default() });
    let state = json!({"AssumeRolePolicyDocument": {}, "MaxSessionDuration": 7200, "Tags": tags()});
    let role = sdk.create(ROLE, state).await.unwrap();
    sdk.update(ROLE, &role, json!([remove("/MaxSessionDuration")[0], remove("/Tags")[0]])).await.unwrap();
    let read = sdk.get(ROLE, &role).await.unwrap();
    assert_eq!((&read["MaxSessionDuration"], read.get("Tags")), (&json!(7200), None));
    sdk.update(ROLE, &role, add("/MaxSessionDuration", 3600)).await.unwrap();
    assert_eq!(sdk.get(ROLE, &role).await.unwrap()["MaxSessionDuration"], 3600);
}

#[tokio::test]
async fn a_change_to_a_named_property_is_ignored_and_the_rest_is_made() {
    let (sdk, _served) = start_with(Quirks { ignore_changes: vec!["Description".to_owned()], ..Quirks::default() });
    let role = sdk.create(ROLE, json!({"AssumeRolePolicyDocument": {}, "Description": "old"})).await.unwrap();
    let patch = json!([add("/Description", "new")[0], add("/MaxSessionDuration", 7200)[0]]);
    sdk.update(ROLE, &role, patch).await.unwrap();
    let read = sdk.get(ROLE, &role).await.unwrap();
    assert_eq!((&read["Description"], &read["MaxSessionDuration"]), (&json!("old"), &json!(7200)));
}

#[tokio::test]
async fn a_new_role_is_refused_in_awss_words_until_it_is_old() {
    let (sdk, served) = start_with(Quirks { new_role_ms: AN_HOUR_MS, ..Quirks::default() });
    let role = sdk.create(ROLE, json!({"AssumeRolePolicyDocument": {}})).await.unwrap();
    let arn = &sdk.get(ROLE, &role).await.unwrap()["Arn"];
    let profile = sdk.create("AWS::IAM::InstanceProfile", json!({"Roles": [role]})).await.unwrap();
    let policy = |statement: Json| json!({"AssumeRolePolicyDocument": {"Statement": [statement]}});
    sdk.create(ROLE, policy(json!({"Resource": arn}))).await.expect("only a principal must exist");
    let users = [
        (FUNCTION, json!({"Role": arn, "Code": {}}), "cannot be assumed by Lambda"),
        (ROLE, policy(json!({"Principal": {"AWS": arn}})), "Invalid principal in policy"),
        ("AWS::StepFunctions::StateMachine", json!({"RoleArn": arn}), "unable to assume"),
        ("AWS::EC2::Instance", json!({"IamInstanceProfile": profile}), "Invalid IAM Instance Profile"),
    ];
    let held = served.sandbox.resources().unwrap();
    for (name, state, words) in &users {
        let ended = sdk.poll(&sdk.begin(name, state, None).await.unwrap()).await.unwrap();
        assert!(ended.status_message().is_some_and(|message| message.contains(words)), "{ended:?}");
    }
    assert_eq!(served.sandbox.resources().unwrap(), held);

    served.sandbox.expire_requests().unwrap();
    for (name, state, _) in users {
        sdk.create(name, state).await.unwrap();
    }
}

#[tokio::test]
async fn a_new_resource_is_not_found_until_it_is_old() {
    let (sdk, served) = start_with(Quirks { not_found_ms: AN_HOUR_MS, ..Quirks::default() });
    let old = sdk.create(LOG_GROUP, json!({})).await.unwrap();
    served.sandbox.expire_requests().unwrap();
    let new = sdk.create(LOG_GROUP, json!({})).await.unwrap();
    assert_eq!(sdk.get(LOG_GROUP, &new).await.unwrap_err(), "ResourceNotFoundException");
    sdk.get(LOG_GROUP, &old).await.unwrap();

    served.sandbox.set_quirks(Quirks { not_found_ms: 1, ..Quirks::default() }).unwrap();
    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    sdk.get(LOG_GROUP, &new).await.unwrap();
}
