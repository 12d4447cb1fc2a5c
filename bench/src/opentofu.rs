//! OpenTofu's no-change plan, for scale.

use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

use crate::measure::{self, Cost};

/// The state is written here, since OpenTofu's apply of 10,000 resources would outlast all the other benchmarks.
pub fn applied(size: usize) -> anyhow::Result<TempDir> {
    let (mut files, mut rows) = (String::new(), Vec::new());
    for n in 0..size {
        let source = (n % 2 == 1).then(|| format!("terraform_data.r{}", n - 1));
        let input = source.as_ref().map_or("\"value\"".to_owned(), |source| format!("{source}.output"));
        files += &format!("resource \"terraform_data\" \"r{n}\" {{\n  input = {input}\n}}\n");
        let value = json!({ "value": "value", "type": "string" });
        let attributes = json!({ "id": n.to_string(), "input": value, "output": value, "triggers_replace": null });
        rows.push(json!({
            "mode": "managed",
            "type": "terraform_data",
            "name": format!("r{n}"),
            "provider": "provider[\"terraform.io/builtin/terraform\"]",
            "instances": [{ "schema_version": 0, "attributes": attributes, "dependencies": Vec::from_iter(source) }],
        }).to_string());
    }
    let dir = tempfile::tempdir()?;
    let state = format!(r#"{{"version":4,"serial":1,"lineage":"a","outputs":{{}},"resources":[{}]}}"#, rows.join(","));
    std::fs::write(dir.path().join("main.tf"), files)?;
    std::fs::write(dir.path().join("terraform.tfstate"), state)?;
    Ok(dir)
}

/// The exit code shows that the state is that of the files.
pub fn no_change_plan(dir: &TempDir) -> anyhow::Result<Cost> {
    let mut plan = Command::new("tofu");
    plan.args(["plan", "-refresh=false", "-detailed-exitcode"]).current_dir(dir.path());
    measure::run(&mut plan, 0)
}
