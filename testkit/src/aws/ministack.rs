//! MiniStack, reached without the product's own client so that it can check that client.

use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::REGION;
use super::server::{Response, send, wait_for};

pub const MINISTACK_ACCOUNT: &str = "000000000000";

const VARIABLE: &str = "CARINA_TEST_MINISTACK";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Tests share one MiniStack, so whatever they make in it needs such a name.
pub fn unique_name(stem: &str) -> String {
    format!("{stem}-{}", uuid::Uuid::new_v4().simple())
}

#[derive(Clone)]
pub struct MiniStack {
    url: String,
    region: &'static str,
}

impl MiniStack {
    /// Panics if there is none: a skipped test would pass unnoticed.
    pub fn from_environment() -> MiniStack {
        let url = std::env::var(VARIABLE).unwrap_or_else(|_| {
            panic!("this test needs MiniStack: run `scripts/test`, or start one and set {VARIABLE} to its URL")
        });
        MiniStack { url: url.trim_end_matches('/').to_owned(), region: REGION }
    }

    /// For looking at what the product made in another region.
    pub fn in_region(self, region: &'static str) -> MiniStack {
        MiniStack { region, ..self }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn new_bucket(&self) -> Bucket {
        let bucket = self.missing_bucket();
        text_of(bucket.call(Method::PUT, "", Vec::new()));
        bucket
    }

    /// A unique name with no bucket behind it yet.
    pub fn missing_bucket(&self) -> Bucket {
        Bucket { name: unique_name("carina"), ministack: self.clone() }
    }

    /// Calls a service with a JSON protocol. `target` is such as `TrentService.Encrypt`.
    pub fn json(&self, service: &str, target: &str, input: &serde_json::Value) -> serde_json::Value {
        let request = self.request(service, Method::POST, "/").header("x-amz-target", target);
        let answer = self.call(request.header("content-type", "application/x-amz-json-1.1"), input.to_string().into());
        serde_json::from_str(&text_of(answer)).expect("JSON from MiniStack")
    }

    /// Calls a service with the query protocol, and returns its XML.
    pub fn query(&self, service: &str, parameters: &[(&str, &str)]) -> String {
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
        let request = self.request(service, Method::POST, "/");
        text_of(self.call(request.header("content-type", "application/x-www-form-urlencoded"), form.into()))
    }

    /// MiniStack routes by the signature's scope, and does not check the signature.
    fn request(&self, service: &str, method: Method, path: &str) -> http::request::Builder {
        let credential = format!("test/20300101/{}/{service}/aws4_request", self.region);
        let authorization = format!("AWS4-HMAC-SHA256 Credential={credential}, SignedHeaders=host, Signature=0");
        http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("authorization", authorization)
    }

    fn call(&self, request: http::request::Builder, body: Vec<u8>) -> Response {
        wait_for(send(request.body(body).expect("a valid request")))
            .unwrap_or_else(|error| panic!("MiniStack does not answer at {}: {error}", self.url))
    }
}

pub struct Bucket {
    pub name: String,
    ministack: MiniStack,
}

impl Bucket {
    pub fn exists(&self) -> bool {
        self.call(Method::HEAD, "", Vec::new()).status().is_success()
    }

    pub fn put(&self, key: &str, body: impl Into<Vec<u8>>) {
        text_of(self.call(Method::PUT, &path_of(key), body.into()));
    }

    pub fn get(&self, key: &str) -> Option<String> {
        let response = self.call(Method::GET, &path_of(key), Vec::new());
        (response.status() != 404).then(|| text_of(response))
    }

    pub fn delete(&self, key: &str) {
        text_of(self.call(Method::DELETE, &path_of(key), Vec::new()));
    }

    pub fn enable_versioning(&self) {
        let xml = "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";
        text_of(self.call(Method::PUT, "?versioning", xml.into()));
    }

    pub fn encrypt_by_default_with(&self, kms_key: &str) {
        let rule = format!("<SSEAlgorithm>aws:kms</SSEAlgorithm><KMSMasterKeyID>{kms_key}</KMSMasterKeyID>");
        let tags = ["ApplyServerSideEncryptionByDefault", "Rule", "ServerSideEncryptionConfiguration"];
        let xml = tags.iter().fold(rule, |inner, tag| format!("<{tag}>{inner}</{tag}>"));
        text_of(self.call(Method::PUT, "?encryption", xml.into()));
    }

    /// The KMS key that an object is stored under, or else its algorithm.
    pub fn encryption_of(&self, key: &str) -> Option<String> {
        let response = self.call(Method::HEAD, &path_of(key), Vec::new());
        let names = ["x-amz-server-side-encryption-aws-kms-key-id", "x-amz-server-side-encryption"];
        names.iter().find_map(|name| Some(response.headers().get(*name)?.to_str().ok()?.to_owned()))
    }

    /// In order.
    pub fn keys(&self) -> Vec<String> {
        let listing = self.setting("list-type=2");
        let listing = roxmltree::Document::parse(&listing).expect("XML from MiniStack");
        let texts = |name: &'static str| {
            listing.descendants().filter(move |node| node.tag_name().name() == name).filter_map(|node| node.text())
        };
        assert!(texts("IsTruncated").all(|text| text == "false"), "{} has more than one page of keys", self.name);
        texts("Key").map(str::to_owned).collect()
    }

    /// Each apply leaves an entry there, under a name that nobody can foresee.
    pub fn keys_but_history(&self) -> Vec<String> {
        self.keys().into_iter().filter(|key| !key.contains("/history/")).collect()
    }

    /// The XML of a subresource, such as `versioning`.
    pub fn setting(&self, name: &str) -> String {
        text_of(self.call(Method::GET, &format!("?{name}"), Vec::new()))
    }

    fn call(&self, method: Method, rest: &str, body: Vec<u8>) -> Response {
        self.ministack.call(self.ministack.request("s3", method, &format!("/{}{rest}", self.name)), body)
    }
}

fn path_of(key: &str) -> String {
    format!("/{}", utf8_percent_encode(key, ESCAPED))
}

fn text_of(response: Response) -> String {
    let text = String::from_utf8_lossy(response.body()).into_owned();
    assert!(response.status().is_success(), "MiniStack answered {}: {text}", response.status());
    text
}
