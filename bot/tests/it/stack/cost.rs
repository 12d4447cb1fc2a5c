//! The change in monthly cost, as `plan -r --json` gives it. The prices are invented, and round.

use carina_sandbox::Conditions;
use carina_testkit::aws::{MiniStack, Server};
use serde_json::{Value as Json, json};

use super::project::*;

/// `service; family; dollars; name=value; ...`. Several dollars are tiers.
fn item(line: &str) -> String {
    let mut parts = line.split(';').map(str::trim);
    let [service, family, dollars] = std::array::from_fn(|_| parts.next().unwrap());
    let mut attributes = json!({"regionCode": "us-east-1"});
    parts.map(|part| part.split_once('=').unwrap()).for_each(|(name, value)| attributes[name] = value.into());
    let tier = |(from, dollars): (usize, &str)| {
        (from.to_string(), json!({"beginRange": from.to_string(), "pricePerUnit": {"USD": dollars}}))
    };
    let tiers = serde_json::Map::from_iter(dollars.split(' ').enumerate().map(tier));
    let product = json!({"productFamily": family, "attributes": attributes});
    json!({"serviceCode": service, "product": product, "terms": {"OnDemand": {"t": {"priceDimensions": tiers}}}})
        .to_string()
}

const LINUX: &str =
    "operatingSystem=Linux; tenancy=Shared; preInstalledSw=NA; capacitystatus=Used; licenseModel=No License required";

fn priced(prices: &str) -> Project {
    let instances = [("m5.large", "0.1"), ("m5.xlarge", "0.2")]
        .map(|(kind, dollars)| format!("AmazonEC2; Compute Instance; {dollars}; instanceType={kind}; {LINUX}"));
    let lines = prices.lines().filter(|line| !line.trim().is_empty()).chain(instances.iter().map(String::as_str));
    let project = Project::new();
    project.write_file("sandbox/prices.jsonl", &Vec::from_iter(lines.map(item)).join("\n"));
    project
}

fn cost_in(printed: &str) -> Json {
    serde_json::from_str::<Json>(printed).unwrap()["stacks"][0]["cost"].take()
}

/// Each resource as `name before after`, or `name: reason`, sorted.
#[track_caller]
fn lines(project: &Project) -> Vec<String> {
    let cost = cost_in(&project.run("plan -r --json").succeeds());
    let (text, all) = (|value: &Json| value.as_str().unwrap().to_owned(), |key: &str| cost[key].as_array().unwrap());
    let dollars = |one: &Json, key: &str| one[key].as_f64().unwrap();
    let priced = all("resources").iter().map(|one| {
        format!("{} {} {}", text(&one["name"]), dollars(one, "monthly_before"), dollars(one, "monthly_after"))
    });
    let unpriced = all("unpriced").iter().map(|one| format!("{}: {}", text(&one["name"]), text(&one["reason"])));
    let mut lines = Vec::from_iter(priced.chain(unpriced));
    lines.sort();
    lines
}

fn instance(name: &str, kind: &str) -> String {
    format!("let {name} = awscc.ec2.Instance {{ instance_type = {kind} }}\n")
}

#[test]
fn each_changed_resource_has_its_cost_before_and_after_and_the_totals_are_their_sums() {
    let (project, large) = (priced(""), "'m5.large'");
    project.write(&["grown", "gone", "same"].map(|name| instance(name, large)).concat()).apply();
    project.write(&[instance("grown", "'m5.xlarge'"), instance("same", large), instance("new", large)].concat());
    project.write_file("app/logs.crn", &log_group("free"));
    assert_eq!(lines(&project), ["gone 73 0", "grown 73 146", "new 0 73"]);
    let cost = cost_in(&project.run("plan -r --json").succeeds());
    assert_eq!(json!([cost["monthly_before"], cost["monthly_after"]]), json!([146.0, 219.0]));
    assert_eq!(cost["resources"][0]["type"], "awscc.ec2.Instance");
    assert_eq!(cost_in(&project.run("plan -r --json --refresh=false").succeeds()), Json::Null);
}

#[test]
fn what_is_left_in_aws_stays_on_the_bill() {
    let project = priced("");
    let kept = |name| instance(name, "'m5.large'  image_id = 'ami-0a1b2c3d'  directives { on_delete = retain }");
    project.write(&(kept("replaced") + &kept("forgotten"))).apply();
    project.write(&kept("replaced").replace("3d", "4e"));
    assert_eq!(lines(&project), ["replaced 73 146"]);
}

