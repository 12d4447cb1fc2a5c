//! Which row is which resource, when names do not say.

use super::project::{Project, steps};

#[test]
fn a_loop_of_unknown_size_says_what_it_may_lose_and_a_saved_plan_stops_before_that() {
    let project = Project::with(
        "let zone = awscc.route53.HostedZone { name = 'example.com' }
         let logs = for server in zone.name_servers { awscc.logs.LogGroup { log_group_name = server } }",
    );
    project.edit(".com", ".org").run("plan --out saved.json").ends(0, &["may be changed or deleted"]);
    project.run("apply saved.json").ends(2, &["the saved plan does not have"]);
    assert_eq!(steps(&project.writes()), ["Create HostedZone"]);
    project.apply();
}
