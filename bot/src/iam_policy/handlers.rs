//! What one resource takes: the actions of its handlers, narrowed where they would open data or another role.

use std::collections::BTreeSet;

use carina_lang::{Fields, Mode, Resource, Value};
use carina_schema::{BucketSetting, DataSource, Handler, ResourceType, Search};

use super::foresight::{pattern, secret_arn};
use super::policy::{Policy, Scope};
use super::roles;
use crate::access::Purpose;

const WRITES: [&str; 5] = [
    "cloudformation:CreateResource",
    "cloudformation:DeleteResource",
    "cloudformation:GetResourceRequestStatus",
    "cloudformation:ListResourceRequests",
    "cloudformation:UpdateResource",
];

/// Some read handlers list actions that write. These starts mark the ones that only look.
const LOOKING: [&str; 13] = [
    "adminget",
    "adminlist",
    "batchdescribe",
    "batchget",
    "describe",
    "does",
    "get",
    "list",
    "lookup",
    "read",
    "search",
    "select",
    "view",
];

/// They read what is stored, and not how it is set up. A plan gets them only for an object that the files name.
const CONTENTS: [&str; 6] = [
    "dynamodb:batchgetitem",
    "dynamodb:getitem",
    "ec2:get*",
    "s3:getobject",
    "s3:getobjectversion",
    "secretsmanager:getsecretvalue",
];

const LINKING: &str = "iam:CreateServiceLinkedRole";

pub(super) fn allow(policy: &mut Policy, purpose: Purpose, resource: &Resource, fields: &Fields) {
    let (ty, changes) = (&*resource.schema, purpose == Purpose::Apply && resource.mode == Mode::Managed);
    let mut needs = Needs { policy, resource, fields, left_out: BTreeSet::new() };
    let lists = resource.mode == Mode::Read && Search::lists(ty, |name| resource.attributes.contains_key(name));
    let helper = helper_actions(ty);

    let reads = ty.handlers.list.iter().filter(|_| lists).chain([&ty.handlers.read]);
    reads.flat_map(|handler| &handler.permissions).for_each(|action| needs.reading(action, changes));
    helper.reads.iter().for_each(|action| needs.reading(action, changes));
    if !needs.left_out.is_empty() {
        let actions = Vec::from_iter(needs.left_out.iter().map(String::as_str)).join(", ");
        needs.policy.note(format!("{} lists more for a read. Add it only if reads are denied: {actions}", ty.name));
    }
    if uses_cloud_control(ty) {
        let lists = lists || ty.data_source.is_some() || helper.lists;
        let calls = ["cloudformation:GetResource"].into_iter().chain(lists.then_some("cloudformation:ListResources"));
        needs.policy.allow(calls.chain(WRITES.into_iter().filter(|_| changes)), Scope::anything());
    }
    if !changes {
        return;
    }
    // Cloud Control's own certificate makes one that writes its validation records.
    let base = ty.translation.as_ref().map(|translation| &*translation.base);
    for handler in [ty].into_iter().chain(base).flat_map(writing_handlers) {
        handler.permissions.iter().for_each(|action| needs.action(action));
    }
    helper.writes.iter().for_each(|action| needs.action(action));
    if roles::makes_unlisted_linked_role(ty) {
        needs.action(LINKING);
    }
    if ty.name.path() == "s3.Bucket" && resource.directives.force_delete {
        let bucket = format!("arn:*:s3:::{}", needs.text(&["bucket_name", "bucket"]));
        needs.policy.allow(["s3:DeleteObject", "s3:DeleteObjectVersion"], Scope::of([format!("{bucket}/*")]));
        needs.policy.allow(["s3:ListBucketVersions"], Scope::of([bucket]));
    }
}

fn writing_handlers(ty: &ResourceType) -> impl Iterator<Item = &Handler> {
    [&ty.handlers.create, &ty.handlers.delete].into_iter().chain(&ty.handlers.update)
}

fn uses_cloud_control(ty: &ResourceType) -> bool {
    match ty.data_source {
        Some(source) => matches!(source, DataSource::IamRoles | DataSource::IdentityStoreUser),
        None => ty.name.path() != "s3.Object" && BucketSetting::of(&ty.name).is_none(),
    }
}

/// What the provider does for a type beside running its handlers.
#[derive(Default)]
struct Helper {
    reads: &'static [&'static str],
    writes: &'static [&'static str],
    lists: bool,
}

