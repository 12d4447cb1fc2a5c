//! What deserves a reviewer's attention first.

use std::collections::BTreeMap;

use carina_core::plan::{Action, Change, Plan};
use carina_schema::TypeName;

use super::{Explained, Note, Permissions, exposure, mask, policies};
use crate::repo::Settings;

/// The types whose content no apply can bring back, by service.
const HOLD_DATA: [(&str, &[&str]); 37] = [
    ("amazonmq", &["Broker"]),
    ("backup", &["BackupVault", "LogicallyAirGappedBackupVault"]),
    ("cassandra", &["Keyspace", "Table"]),
    ("cloudformation", &["Stack", "StackSet"]),
    ("cloudtrail", &["EventDataStore"]),
    ("codeartifact", &["Domain", "Repository"]),
    ("codecommit", &["Repository"]),
    ("cognito", &["IdentityPool", "UserPool"]),
    ("docdb", &["DbCluster", "GlobalCluster"]),
    ("docdbelastic", &["Cluster"]),
    ("dsql", &["Cluster"]),
    ("dynamodb", &["GlobalTable", "Table"]),
    ("ec2", &["Volume"]),
    ("ecr", &["PublicRepository", "Repository"]),
    ("efs", &["FileSystem"]),
    ("elasticache", &["CacheCluster", "GlobalReplicationGroup", "ReplicationGroup", "ServerlessCache"]),
    ("fsx", &["FileSystem", "Volume"]),
    ("glue", &["Database", "Table"]),
    ("kinesis", &["Stream"]),
    ("kms", &["Key", "ReplicaKey"]),
    ("logs", &["LogGroup"]),
    ("memorydb", &["Cluster"]),
    ("msk", &["Cluster", "ServerlessCluster"]),
    ("neptune", &["DbCluster"]),
    ("neptunegraph", &["Graph"]),
    ("opensearchserverless", &["Collection"]),
    ("opensearchservice", &["Domain"]),
    ("organizations", &["Account", "Organization"]),
    ("rds", &["DbCluster", "DbInstance", "GlobalCluster"]),
    ("redshift", &["Cluster"]),
    ("redshiftserverless", &["Namespace"]),
    ("s3", &["Bucket"]),
    ("s3express", &["DirectoryBucket"]),
    ("s3tables", &["Table", "TableBucket"]),
    ("secretsmanager", &["Secret"]),
    ("sqs", &["Queue"]),
    ("timestream", &["Database", "InfluxDbInstance", "Table"]),
];

impl Explained {
    /// Adds to `notes` what each change risks.
    pub fn new(exact: Plan, mut notes: Vec<Note>, settings: &Settings) -> Self {
        let mut shown = exact.clone();
        mask(&mut shown);
        notes.resize_with(shown.changes.len(), Note::default);
        for (change, note) in shown.changes.iter().zip(&mut notes) {
            note.loses_data = destroys(change) && holds_data(&change.address.ty, settings);
            note.policy_changes = policies::changes(change);
            note.exposures = exposure::opened_by(change, &note.policy_changes);
        }
        Self { exact, shown, notes, upstreams: BTreeMap::new(), permissions: Permissions::default() }
    }
}

pub fn destroys(change: &Change) -> bool {
    matches!(change.action, Action::Delete { .. } | Action::Replace { .. })
}

/// Whether a change waits for `--allow-destroy`.
pub fn needs_leave(change: &Change, removes_stack: bool, settings: &Settings) -> bool {
    destroys(change) && (removes_stack || holds_data(&change.address.ty, settings))
}

fn holds_data(ty: &TypeName, settings: &Settings) -> bool {
    let built_in = HOLD_DATA.iter().any(|(service, types)| *service == ty.service() && types.contains(&ty.resource()));
    settings.holds_data(ty, built_in)
}
