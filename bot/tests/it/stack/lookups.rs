//! What a stack looks up.

use carina_sandbox::Conditions;
use carina_testkit::aws::REGION;
use serde_json::json;

use super::project::{NETWORK, Project, steps};

const MAIN: &str = "let found = read awscc.ec2.Vpc { tags = { Name = 'main' } }\n";
const GROUP: &str = "let group = awscc.ec2.SecurityGroup { group_description = 'a'  vpc_id = found.vpc_id }\n";
const OWN: &str = "let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16'  tags = { Name = 'main'  Team = 'a' } }\n";

fn plant_vpc(project: &Project, name: &str) -> String {
    let tags = json!([{"Key": "Name", "Value": name}, {"Key": "Team", "Value": "network"}]);
    project.cloud.plant(REGION, "AWS::EC2::VPC", json!({"CidrBlock": "10.0.0.0/16", "Tags": tags})).unwrap()
}

#[test]
fn by_a_tag_with_none_one_and_several() {
    let project = Project::new();
    let other = plant_vpc(&project, "other");
    project.write(&format!("{MAIN}{GROUP}exports {{ tags = found.tags  team = found.tags.Team }}"));
    project.run("plan").fails(&["main.crn:1", "no awscc.ec2.Vpc in us-east-1 matches", &other]);
    let main = plant_vpc(&project, "main");
    project.apply();
    assert_eq!(project.existing("AWS::EC2::SecurityGroup")[0]["VpcId"], main);
    assert_eq!(project.state()["exports"], json!({"tags": {"Name": "main", "Team": "network"}, "team": "network"}));
    let twin = plant_vpc(&project, "main");
    assert!(!project.run("plan").fails(&["main.crn:1", "2 of awscc.ec2.Vpc", &main, &twin]).stderr.contains(&other));
    project.run("destroy --auto-approve").succeeds();
}

#[test]
fn one_that_waits_for_the_apply_and_is_not_upset_by_a_new_tag() {
    let project = Project::new();
    project.write(&format!(
        "{NETWORK}
         let found = read awscc.ec2.SecurityGroup {{ vpc_id = vpc.vpc_id  group_description = group.group_description }}
         let group = awscc.ec2.SecurityGroup {{ group_description = 'web'  vpc_id = vpc.vpc_id }}
         let seen = read awscc.ec2.Subnet {{ vpc_id = subnet.vpc_id }}
         let nic = awscc.ec2.NetworkInterface {{ subnet_id = seen.subnet_id  group_set = [found.id] }}"
    ));
    assert!(project.changes().contains(&"read seen".to_owned()));
    project.apply();
    assert_eq!(
        project.existing("AWS::EC2::NetworkInterface")[0]["SubnetId"],
        project.existing("AWS::EC2::Subnet")[0]["SubnetId"]
    );
    project.edit("'10.0.0.0/16'", "'10.0.0.0/16'  tags = { A = 'b' }");
    assert_eq!(project.changes(), ["update vpc"]);
    project.edit("'10.0.1.0/24'", "'10.0.1.0/24'  tags = { A = 'b' }");
    assert_eq!(project.changes(), ["update vpc", "update subnet", "read seen"]);
    assert_eq!(project.apply().len(), 2);
}

#[test]
fn one_that_finds_what_the_stack_manages() {
    let project = Project::new();
    project.write(&[OWN, MAIN, GROUP].concat()).run("plan").fails(&["If this stack makes it"]);
    project.write(OWN).apply();
    assert_eq!(steps(&project.write(&[OWN, MAIN, GROUP].concat()).apply()), ["Create SecurityGroup"]);
    project.edit("Team = 'a'", "Team = 'b'").run("plan").ends(0, &["finds awscc.ec2.Vpc vpc, which this plan updates"]);
    project.edit("10.0.0.0", "10.1.0.0").run("plan").fails(&["which this plan replaces", "refer to `vpc` itself"]);
    project.write(&[MAIN, GROUP].concat()).run("plan").fails(&["which this plan deletes", "`removed` block"]);
    project.write(&[OWN, &OWN.replace("let vpc", "let twin"), MAIN, GROUP].concat());
    project.run("plan").ends(0, &["will match awscc.ec2.Vpc twin too"]);
}

#[test]
fn a_subnet_in_each_zone_and_an_instance_of_the_newest_image_are_one_plan() {
    let project = Project::new();
    project.write(
        "let zones = read aws.ec2.AvailabilityZones {}
         let image = read aws.ec2.Image { owners = ['amazon']  name = 'al2023-ami-2023.*-kernel-6.1-x86_64' }
         let public = read awscc.ssm.Parameter { name = '/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64' }
         let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }
         let subnets = for (i, zone) in zones.names {
           awscc.ec2.Subnet { vpc_id = vpc.vpc_id  availability_zone = zone  cidr_block = cidr_subnet('10.0.0.0/16', 8, i) }
         }
         let web = awscc.ec2.Instance { image_id = image.image_id  subnet_id = subnets[0].subnet_id  availability_zone = zones.names[0] }
         exports { same = image.image_id == public.value  name = image.name }",
    );
    assert_eq!(
        project.changes(),
        ["create vpc", "create subnets[0]", "create subnets[1]", "create subnets[2]", "create web"]
    );
    project.apply();
    let mut zones: Vec<_> =
        project.existing("AWS::EC2::Subnet").iter().map(|subnet| subnet["AvailabilityZone"].to_string()).collect();
    zones.sort();
    assert_eq!(zones.concat(), r#""us-east-1a""us-east-1b""us-east-1c""#);
    assert_eq!(
        project.state()["exports"],
        json!({"same": true, "name": "al2023-ami-2023.9.20260916.0-kernel-6.1-x86_64"})
    );
}

#[test]
fn the_region_takes_no_call_in_a_module_or_from_another_stack() {
    let project = Project::new();
    project.write_file(
        "place/main.crn",
        "arguments { label: String }
         let near = read aws.meta.Region {}
         let away = read aws.meta.Region { directives { provider = far } }
         attributes { text = \"${label} ${near.name} ${away.name} ${away.partition}\" }",
    );
    project.write_file("base/main.crn", "provider awscc {}\nexports { region = 'us-gov-west-1' }");
    project.write("").run("apply ../base --auto-approve").succeeds();
    project.write(
        "let base = upstream_state { source = '../base' }
         let far = provider awscc { region = base.region }
         let place = use { source = '../place' }
         let here = place { label = 'in' }
         let note = awscc.ssm.Parameter { name = 'note'  type = string  value = here.text }",
    );
    project.run("validate ../place").succeeds();
    assert!(project.run("plan --refresh=false").succeeds().contains("in us-east-1 us-gov-west-1 aws-us-gov"));
    assert_eq!(project.cloud.take_calls().unwrap(), []);
}

#[test]
fn the_permission_check_has_the_lookups_actions() {
    let project = Project::new();
    plant_vpc(&project, "main");
    let denied_actions = ["ec2:DescribeAvailabilityZones", "ec2:DescribeVpcAttribute"].map(str::to_owned).to_vec();
    project.set_conditions(Conditions { denied_actions, ..Conditions::default() });
    project.write(&[MAIN, GROUP, "let zones = read aws.ec2.AvailabilityZones {}"].concat());
    let said = [
        "ec2:DescribeAvailabilityZones for aws.ec2.AvailabilityZones zones",
        "ec2:DescribeVpcAttribute for awscc.ec2.Vpc found",
    ];
    project.run("plan --check-iam").ends(0, &said);
}
