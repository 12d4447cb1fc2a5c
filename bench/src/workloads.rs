//! Configurations of any size.

pub const PROVIDER: &str = "provider awscc {\n  region = aws.Region.us_east_1\n}\n";

/// Log groups, and a parameter for each that refers to it.
pub fn half_with_references(size: usize) -> String {
    let pair = |n| {
        format!(
            "let group_{n} = awscc.logs.LogGroup {{\n  log_group_name    = '/app/{n}'\n  retention_in_days = 7\n}}\n\n\
             awscc.ssm.Parameter {{\n  name  = '/app/{n}'\n  type  = string\n  value = group_{n}.arn\n}}\n\n"
        )
    };
    (0..size / 2).map(pair).collect()
}

/// Queues with no name of any kind, so that only their values can match them to their rows.
pub fn anonymous(size: usize, timeout: u32) -> String {
    let queue = |n| {
        format!(
            "awscc.sqs.Queue {{\n  visibility_timeout = {timeout}\n  tags = {{ Name = 'q{n}', Team = 'a' }}\n}}\n\n"
        )
    };
    (0..size).map(queue).collect()
}

/// Each resource refers to the one after it.
pub fn chain(size: usize) -> String {
    let link = |n: usize| {
        let next = if n + 1 < size { format!("group_{}.arn", n + 1) } else { "'none'".to_owned() };
        format!(
            "let group_{n} = awscc.logs.LogGroup {{\n  log_group_name = 'g{n}'\n  tags = {{ Next = {next} }}\n}}\n\n"
        )
    };
    (0..size).map(link).collect()
}

pub fn tagged(size: usize) -> String {
    let group = |n| {
        format!(
            "let group_{n} = awscc.logs.LogGroup {{\n  log_group_name    = '/app/{n}'\n  retention_in_days = 7\n  \
             tags = {{ Name = 'g{n}', Team = 'a' }}\n}}\n\n"
        )
    };
    (0..size).map(group).collect()
}

/// IAM policies that each allow the same 2,000 actions, which are `action` of their numbers.
pub fn policies(count: usize, action: fn(usize) -> String) -> String {
    let actions = Vec::from_iter((0..2000).map(|n| format!("'{}'", action(n)))).join(", ");
    format!(
        "let actions = [{actions}]\n\
         let all = for i in range(0, {count}) {{\n  awscc.iam.ManagedPolicy {{\n    policy_document = {{\n      \
         version = '2012-10-17'\n      statement = [{{ effect = 'Allow'  action = actions  resource = '*' }}]\n    \
         }}\n  }}\n}}\n"
    )
}