#[test]
fn what_cannot_be_priced_says_why_and_is_never_zero() {
    let project = priced(&format!(
        "AmazonEC2; Compute Instance; 0.3; instanceType=c5.large; {LINUX}
         AmazonEC2; Compute Instance; 0.4; instanceType=c5.large; {LINUX}
         AmazonEC2; Compute Instance; 0.0; instanceType=p5.large; {LINUX}"
    ));
    let kinds = [
        ("absent", "'m9.large'"),
        ("twice", "'c5.large'"),
        ("zero", "'p5.large'"),
        ("hidden", "secret('m5.large')"),
        ("later", "vpc.vpc_id"),
        ("fine", "'m5.large'"),
    ];
    let looped =
        "let many = for zone in vpc.cidr_block_associations { awscc.ec2.Instance { instance_type = 'm5.large' } }";
    project.write(&(kinds.map(|(name, kind)| instance(name, kind)).concat() + NETWORK + looped));
    assert_eq!(
        lines(&project),
        [
            "absent: AWS lists no price for its instance type in us-east-1",
            "fine 0 73",
            "hidden: instance_type is secret",
            "later: instance_type is not known yet",
            "many[*]: how many there will be is not known yet",
            "twice: AWS lists 2 prices that fit its instance type in us-east-1",
            "zero: AWS lists no price for its instance type in us-east-1",
        ]
    );
}

#[test]
fn a_price_list_that_refuses_is_broken_or_hangs_fails_no_plan() {
    let project = priced("");
    project.write(&instance("web", "'m5.large'"));
    project.set_conditions(Conditions { denied_actions: vec!["pricing:GetProducts".into()], ..Conditions::default() });
    assert_eq!(lines(&project), ["web: AWS refused the price list, which takes pricing:GetProducts"]);
    project.set_conditions(Conditions::default());
    project.write_file("sandbox/prices.jsonl", "\n{");
    assert!(lines(&project)[0].starts_with("web: line 2 of the sandbox's prices.jsonl is not a product"));

    let (project, silent) = (Project::over_http(MiniStack::new_bucket), Server::start(|_| std::future::pending()));
    let mut plan = project.write(&instance("web", "'m5.large'")).command("plan -r --json");
    let cost = cost_in(&Ran::of(plan.env("AWS_ENDPOINT_URL_PRICING", silent.url())).succeeds());
    assert_eq!(cost["unpriced"][0]["reason"], "the price list did not answer in time");
}

#[test]
fn a_price_follows_the_resource_that_it_rests_on_whichever_of_them_changes() {
    let project = priced(
        "AmazonECS; Compute; 0.04; usagetype=USE1-Fargate-vCPU-Hours:perCPU
         AmazonECS; Compute; 0.01; usagetype=USE1-SpotUsage-Fargate-vCPU-Hours:perCPU
         AmazonECS; Compute; 0.005; usagetype=USE1-Fargate-GB-Hours
         AmazonRDS; ServerlessV2; 0.1; usagetype=Aurora:ServerlessV2Usage; databaseEngine=Aurora MySQL",
    );
    project.write(
        "let template = awscc.ec2.LaunchTemplate { launch_template_data = { instance_type = 'm5.large' } }
         let group = awscc.autoscaling.AutoScalingGroup { min_size = '2'  max_size = '9'
           launch_template = { launch_template_id = template.launch_template_id  version = template.latest_version_number } }
         let task = awscc.ecs.TaskDefinition { family = 'web'  cpu = '512'  memory = '1 GB' }
         let service = awscc.ecs.Service { launch_type = 'FARGATE'  desired_count = 2  task_definition = task.task_definition_arn }
         let cluster = awscc.rds.DbCluster { engine = 'aurora-mysql'
           serverless_v2_scaling_configuration = { min_capacity = 1  max_capacity = 16 } }
         let writer = awscc.rds.DbInstance { engine = 'aurora-mysql'  db_instance_class = 'db.serverless'
           db_cluster_identifier = cluster.db_cluster_identifier }",
    );
    assert_eq!(lines(&project), ["group 0 146", "service 0 36.5", "writer 0 73"]);
    project.apply();
    project.edit("min_size = '2'", "min_size = '3'").edit("desired_count = 2", "desired_count = 4");
    assert_eq!(lines(&project), ["group 146 219", "service 36.5 73"]);
    project.apply();
    project.edit("m5.large", "m5.xlarge").edit("'512'", "'1024'").edit("min_capacity = 1", "min_capacity = 4");
    assert_eq!(lines(&project), ["group 219 438", "service 73 131.4", "writer 73 292"]);
}

