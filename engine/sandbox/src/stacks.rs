//! CloudFormation's `ListStacks` and `ListStackResources`. No template is run: a stack has the resources that a test has
//! planted in its `Resources` property, each as CloudFormation would summarise it.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use crate::cloud_control::Session;
use crate::side_services::escape;
use crate::store::Failure;

const STACK: &str = "AWS::CloudFormation::Stack";
/// Small, so that a client that reads only the first page is found out.
const PER_PAGE: usize = 3;

pub(crate) fn answer(session: &Session, body: &[u8]) -> rusqlite::Result<Result<String, Failure>> {
    let form: BTreeMap<String, String> = form_urlencoded::parse(body).into_owned().collect();
    let parameter = |name: &str| form.get(name).map_or("", String::as_str);
    let (action, asked) = (parameter("Action"), parameter("StackName"));
    if let Some(failure) =
        session.direct_read("AWS::CloudFormation::StackResources", None, &format!("cloudformation:{action}"))?
    {
        return Ok(Err(failure));
    }
    let stacks = session.store.page(session.caller, STACK, "", u32::MAX)?;
    let mut stacks = stacks.iter().map(|stored| &stored.resource.properties);
    let (list, members) = match action {
        "ListStacks" => {
            ("StackSummaries", stacks.map(|stack| member(stack, &["StackId", "StackName", "StackStatus"])).collect())
        }
        "ListStackResources" => {
            let Some(stack) = stacks.find(|stack| stack["StackName"] == asked || stack["StackId"] == asked) else {
                return Ok(Err(Failure::new("ValidationError", format!("Stack with id {asked} does not exist"))));
            };
            let names = ["LogicalResourceId", "PhysicalResourceId", "ResourceType", "ResourceStatus"];
            let resources = stack["Resources"].as_array().into_iter().flatten();
            ("StackResourceSummaries", Vec::from_iter(resources.map(|resource| member(resource, &names))))
        }
        _ => {
            return Ok(Err(Failure::new(
                "InvalidAction",
                format!("The sandbox does not simulate the action '{action}'"),
            )));
        }
    };
    let page = parameter("NextToken").parse().unwrap_or(0_usize);
    let mut pages = members.chunks(PER_PAGE).skip(page);
    let members = pages.next().unwrap_or_default().concat();
    let next = pages.next().map(|_| format!("<NextToken>{}</NextToken>", page + 1)).unwrap_or_default();
    Ok(Ok(format!(
        "<{action}Response><{action}Result><{list}>{members}</{list}>{next}</{action}Result></{action}Response>"
    )))
}

fn member(properties: &Json, names: &[&str]) -> String {
    let element = |name: &&str| Some(format!("<{name}>{}</{name}>", escape(properties[*name].as_str()?)));
    format!("<member>{}</member>", names.iter().filter_map(element).collect::<String>())
}
