//! Values that follow from others, or whose form matters to those who use them.

use carina_schema::{ResourceType, partition_of};
use fastrand::Rng;
use serde_json::{Map, Value as Json, json};

use crate::Place;
use crate::sample::{hex, letters, uuid};

/// What AWS chooses for a resource called `name` that was created with the properties `given`.
pub(crate) fn known_values(
    ty: &ResourceType,
    place: &Place,
    name: &str,
    given: &Map<String, Json>,
    rng: &mut Rng,
) -> Json {
    let Place { account, region } = place;
    let partition = partition_of(region);
    let first_of = |names: &[&str]| names.iter().find_map(|name| given.get(*name)).cloned();
    let text = |name: &str| given.get(name).and_then(Json::as_str).unwrap_or_default();
    let arn = |service: &str, resource: &str| format!("arn:{partition}:{service}:{region}:{account}:{resource}");
    let function_arn = || {
        let function = text("FunctionName").rsplit("function:").next().and_then(|name| name.split(':').next());
        arn("lambda", &format!("function:{}", function.filter(|name| !name.is_empty()).unwrap_or("unnamed")))
    };
    match ty.name.path() {
        "ec2.Vpc" | "ec2.Subnet" if given.contains_key("Ipv4IpamPoolId") => {
            let length = given.get("Ipv4NetmaskLength").and_then(Json::as_u64).unwrap_or(16);
            json!({"CidrBlock": format!("10.{}.0.0/{length}", rng.u8(..))})
        }
        "ec2.Subnet" => json!({"AvailabilityZone": format!("{region}a")}),
        "ec2.Route" => {
            json!({"CidrBlock": first_of(&["DestinationCidrBlock", "DestinationIpv6CidrBlock", "DestinationPrefixListId"])})
        }
        "ec2.VpcGatewayAttachment" => {
            json!({"AttachmentType": if given.contains_key("VpnGatewayId") { "VGW" } else { "IGW" }})
        }
        "ec2.SecurityGroup" => {
            let id = format!("sg-0{}", hex(16, rng));
            json!({"Id": id, "GroupId": id})
        }
        "ec2.SecurityGroupIngress" | "ec2.SecurityGroupEgress" => json!({"Id": format!("sgr-0{}", hex(16, rng))}),
        "ec2.SubnetRouteTableAssociation" => json!({"Id": format!("rtbassoc-0{}", hex(16, rng))}),
        "ec2.FlowLog" => json!({"Id": format!("fl-0{}", hex(16, rng))}),
        "applicationautoscaling.ScalableTarget" => {
            json!({"Id": format!("{}|{}|{}", text("ResourceId"), text("ScalableDimension"), text("ServiceNamespace"))})
        }
        "iam.Role" => {
            let path = given.get("Path").and_then(Json::as_str).unwrap_or("/");
            json!({"Arn": format!("arn:{partition}:iam::{account}:role{path}{name}"), "RoleId": format!("AROA{}", hex(17, rng).to_uppercase())})
        }
        "iam.OidcProvider" if given.contains_key("Url") => {
            let issuer = text("Url").trim_start_matches("https://");
            json!({"Arn": format!("arn:{partition}:iam::{account}:oidc-provider/{issuer}")})
        }
        "logs.LogGroup" => json!({"Arn": format!("arn:{partition}:logs:{region}:{account}:log-group:{name}:*")}),
        "s3.Bucket" => json!({
            "Arn": format!("arn:{partition}:s3:::{name}"),
            "DomainName": format!("{name}.s3.amazonaws.com"),
            "RegionalDomainName": format!("{name}.s3.{region}.amazonaws.com"),
            "DualStackDomainName": format!("{name}.s3.dualstack.{region}.amazonaws.com"),
            "WebsiteURL": format!("http://{name}.s3-website-{region}.amazonaws.com"),
        }),
        "sqs.Queue" => json!({"QueueUrl": format!("https://sqs.{region}.amazonaws.com/{account}/{name}")}),
        "ecr.Repository" => json!({"RepositoryUri": format!("{account}.dkr.ecr.{region}.amazonaws.com/{name}")}),
        "secretsmanager.Secret" => {
            json!({"Id": format!("arn:{partition}:secretsmanager:{region}:{account}:secret:{name}-{}", letters(6, rng))})
        }
        "route53.HostedZone" => json!({"Id": format!("Z{}", hex(20, rng).to_uppercase())}),
        "cloudfront.Distribution" => {
            json!({"Id": format!("E{}", hex(13, rng).to_uppercase()), "DomainName": format!("d{}.cloudfront.net", hex(13, rng))})
        }
        "ec2.Instance" => json!({"AvailabilityZone": format!("{region}a")}),
        "ec2.VpcCidrBlock" if given.get("AmazonProvidedIpv6CidrBlock") == Some(&json!(true)) => {
            json!({"Ipv6CidrBlock": format!("2001:db8:{:x}::/56", rng.u16(1..))})
        }
        "lambda.Alias" => json!({"AliasArn": format!("{}:{}", function_arn(), text("Name"))}),
        "lambda.Version" => {
            let version = rng.u32(1..1 << 30).to_string();
            json!({"FunctionArn": format!("{}:{version}", function_arn()), "Version": version})
        }
        "cognito.IdentityPool" => json!({"Id": format!("{region}:{}", uuid(rng))}),
        "efs.AccessPoint" => {
            let id = format!("fsap-0{}", hex(16, rng));
            json!({"Arn": arn("elasticfilesystem", &format!("access-point/{id}")), "AccessPointId": id})
        }
        "s3files.AccessPoint" => {
            let id = format!("fsap-0{}", hex(16, rng));
            let resource = format!("file-system/fs-0{}/access-point/{id}", hex(16, rng));
            json!({"AccessPointArn": arn("s3files", &resource), "AccessPointId": id})
        }
        "kendra.Index" => {
            let id = uuid(rng);
            json!({"Arn": arn("kendra", &format!("index/{id}")), "Id": id})
        }
        "neptunegraph.Graph" => {
            let id = format!("g-{}", letters(10, rng));
            json!({"GraphArn": arn("neptune-graph", &format!("graph/{id}")), "GraphId": id})
        }
        "opensearchserverless.Collection" => {
            let id = letters(20, rng);
            let endpoint = format!("https://{id}.{region}.aoss.amazonaws.com");
            json!({
                "Arn": arn("aoss", &format!("collection/{id}")), "Id": id,
                "CollectionEndpoint": endpoint, "DashboardEndpoint": format!("{endpoint}/_dashboards"),
            })
        }
        _ => Json::Null,
    }
}