#[test]
fn machines_and_their_disks() {
    let project = priced(
        "AmazonEC2; Storage; 0.1; volumeApiName=gp3
         AmazonEC2; System Operation; 0.01; usagetype=EBS:VolumeP-IOPS.gp3
         AmazonEC2; Provisioned Throughput; 1024; volumeApiName=gp3
         AmazonEKS; Compute; 0.1; usagetype=USE1-AmazonEKS-Hours:perCluster
         AmazonEKS; Compute; 0.5; usagetype=USE1-AmazonEKS-Hours:extendedSupport
         AmazonVPC; None; 0.005; usagetype=USE1-PublicIPv4:InUseAddress",
    );
    project.write(
        "let role = 'arn:aws:iam::123456789012:role/a'
         let web = awscc.ec2.Instance { instance_type = 'm5.large'
           block_device_mappings = [{ device_name = 'a'  ebs = { volume_type = 'gp3'  volume_size = 10 } }]
           network_interfaces = [{ device_index = '0'  associate_public_ip_address = true }] }
         let disk = awscc.ec2.Volume { size = 10  volume_type = 'gp3'  iops = 3100  throughput = 127 }
         let plane = awscc.eks.Cluster { role_arn = role  resources_vpc_config = { subnet_ids = ['subnet-0a1b2c3d'] } }
         let nodes = awscc.eks.Nodegroup { cluster_name = 'a'  node_role = role  subnets = ['subnet-0a1b2c3d']
           instance_types = ['m5.xlarge']  disk_size = 20  scaling_config = { desired_size = 3 } }
         let spot = awscc.eks.Nodegroup { cluster_name = 'a'  node_role = role  subnets = ['subnet-0a1b2c3d']
           capacity_type = 'SPOT' }
         let address = awscc.ec2.Eip {}",
    );
    let spot = "spot: Spot prices are not in the price list";
    assert_eq!(lines(&project), ["address 0 3.65", "disk 0 4", "nodes 0 444", "plane 0 73", spot, "web 0 77.65"]);
}

#[test]
fn the_network() {
    let project = priced(
        "AmazonEC2; NAT Gateway; 0.1; usagetype=NatGateway-Hours
         AmazonEC2; NAT Gateway; 0.9; usagetype=RegionalNatGateway-Hours
         AWSELB; Load Balancer-Application; 0.2; usagetype=LoadBalancerUsage
         AWSELB; Load Balancer-Application; 0.9; usagetype=TS-LoadBalancerUsage
         AWSELB; Load Balancer-Application; 0.9; usagetype=Outposts-LoadBalancerUsage
         AmazonVPC; VpcEndpoint; 0.01; usagetype=USE1-VpcEndpoint-Hours
         AmazonVPC; None; 0.3; usagetype=USE1-TransitGateway-Hours; operation=TransitGatewayVPC
         AmazonVPC; None; 0.9; usagetype=USE1-TransitGateway-Hours; operation=TransitGatewayVPN
         AmazonVPC; Cloud Connectivity; 0.4; usagetype=VPN-Usage-Hours:ipsec.1
         AWSNetworkFirewall; AWS Firewall; 0.5; usagetype=USE1-Endpoint-Hour
         AWSNetworkFirewall; AWS Firewall; 0.9; usagetype=USE1-Advanced-Inspection-Endpoint-Hour
         AmazonRoute53; DNS Zone; 0.5 0.1; usagetype=HostedZone; regionCode=
         AmazonRoute53; DNS Query; 0.6; usagetype=USE1-ResolverNetworkInterface
         awswaf; Web Application Firewall; 5; usagetype=USE1-WebACLV2
         awswaf; Web Application Firewall; 1; usagetype=USE1-RuleV2
         awswaf; Web Application Firewall; 9; usagetype=USE1-ShieldProtected-RuleV2",
    );
    project.write(&format!(
        "{NETWORK}
         let id = subnet.subnet_id
         let seen = {{ sampled_requests_enabled = false  cloud_watch_metrics_enabled = false  metric_name = 'a' }}
         let nat = awscc.ec2.NatGateway {{ subnet_id = id }}
         let balancer = awscc.elasticloadbalancingv2.LoadBalancer {{ subnets = [id] }}
         let free = awscc.ec2.VpcEndpoint {{ vpc_id = vpc.vpc_id }}
         let endpoint = awscc.ec2.VpcEndpoint {{ vpc_id = vpc.vpc_id  vpc_endpoint_type = 'Interface'
           subnet_ids = [id, 'subnet-0a1b2c3d'] }}
         let transit = awscc.ec2.TransitGatewayAttachment {{ vpc_id = vpc.vpc_id  subnet_ids = [id]
           transit_gateway_id = 'tgw-0a1b2c3d' }}
         let vpn = awscc.ec2.VpnConnection {{ customer_gateway_id = 'cgw-0a1b2c3d'  type = 'ipsec.1' }}
         let firewall = awscc.networkfirewall.Firewall {{ firewall_name = 'a'  subnet_mappings = [{{ subnet_id = id }}]
           firewall_policy_arn = 'arn:aws:network-firewall:us-east-1:123456789012:firewall-policy/a' }}
         let zone = awscc.route53.HostedZone {{ name = 'example.com' }}
         let resolver = awscc.route53resolver.ResolverEndpoint {{ direction = 'INBOUND'  security_group_ids = ['sg-0a1b2c3d']
           ip_addresses = [{{ subnet_id = id }}, {{ subnet_id = 'subnet-0a1b2c3d' }}] }}
         let acl = awscc.wafv2.WebAcl {{ scope = 'REGIONAL'  default_action = {{ allow = {{}} }}  visibility_config = seen
           rules = [{{ name = 'a'  priority = 1  visibility_config = seen
             statement = {{ geo_match_statement = {{ country_codes = ['AQ'] }} }} }}] }}"
    ));
    let expected = "acl 0 6, balancer 0 146, endpoint 0 14.6, firewall 0 365, nat 0 73, resolver 0 876, transit 0 219, \
                    vpn 0 292, zone 0 0.5";
    assert_eq!(lines(&project).join(", "), expected);
}

