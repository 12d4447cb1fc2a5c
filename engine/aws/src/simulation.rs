//! Asks IAM whether a principal may do what a plan needs.

use carina_core::provider::{CloudError, Denial};

use crate::query_api::{QueryApi, parameters};
use crate::session::Session;

const ACTIONS_PER_CALL: usize = 100;

pub(crate) async fn denied_actions(
    session: &Session,
    principal_arn: Option<&str>,
    actions: &[String],
    resources: &[String],
) -> Result<Vec<Denial>, CloudError> {
    let principal = match principal_arn {
        Some(arn) => arn.to_owned(),
        None => own_principal(session).await?,
    };
    let iam = QueryApi::iam(session.config.clone());
    let numbered = |list: &str, values: &[String]| -> Vec<(String, String)> {
        values.iter().zip(1..).map(|(value, position)| (format!("{list}.member.{position}"), value.clone())).collect()
    };
    let mut denials: Vec<Denial> = Vec::new();
    for actions in actions.chunks(ACTIONS_PER_CALL) {
        let asked = [
            parameters([("PolicySourceArn", &principal)]),
            numbered("ActionNames", actions),
            numbered("ResourceArns", resources),
        ];
        for page in iam.pages("SimulatePrincipalPolicy", asked.concat(), "Marker").await? {
            for result in
                page.members("EvaluationResults").filter(|result| result.text_of("EvalDecision") != Some("allowed"))
            {
                let action = result.text_of("EvalActionName").unwrap_or_default();
                let explicit = result.text_of("EvalDecision") == Some("explicitDeny");
                let missing_context = result.members("MissingContextValues").next().is_some();
                // With several resources there is a result for each.
                match denials.iter_mut().find(|denial| denial.action == action) {
                    Some(denial) => {
                        (denial.explicit, denial.missing_context) =
                            (denial.explicit || explicit, denial.missing_context && missing_context)
                    }
                    None => denials.push(Denial { action: action.to_owned(), explicit, missing_context }),
                }
            }
        }
    }
    Ok(denials)
}

/// IAM simulates users and roles, not sessions. A session's ARN lacks its role's path, so the role is looked up.
async fn own_principal(session: &Session) -> Result<String, CloudError> {
    let caller = session.caller().await?;
    let Some((head, role_and_session)) = caller.arn.split_once(":assumed-role/") else { return Ok(caller.arn.clone()) };
    let role = role_and_session.split('/').next().unwrap_or(role_and_session);
    let read = session.cloud.get("AWS::IAM::Role", role).await.ok().flatten();
    let arn = read.and_then(|properties| properties["Arn"].as_str().map(str::to_owned));
    Ok(arn.unwrap_or_else(|| format!("{}:role/{role}", head.replacen(":sts:", ":iam:", 1))))
}
