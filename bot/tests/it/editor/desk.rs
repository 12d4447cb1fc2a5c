//! A stack with a module and an upstream, open in an editor.

use std::path::PathBuf;

use carina_testkit::editor::{Editor, cursor_in};
use serde_json::Value as Json;

use crate::stack::Project;

const NETWORK: &str = "
let vpc = awscc.ec2.Vpc { cidr_block = '10.0.0.0/16' }
let subnet = awscc.ec2.Subnet { vpc_id = vpc.vpc_id  cidr_block = '10.0.1.0/24' }
let public = awscc.ec2.RouteTable { vpc_id = vpc.vpc_id }
let private = awscc.ec2.RouteTable { vpc_id = vpc.vpc_id }
let way_out = awscc.ec2.Route { route_table_id = public.route_table_id  destination_cidr_block = '0.0.0.0/0' }
awscc.ec2.SubnetRouteTableAssociation {
  subnet_id = subnet.subnet_id  route_table_id = private.route_table_id
  directives { depends_on = [way_out] }
}
";
pub const MODULE: &str = "arguments {
  app: String
  days: Int { default = 14  description = 'How long to keep logs' }
}
let group = awscc.logs.LogGroup { log_group_name = app  retention_in_days = days }
attributes { arn = group.arn }
";
const UPSTREAM: &str = "provider awscc { region = 'eu-west-1' }\nexports { zone = 'a'  owner: String = 'b' }\n";
pub const USES: &str =
    "let logs = use { source = '../löggs module' }\nlet core = upstream_state { source = '../core' }\n";

pub struct Desk {
    pub project: Project,
    pub editor: Editor,
    pub main: PathBuf,
    pub module: PathBuf,
}

impl Desk {
    pub fn new() -> Desk {
        let project = Project::new();
        project.write("").write_file("app/network.crn", NETWORK);
        project.write_file("löggs module/main.crn", MODULE).write_file("core/main.crn", UPSTREAM);
        let real = |path| project.path(path).canonicalize().unwrap();
        let (main, module) = (real("app/main.crn"), real("löggs module/main.crn"));
        let mut editor = Editor::start(project.command("lsp"));
        editor.open(&main, "");
        editor.diagnostics(&main);
        Desk { project, editor, main, module }
    }

    /// Types `marked` into `main.crn`, without saving, and asks at its `‸`.
    pub fn ask(&mut self, method: &str, marked: &str) -> Json {
        let (text, cursor) = cursor_in(marked);
        self.editor.change(&self.main, &text);
        self.editor.ask(method, &self.main, cursor)
    }
}