#[test]
fn databases() {
    let project = priced(
        "AmazonRDS; Database Instance; 0.1; instanceType=db.m5.large; databaseEngine=MySQL; deploymentOption=Single-AZ
         AmazonRDS; Database Instance; 0.2; instanceType=db.m5.large; databaseEngine=MySQL; deploymentOption=Multi-AZ
         AmazonRDS; Database Storage; 0.2; databaseEngine=Any; deploymentOption=Multi-AZ; volumeType=General Purpose-GP3
         AmazonRDS; Provisioned IOPS; 0.01; databaseEngine=Any; deploymentOption=Multi-AZ; usagetype=RDS:Multi-AZ-GP3-PIOPS
         AmazonElastiCache; Cache Instance; 0.1; instanceType=cache.t4g.small; cacheEngine=Valkey; usagetype=NodeUsage:cache.t4g.small
         AmazonES; Amazon OpenSearch Service Instance; 0.1; instanceType=m6g.large.search; usagetype=ESInstance:m6g.large
         AmazonRedshift; Compute Instance; 1; instanceType=ra3.xlplus
         AmazonNeptune; Database Instance; 0.3; instanceType=db.r6g.large; usagetype=InstanceUsage:db.r6g.large
         AmazonNeptune; Database Instance; 0.9; instanceType=db.r6g.large; usagetype=InstanceUsageIOOptimized:db.r6g.large
         AmazonDynamoDB; Provisioned IOPS; 0 0.001; group=DDB-ReadUnits
         AmazonDynamoDB; Provisioned IOPS; 0 0.01; group=DDB-WriteUnits",
    );
    project.write(
        "let keys = [{ attribute_name = 'id'  key_type = 'HASH' }]
         let units = { read_capacity_units = 10  write_capacity_units = 1 }
         let mysql = awscc.rds.DbInstance { engine = 'mysql'  db_instance_class = 'db.m5.large'  multi_az = true
           allocated_storage = '400'  storage_type = 'gp3'  iops = 13000 }
         let cache = awscc.elasticache.ReplicationGroup { replication_group_description = 'a'  engine = 'valkey'
           cache_node_type = 'cache.t4g.small'  num_node_groups = 2  replicas_per_node_group = 2 }
         let search = awscc.opensearchservice.Domain { cluster_config = { instance_type = 'm6g.large.search'
           instance_count = 2  dedicated_master_enabled = true  dedicated_master_type = 'm6g.large.search' } }
         let warehouse = awscc.redshift.Cluster { cluster_type = 'multi-node'  db_name = 'a'  master_username = 'a'
           node_type = 'ra3.xlplus'  number_of_nodes = 2 }
         let graph = awscc.neptune.DbInstance { db_instance_class = 'db.r6g.large' }
         let free = awscc.dynamodb.Table { key_schema = keys  billing_mode = 'PAY_PER_REQUEST' }
         let table = awscc.dynamodb.Table { key_schema = keys  provisioned_throughput = units
           global_secondary_indexes = [{ index_name = 'a'  key_schema = keys  projection = {}  provisioned_throughput = units }] }",
    );
    let expected = "cache 0 438, graph 0 219, mysql 0 236, search 0 365, table 0 29.2, warehouse 0 1460";
    assert_eq!(lines(&project).join(", "), expected);
}

