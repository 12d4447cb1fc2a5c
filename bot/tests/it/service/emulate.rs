//! Our App authentication against `emulate`, a GitHub stand-in that we did not write.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Stdio};

use carina_bot::forge::{ForgeError, IssueText, Issues};
use carina_bot::github::{App, AppClient, Host, PERMISSIONS};
use carina_testkit::github::private_key_pem;
use carina_testkit::process::wait_until;
use serde_json::json;

use super::world::World;

struct Emulate {
    process: Child,
    url: String,
}

impl Emulate {
    fn start(world: &World) -> Emulate {
        let permissions = std::collections::BTreeMap::from(PERMISSIONS.map(|(name, level, _)| (name, level)));
        let seed = json!({ "github": {
            "users": [{ "login": "acme" }],
            "repos": [{ "owner": "acme", "name": "infra", "auto_init": true, "private": true }],
            "apps": [{
                "app_id": 4242, "slug": "carina", "name": "Carina", "private_key": private_key_pem(), "permissions": permissions,
                "installations": [{ "installation_id": 7, "account": "acme", "repository_selection": "all" }],
            }],
        }});
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut emulate = world.program(&std::env::var("CARINA_TEST_EMULATE").expect("CARINA_TEST_EMULATE to name it"));
        emulate.args(["start", "--service", "github", "--host", "127.0.0.1", "--port", &port.to_string(), "--seed"]);
        let process = emulate.arg(world.write("seed.json", &seed.to_string())).stdout(Stdio::null()).spawn().unwrap();
        let emulate = Emulate { process, url: format!("http://127.0.0.1:{port}") };
        wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        emulate
    }

    fn client(&self, app_id: &str) -> AppClient {
        let host = Host { url: self.url.clone(), api_url: self.url.clone() };
        AppClient::new(&host, App::new(app_id, private_key_pem().as_bytes()).unwrap()).unwrap()
    }
}

impl Drop for Emulate {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[tokio::test]
#[ignore = "needs emulate; scripts/test-peers installs it"]
async fn the_apps_key_gets_a_token_that_writes_as_the_app() {
    let world = World::new();
    let emulate = Emulate::start(&world);
    assert!(matches!(emulate.client("1").profile().await, Err(ForgeError::Rejected(_))));

    let client = emulate.client("4242");
    assert_eq!(client.profile().await.unwrap().slug, "carina");
    let installation = client.installations().await.unwrap()[0].id;
    let github = client.repository(installation, &"acme/infra".to_owned().try_into().unwrap());
    assert_eq!(github.default_branch().await.unwrap(), "main");
    let text = IssueText { title: "Drift".to_owned(), body: "<!-- marker -->\nWords.".to_owned() };
    let number = github.open_issue(&text).await.unwrap();
    assert_eq!(github.our_open_issues().await.unwrap()[0].text, text);
    github.close_issue(number, "Gone.").await.unwrap();
    assert!(github.our_open_issues().await.unwrap().is_empty());
}
