//! What IAM's simulator found, for a terminal.

use std::fmt;

use crate::review::{MissingPermissions, Permissions};

/// A line for each shortage, or one that says there is none.
impl fmt::Display for Permissions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.denied.is_empty() && self.unsure.is_empty() {
            return writeln!(f, "IAM allows every action that these changes may need.");
        }
        let groups =
            [("IAM denies", &self.denied), ("Could not tell, for want of an ARN, whether IAM allows", &self.unsure)];
        for (heading, missing_permissions) in groups {
            for MissingPermissions { actions, needed_by } in missing_permissions {
                let names: Vec<_> = needed_by.iter().map(ToString::to_string).collect();
                writeln!(f, "{heading} {} for {}", Vec::from_iter(actions.clone()).join(", "), names.join(", "))?;
            }
        }
        writeln!(f, "This is advice: a type lists more actions than any one change needs.")
    }
}
