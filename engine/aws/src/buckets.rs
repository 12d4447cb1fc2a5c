//! What buckets need beyond Cloud Control.

use aws_config::SdkConfig;
use aws_sdk_s3::Client;
use aws_sdk_s3::types::{Delete, ObjectIdentifier};
use carina_core::provider::CloudError;
use carina_core::retry::retry_cloud_call;
use carina_schema::{Attributes, Data, partition_of};

use crate::connector::{custom_endpoint, without_retries};
use crate::errors::{classify, from_sdk, rejected};

/// The Route 53 zones of S3's website endpoints, for alias records.
#[rustfmt::skip]
const WEBSITE_ZONES: &[(&str, &str)] = &[
    ("af-south-1", "Z11KHD8FBVPUYU"), ("ap-east-1", "ZNB98KWMFR0R6"), ("ap-east-2", "Z064739330DAH7WJVOO93"),
    ("ap-northeast-1", "Z2M4EHUR26P7ZW"), ("ap-northeast-2", "Z3W03O7B5YMIYP"), ("ap-northeast-3", "Z2YQB5RD63NC85"),
    ("ap-south-1", "Z11RGJOFQNVJUP"), ("ap-south-2", "Z02976202B4EZMXIPMXF7"), ("ap-southeast-1", "Z3O0J2DXBE1FTB"),
    ("ap-southeast-2", "Z1WCIGYICN2BYD"), ("ap-southeast-3", "Z01846753K324LI26A3VV"), ("ap-southeast-4", "Z0312387243XT5FE14WFO"),
    ("ap-southeast-5", "Z08660063OXLMA7F1FJHU"), ("ap-southeast-7", "Z0031014GXUMRZG6I14G"), ("ca-central-1", "Z1QDHH18159H29"),
    ("ca-west-1", "Z03565811Z33SLEZTHOUL"), ("cn-north-1", "Z5CN8UMXT92WN"), ("cn-northwest-1", "Z282HJ1KT0DH03"),
    ("eu-central-1", "Z21DNDUVLTQW6Q"), ("eu-central-2", "Z030506016YDQGETNASS"), ("eu-north-1", "Z3BAZG2TWCNX0D"),
    ("eu-south-1", "Z3IXVV8C73GIO3"), ("eu-south-2", "Z0081959F7139GRJC19J"), ("eu-west-1", "Z1BKCTXD74EZPE"),
    ("eu-west-2", "Z3GKZC51ZF0DB4"), ("eu-west-3", "Z3R1K369G5AVDG"), ("il-central-1", "Z09640613K4A3MN55U7GU"),
    ("me-central-1", "Z06143092I8HRXZRUZROF"), ("me-south-1", "Z1MPMWCPA7YB62"), ("sa-east-1", "Z7KQH4QJS55SO"),
    ("us-east-1", "Z3AQBSTGFYJSTF"), ("us-east-2", "Z2O1EMRO9K5GLX"), ("us-gov-east-1", "Z2NIFVYYW2VKV1"),
    ("us-gov-west-1", "Z31GFT0UA1I2HV"), ("us-west-1", "Z2F56UZL2M1ACD"), ("us-west-2", "Z3BJ6K6RIION7M"),
];

pub(crate) fn client(config: &SdkConfig) -> Client {
    // Stores that stand in for S3 seldom have a host name for each bucket.
    let path_style = custom_endpoint(config, "S3").is_some();
    Client::from_conf(aws_sdk_s3::config::Builder::from(config).force_path_style(path_style).build())
}

/// Adds the `region` and `hosted_zone_id` of an `aws.s3.Bucket`.
pub(crate) fn add_location(attributes: &mut Attributes, provider_region: &str) {
    let host = attributes.get("bucket_regional_domain_name").and_then(Data::as_str);
    let named = host.and_then(|host| host.rsplit_once(".amazonaws.")?.0.rsplit_once(".s3.")).map(|(_, region)| region);
    let region = named.unwrap_or(provider_region).to_owned();
    if let Some((_, zone)) = WEBSITE_ZONES.iter().find(|(name, _)| *name == region) {
        attributes.insert("hosted_zone_id".to_owned(), Data::from(*zone));
    }
    attributes.insert("region".to_owned(), Data::from(region));
}

/// The outputs of an `aws.s3.Bucket` that follow from its name and its region. `None` if there is no such bucket.
pub(crate) async fn locate(
    config: &SdkConfig,
    bucket: &str,
    provider_region: &str,
) -> Result<Option<Attributes>, CloudError> {
    let region = match client(&without_retries(config)).head_bucket().bucket(bucket).send().await {
        Ok(answer) => answer.bucket_region.unwrap_or_else(|| provider_region.to_owned()),
        Err(error) => {
            let answer = error.raw_response();
            match answer.map(|answer| (answer.status().as_u16(), answer.headers().get("x-amz-bucket-region"))) {
                Some((404, _)) => return Ok(None),
                Some((301, Some(region))) => region.to_owned(),
                _ => return Err(from_sdk(error)),
            }
        }
    };
    let partition = partition_of(&region);
    let domain = match partition {
        "aws-cn" => "amazonaws.com.cn",
        "aws-eusc" => "amazonaws.eu",
        _ => "amazonaws.com",
    };
    let outputs = [
        ("bucket", bucket.to_owned()),
        ("arn", format!("arn:{partition}:s3:::{bucket}")),
        ("bucket_domain_name", format!("{bucket}.s3.{domain}")),
        ("bucket_regional_domain_name", format!("{bucket}.s3.{region}.{domain}")),
    ];
    let mut attributes = outputs.map(|(name, value)| (name.to_owned(), Data::from(value))).into();
    add_location(&mut attributes, &region);
    Ok(Some(attributes))
}

/// Deletes every version and delete marker. A name can pass to another account, hence `owner`.
pub(crate) async fn empty(config: &SdkConfig, bucket: &str, owner: &str) -> Result<(), CloudError> {
    let client = client(&without_retries(config));
    let mut previous = Vec::new();
    loop {
        let list = client.list_object_versions().bucket(bucket).expected_bucket_owner(owner);
        let page = match retry_cloud_call(|| async { list.clone().send().await.map_err(from_sdk) }).await {
            Err(error) if error.code == "NoSuchBucket" => return Ok(()),
            page => page?,
        };
        let versions = page.versions.into_iter().flatten().map(|version| (version.key, version.version_id));
        let markers = page.delete_markers.into_iter().flatten().map(|marker| (marker.key, marker.version_id));
        let identify = |(key, version)| ObjectIdentifier::builder().set_key(key).set_version_id(version).build().ok();
        let objects: Vec<ObjectIdentifier> = versions.chain(markers).filter_map(identify).collect();
        if objects.is_empty() {
            return Ok(());
        }
        if objects == previous {
            return Err(rejected(
                "BucketNotEmpty",
                format!("the objects in {bucket} are still there after being deleted"),
            ));
        }
        previous.clone_from(&objects);
        let delete = Delete::builder()
            .set_objects(Some(objects))
            .quiet(true)
            .build()
            .map_err(|error| rejected("InvalidRequest", error.to_string()))?;
        let request = client.delete_objects().bucket(bucket).expected_bucket_owner(owner).delete(delete);
        let answer = retry_cloud_call(|| async { request.clone().send().await.map_err(from_sdk) }).await?;
        if let Some(error) = answer.errors().first() {
            let message = format!(
                "cannot delete `{}` from {bucket}: {}",
                error.key().unwrap_or_default(),
                error.message().unwrap_or_default()
            );
            return Err(classify(error.code().unwrap_or("BucketNotEmpty"), &message));
        }
    }
}
