//! The `aws` provider's data sources.

use carina_core::provider::CloudError;
use carina_core::retry::retry_cloud_call;
use carina_schema::{Attributes, Data, DataSource};
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value as Json, json};

use crate::cloud_control::{CloudControl, Listed};
use crate::errors::rejected;
use crate::lookup::not_found;
use crate::session::Session;
use crate::{ec2, secret_value};

const ROLE: &str = "AWS::IAM::Role";
const USER: &str = "AWS::IdentityStore::User";
const CONCURRENT_READS: usize = 4;

pub(crate) async fn read(session: &Session, source: DataSource, inputs: &Attributes) -> Result<Attributes, CloudError> {
    let input = |name: &str| inputs.get(name).and_then(Data::as_str);
    let required = |name: &str| {
        input(name)
            .filter(|text| !text.is_empty())
            .ok_or_else(|| rejected("InvalidRequest", format!("`{name}` is empty")))
    };
    let outputs = match source {
        DataSource::CallerIdentity => {
            let caller = session.caller().await?;
            json!({"account_id": caller.account, "arn": caller.arn, "user_id": caller.user_id})
        }
        DataSource::IamRoles => {
            roles(&session.cloud, input("path_prefix").unwrap_or("/"), input("name_regex").unwrap_or("")).await?
        }
        DataSource::IdentityStoreUser => {
            user(&session.cloud, input("identity_store_id").unwrap_or_default(), input("user_id"), input("user_name"))
                .await?
        }
        DataSource::Region => source.known_in(&session.region).into_iter().flatten().collect(),
        DataSource::AvailabilityZones => ec2::zones(session).await?,
        DataSource::Image => {
            let owners = inputs.get("owners").and_then(Data::as_list).unwrap_or_default();
            let owners: Vec<&str> = owners.iter().filter_map(Data::as_str).collect();
            ec2::newest_image(session, &owners, required("name")?).await?
        }
        DataSource::SecretValue => json!({"value": secret_value::read(session, required("secret_id")?).await?}),
    };
    let mut attributes = inputs.clone();
    if let Some(Data::Map(outputs)) = Data::from_json(&outputs) {
        attributes.extend(outputs);
    }
    Ok(attributes)
}

async fn roles(cloud: &CloudControl, path_prefix: &str, name_regex: &str) -> Result<Json, CloudError> {
    let bad_regex =
        |error: fancy_regex::Error| rejected("InvalidRequest", format!("`name_regex` cannot be used: {error}"));
    let regex = fancy_regex::Regex::new(name_regex).map_err(bad_regex)?;
    let mut named = Vec::new();
    for role in cloud.list(ROLE, None).await? {
        if regex.is_match(&role.identifier).map_err(bad_regex)? {
            named.push(role);
        }
    }
    named.sort_by(|a, b| a.identifier.cmp(&b.identifier));
    let mut roles = in_full(cloud, ROLE, named, &["Arn", "Path", "RoleName"]).await?;
    roles.retain(|role| role["Path"].as_str().unwrap_or("/").starts_with(path_prefix));
    let all = |property: &str| roles.iter().map(|role| role[property].clone()).collect::<Json>();
    Ok(json!({"arns": all("Arn"), "names": all("RoleName")}))
}

async fn user(cloud: &CloudControl, store: &str, id: Option<&str>, name: Option<&str>) -> Result<Json, CloudError> {
    let id = match id {
        Some(id) => Some(Json::from(id)),
        None => {
            let listed = cloud.list(USER, Some(&json!({"IdentityStoreId": store}))).await?;
            let users = in_full(cloud, USER, listed, &["UserId", "UserName"]).await?;
            users.into_iter().find(|user| user["UserName"].as_str() == name).map(|user| user["UserId"].clone())
        }
    };
    let found = match id {
        Some(id) => cloud.get(USER, &json!({"IdentityStoreId": store, "UserId": id}).to_string()).await?,
        None => None,
    };
    let user = found.ok_or_else(|| not_found(format!("the identity store {store} has no such user")))?;
    let emails: Json = user["Emails"].as_array().into_iter().flatten().map(|email| email["Value"].clone()).collect();
    Ok(
        json!({"user_id": user["UserId"], "user_name": user["UserName"], "display_name": user["DisplayName"], "emails": emails}),
    )
}

/// Reads each resource whose listing lacks one of the `needed` properties.
async fn in_full(
    cloud: &CloudControl,
    type_name: &str,
    listed: Vec<Listed>,
    needed: &[&str],
) -> Result<Vec<Json>, CloudError> {
    let complete = |resource: Listed| async move {
        if needed.iter().all(|property| resource.properties.get(property).is_some()) {
            return Ok(Some(resource.properties));
        }
        retry_cloud_call(|| cloud.get(type_name, &resource.identifier)).await
    };
    let found: Vec<Option<Json>> = stream::iter(listed).map(complete).buffered(CONCURRENT_READS).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}