#[test]
fn managed_services() {
    let project = priced(
        "AmazonCloudWatch; Alarm; 0.1; usagetype=CW:AlarmMonitorUsage
         AmazonCloudWatch; Alarm; 0.3; usagetype=CW:HighResAlarmMonitorUsage
         awskms; Encryption Key; 1; usagetype=us-east-1-KMS-Keys
         AWSSecretsManager; Secret; 0.4
         AWSCertificateManager; None; 400; usagetype=USE1-PaidPrivateCA
         AWSCertificateManager; None; 50; usagetype=USE1-ShortLivedCertificatePrivateCA
         AmazonMSK; Managed Streaming for Apache Kafka (MSK); 0.2; usagetype=USE1-Kafka.m5.large
         AmazonMQ; Broker Instances; 0.3; usagetype=USE1-Single-AZUsage:mq.m5.large; brokerEngine=ActiveMQ; deploymentOption=Single-AZ
         AmazonMQ; Broker Instances; 0.6; usagetype=USE1-Multi-AZUsage:mq.m5.large; brokerEngine=ActiveMQ; deploymentOption=Multi-AZ
         AmazonKinesis; Kinesis Streams; 0.01; usagetype=Storage-ShardHour
         AmazonKinesis; Kinesis Streams; 0.04; usagetype=USE1-OnDemand-StreamHour
         AmazonMWAA; None; 0.5; type=Environment; size=Large
         AmazonMWAA; None; 0.9; type=Environment; size=XLarge
         AWSTransfer; AWS Transfer Family; 0.3; usagetype=USE1-ProtocolHours; operation=SFTP:S3
         AWSTransfer; AWS Transfer Family; 0.4; usagetype=USE1-ProtocolHours; operation=FTPS:S3",
    );
    project.write(
        "let alarm = awscc.cloudwatch.Alarm { period = 10 }
         let key = awscc.kms.Key {}
         let kept = awscc.secretsmanager.Secret {}
         let authority = awscc.acmpca.CertificateAuthority { type = 'ROOT'  key_algorithm = 'RSA_2048'
           signing_algorithm = 'SHA256WITHRSA'  subject = { common_name = 'a' }  usage_mode = 'SHORT_LIVED_CERTIFICATE' }
         let kafka = awscc.msk.Cluster { cluster_name = 'a'  kafka_version = '3.6.0'  number_of_broker_nodes = 3
           broker_node_group_info = { instance_type = 'kafka.m5.large'  client_subnets = ['subnet-0a1b2c3d'] } }
         let broker = awscc.amazonmq.Broker { broker_name = 'a'  engine_type = 'ACTIVEMQ'  publicly_accessible = false
           deployment_mode = 'ACTIVE_STANDBY_MULTI_AZ'  host_instance_type = 'mq.m5.large' }
         let shards = awscc.kinesis.Stream { shard_count = 2 }
         let stream = awscc.kinesis.Stream { stream_mode_details = { stream_mode = 'ON_DEMAND' } }
         let airflow = awscc.mwaa.Environment { name = 'a'  environment_class = 'mw1.large' }
         let transfer = awscc.transfer.Server { protocols = ['SFTP', 'FTPS'] }",
    );
    let expected = "airflow 0 365, alarm 0 0.3, authority 0 50, broker 0 438, kafka 0 438, kept 0 0.4, key 0 1, \
                    shards 0 14.6, stream 0 29.2, transfer 0 511";
    assert_eq!(lines(&project).join(", "), expected);
}