fn helper_actions(ty: &ResourceType) -> Helper {
    match ty.name.to_string().as_str() {
        "aws.ec2.InternetGateway" => Helper {
            reads: &["ec2:DescribeVpcs", "ec2:DescribeVpnGateways"],
            writes: &["ec2:AttachInternetGateway", "ec2:DetachInternetGateway"],
            lists: true,
        },
        "aws.identitystore.User" => Helper { reads: &["identitystore:ListUsers"], ..Helper::default() },
        "aws.iam.Roles" => Helper {
            reads: &["iam:GetRolePolicy", "iam:ListAttachedRolePolicies", "iam:ListRolePolicies"],
            ..Helper::default()
        },
        _ => Helper::default(),
    }
}

struct Needs<'a> {
    policy: &'a mut Policy,
    resource: &'a Resource,
    fields: &'a Fields,
    left_out: BTreeSet<String>,
}

impl Needs<'_> {
    /// An action of a read. Whatever runs unreviewed files must not change anything, or see contents that they do not name.
    fn reading(&mut self, action: &str, may_change: bool) {
        let lower_case = action.to_ascii_lowercase();
        let Some((_, name)) = lower_case.split_once(':') else { return };
        let looks = lower_case == "kms:decrypt" || LOOKING.iter().any(|start| name.starts_with(start));
        let is_open = CONTENTS.contains(&lower_case.as_str()) && self.named_contents(&lower_case).is_none();
        if may_change || (looks && !is_open) {
            self.action(action);
        } else {
            self.left_out.insert(action.to_owned());
        }
    }

    fn action(&mut self, action: &str) {
        let Some((service, name)) = action.split_once(':') else { return };
        let (action, lower_case) = (format!("{}:{name}", service.to_ascii_lowercase()), action.to_ascii_lowercase());
        let ty = &self.resource.schema;
        let uses_key = ["kms:decrypt", "kms:encrypt", "kms:generatedatakey", "kms:reencrypt"];
        let scope = match lower_case.as_str() {
            "iam:passrole" | "sts:assumerole" => self.roles(&action),
            "iam:createservicelinkedrole" => Scope::of(["arn:*:iam::*:role/aws-service-role/*"])
                .like("iam:AWSServiceName", roles::linked_services(ty, self.fields)),
            // So a pull request's `decrypt()` gains nothing by it.
            _ if uses_key.iter().any(|start| lower_case.starts_with(start)) => {
                Scope::anything().like("kms:ViaService", ["*"])
            }
            _ => self.named_contents(&lower_case).unwrap_or_else(Scope::anything),
        };
        if name == "*" {
            self.policy.note(format!("{action} is allowed, because {} lists it", ty.name));
        }
        self.policy.allow([action], scope);
    }

    fn roles(&mut self, action: &str) -> Scope {
        let (address, named) = (&self.resource.address, roles::named_in(self.fields));
        if named.iter().any(|arn| arn.ends_with(":role/*")) {
            self.policy.note(format!(
                "{action} is allowed on every role, because the files do not name the one that {address} uses. Give that \
                 role a role_name, a role_name_prefix or a path"
            ));
        }
        if matches!(self.fields.get("iam_instance_profile"), Some(Value::String(_))) {
            self.policy
                .note(format!("if the instance profile of {address} is not in these stacks, add {action} on its role"));
        }
        Scope::of(named)
    }

    /// The object or secret that this resource is, if the files say which and the action is about it.
    fn named_contents(&self, action: &str) -> Option<Scope> {
        let arns = match (self.resource.address.ty.path(), action) {
            ("s3.Object", _) => {
                let bucket = format!("arn:*:s3:::{}", Some(self.text(&["bucket"])).filter(|name| name != "*")?);
                vec![if action.contains("list") { bucket } else { format!("{bucket}/{}", self.text(&["key"])) }]
            }
            ("secretsmanager.Secret" | "secretsmanager.SecretValue", "secretsmanager:getsecretvalue") => {
                let arn =
                    Some(secret_arn(&self.text(&["secret_id", "id"]))).filter(|arn| !arn.contains(":secret:*"))?;
                Vec::from_iter(BTreeSet::from([format!("{}-??????", arn.trim_end_matches("-??????")), arn]))
            }
            _ => return None,
        };
        Some(Scope::of(arns))
    }

    /// The first of these attributes that is set, as a pattern.
    fn text(&self, names: &[&str]) -> String {
        names.iter().find_map(|name| self.fields.get(*name)).map_or_else(|| "*".to_owned(), pattern)
    }
}
