//! A service with its dashboard on, and visitors to it.

use std::collections::BTreeSet;

use carina_testkit::aws::{REGION, fetch};
use carina_testkit::github::{CLIENT_ID, CLIENT_SECRET, Edits, MergeStyle, Pull};
use carina_testkit::process::wait_until;
use serde_json::json;

use crate::service::node::Node;
use crate::service::world::{LOG_GROUP, World};

pub const HOST: &str = "carina.test";
pub const URL: &str = "http://carina.test";
pub const APP: &str = "/r/acme/infra/stack?path=app";
pub const SETTINGS: [(&str, &str); 3] = [
    ("CARINA_PUBLIC_URL", URL),
    ("CARINA_GITHUB_CLIENT_ID", CLIENT_ID),
    ("CARINA_GITHUB_CLIENT_SECRET", CLIENT_SECRET),
];

pub struct Site {
    pub world: World,
    pub node: Node,
}

#[derive(Clone)]
pub struct Visitor {
    pub address: String,
    /// As `NAME=VALUE`.
    pub cookies: Vec<String>,
}

pub struct Answer {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub body: String,
}

impl Site {
    pub fn new() -> Self {
        Self::of(World::new(), &[])
    }

    pub fn of(world: World, variables: &[(&str, &str)]) -> Self {
        world.github.add_callback_url(&format!("{URL}/sign-in/callback"));
        Self { node: world.serve_with(&[&SETTINGS, variables].concat()), world }
    }

    pub fn open(&self, edits: &Edits) -> Pull {
        let pull = self.world.repo.open("writer", edits);
        self.node.deliver(&self.world);
        pull
    }

    pub fn merge(&self, pull: &Pull) {
        pull.merge("writer", MergeStyle::Commit);
        self.node.deliver(&self.world);
    }

    /// A merge whose log group someone has made by hand since its plan.
    pub fn fail(&self, name: &str) -> Pull {
        let pull = self.open(&crate::service::world::log_group("app", name));
        self.world.cloud.sandbox.plant(REGION, LOG_GROUP, json!({ "LogGroupName": name })).unwrap();
        self.merge(&pull);
        pull
    }

    pub fn signed_in(&self, login: &str) -> Visitor {
        let mut visitor = Visitor::new(&self.node.address);
        let callback = visitor.authorize("/", login);
        assert_eq!(visitor.keep(&callback).status, 303);
        visitor
    }
}

impl Visitor {
    pub fn new(address: &str) -> Self {
        Self { address: address.to_owned(), cookies: Vec::new() }
    }

    pub fn send(&self, method: &str, path: &str) -> Answer {
        let request = http::Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        answer(request.header("cookie", self.cookies.join("; ")))
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send("GET", path)
    }

    #[track_caller]
    pub fn page(&self, path: &str) -> String {
        let Answer { status, body, .. } = self.get(path);
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    /// What a page shows can be two seconds old.
    pub fn page_with(&self, path: &str, text: &str) -> String {
        let mut page = String::new();
        wait_until(|| {
            page = self.get(path).body;
            page.contains(text)
        });
        page
    }

    /// As [`Visitor::get`], keeping the cookies.
    pub fn keep(&mut self, path: &str) -> Answer {
        let answer = self.get(path);
        for line in answer.headers.get_all("set-cookie") {
            let pair = line.to_str().unwrap().split(';').next().unwrap();
            self.cookies.retain(|old| old.split('=').next() != pair.split('=').next());
            self.cookies.extend(Some(pair.to_owned()).filter(|pair| !pair.ends_with('=')));
        }
        answer
    }

    /// Goes to GitHub as `login`, and gives the path that GitHub sends the browser back to.
    pub fn authorize(&mut self, return_to: &str, login: &str) -> String {
        let on_github = self.keep(&format!("/sign-in?return_to={return_to}")).location();
        let back = answer(http::Request::get(format!("{on_github}&as={login}"))).location();
        back[back.find("/sign-in/").unwrap()..].to_owned()
    }

    /// Every page that links lead to from `starts`, each with its path.
    pub fn crawl(&self, starts: &[&str]) -> Vec<(String, Answer)> {
        let mut waiting = Vec::from_iter(starts.iter().map(ToString::to_string));
        let (mut seen, mut pages) = (BTreeSet::new(), Vec::new());
        while let Some(path) = waiting.pop() {
            if seen.insert(path.clone()) {
                let answer = self.get(&path);
                let links = answer.body.split(" href=\"").skip(1).chain(answer.body.split(" src=\"").skip(1));
                let own = links.filter(|link| link.starts_with("/r/")).map(|link| link.replace("&#38;", "&"));
                waiting.extend(own.map(|link| link.split(['"', '#']).next().unwrap().to_owned()));
                pages.push((path, answer));
            }
        }
        pages
    }
}

impl Answer {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub fn location(&self) -> String {
        assert_eq!(self.status, 303, "{}", self.body);
        self.header("location").to_owned()
    }
}

fn answer(request: http::request::Builder) -> Answer {
    let (head, body) = fetch(request.body(Vec::new()).unwrap()).into_parts();
    Answer { status: head.status.as_u16(), headers: head.headers, body: String::from_utf8(body).unwrap() }
}
