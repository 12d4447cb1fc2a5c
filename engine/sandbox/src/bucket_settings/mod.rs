//! S3's calls for the settings of a bucket that Cloud Control made, and `HeadBucket`.
//!
//! A setting is kept as the XML that was put. Those that others depend on are kept in the bucket's properties instead,
//! where Cloud Control reads and writes them too.

mod rules;

use carina_schema::BucketSetting::{self, *};
use http::{HeaderValue, Method, Request};
use roxmltree::{Document, Node};
use serde_json::{Value as Json, json};

use crate::cloud_control::Session;
use crate::direct::{Direct, Protocol, Stop, detail, refuse, set_detail};
use crate::protocol::Reply;
use crate::store::{Store, Stored};
use crate::{Action, Place};

const BUCKET: &str = "AWS::S3::Bucket";
const SWITCHES: [&str; 4] = ["BlockPublicAcls", "BlockPublicPolicy", "IgnorePublicAcls", "RestrictPublicBuckets"];

struct Kind {
    setting: BucketSetting,
    /// The key in the query string.
    key: &'static str,
    /// What follows `AWS::S3::Bucket` in the log and in faults.
    name: &'static str,
    root: &'static str,
    /// The error for a bucket without it. A setting with none cannot be deleted, and reads as an empty root.
    absent: Option<&'static str>,
}

/// A part of a lifecycle configuration that travels as a header. A put without it goes back to the default.
const SMALLEST_MOVED: &str = "x-amz-transition-default-minimum-object-size";

#[rustfmt::skip]
const KINDS: [Kind; 12] = {
    const fn kind(setting: BucketSetting, key: &'static str, name: &'static str, root: &'static str, absent: Option<&'static str>) -> Kind {
        Kind { setting, key, name, root, absent }
    }
    [
        kind(Acl, "acl", "Acl", "AccessControlPolicy", None),
        kind(Cors, "cors", "CorsConfiguration", "CORSConfiguration", Some("NoSuchCORSConfiguration")),
        kind(Encryption, "encryption", "ServerSideEncryptionConfiguration", "ServerSideEncryptionConfiguration", Some("ServerSideEncryptionConfigurationNotFoundError")),
        kind(Lifecycle, "lifecycle", "LifecycleConfiguration", "LifecycleConfiguration", Some("NoSuchLifecycleConfiguration")),
        kind(Logging, "logging", "Logging", "BucketLoggingStatus", None),
        kind(Notification, "notification", "NotificationConfiguration", "NotificationConfiguration", None),
        kind(ObjectLock, "object-lock", "ObjectLockConfiguration", "ObjectLockConfiguration", Some("ObjectLockConfigurationNotFoundError")),
        kind(Ownership, "ownershipControls", "OwnershipControls", "OwnershipControls", Some("OwnershipControlsNotFoundError")),
        kind(PublicAccessBlock, "publicAccessBlock", "PublicAccessBlock", "PublicAccessBlockConfiguration", Some("NoSuchPublicAccessBlockConfiguration")),
        kind(Replication, "replication", "ReplicationConfiguration", "ReplicationConfiguration", Some("ReplicationConfigurationNotFoundError")),
        kind(Versioning, "versioning", "Versioning", "VersioningConfiguration", None),
        kind(Website, "website", "WebsiteConfiguration", "WebsiteConfiguration", Some("NoSuchWebsiteConfiguration")),
    ]
};

pub(crate) fn serve(session: &Session, request: &Request<Vec<u8>>) -> rusqlite::Result<Option<Reply>> {
    let name = request.uri().path().trim_matches('/');
    if name.contains('/') {
        return Ok(None);
    }
    let bucket = Bucket::find(session.store, name)?;
    if request.method() == Method::HEAD {
        return head(session, name, bucket).map(Some);
    }
    let query: Vec<_> = form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).collect();
    let Some(kind) = KINDS.iter().find(|kind| query.iter().any(|(key, _)| key == kind.key)) else { return Ok(None) };
    let was_put = bucket.as_ref().map(|bucket| bucket.kept(kind.setting)).transpose()?.flatten().is_some();
    let action = match *request.method() {
        Method::GET => Action::Read,
        Method::PUT if was_put => Action::Update,
        Method::PUT => Action::Create,
        Method::DELETE if kind.absent.is_some() && kind.setting != ObjectLock => Action::Delete,
        _ => return Ok(None),
    };
    let body = String::from_utf8_lossy(request.body());
    let document = (request.method() == Method::PUT).then(|| json!(body));
    let type_name = &format!("{BUCKET}{}", kind.name);
    let call = Direct { protocol: Protocol::S3, action, type_name, identifier: Some(name), document };
    let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok());
    let reply = call.respond(session, || {
        let mut bucket = reached(bucket, session.caller)?;
        if header("x-amz-expected-bucket-owner").is_some_and(|owner| owner != session.caller.account) {
            return refuse(403, "AccessDenied", "Access Denied");
        }
        let is_summed = |name: &str| name == "content-md5" || name.starts_with("x-amz-checksum-");
        match action {
            Action::Read => {
                let mut response = Protocol::S3.response(200, bucket.get(kind)?);
                let smallest =
                    detail(session.store, bucket.stored.id, SMALLEST_MOVED)?.filter(|_| kind.setting == Lifecycle);
                if let Some(Ok(smallest)) = smallest.map(HeaderValue::try_from) {
                    response.headers_mut().insert(SMALLEST_MOVED, smallest);
                }
                return Ok(response);
            }
            Action::Delete => bucket.delete(kind.setting)?,
            _ if kind.setting != Notification && !request.headers().keys().any(|name| is_summed(name.as_str())) => {
                return refuse(400, "InvalidRequest", "Missing required header for this request: Content-MD5");
            }
            _ if kind.setting == Acl => {
                let acl = header("x-amz-acl").unwrap_or_default();
                rules::check_acl(&bucket, acl)?;
                bucket.keep(Acl, acl)?;
            }
            _ => bucket.put(kind, &body)?,
        }
        if kind.setting == Lifecycle {
            let smallest = header(SMALLEST_MOVED).unwrap_or("all_storage_classes_128K");
            set_detail(session.store, bucket.stored.id, SMALLEST_MOVED, smallest)?;
        }
        Ok(Protocol::S3.response(200, String::new()))
    });
    reply.map(Some)
}

fn head(session: &Session, name: &str, bucket: Option<Bucket>) -> rusqlite::Result<Reply> {
    let region = bucket.as_ref().and_then(|bucket| HeaderValue::from_str(&bucket.place().region).ok());
    let call = Direct {
        protocol: Protocol::S3,
        action: Action::Read,
        type_name: BUCKET,
        identifier: Some(name),
        document: None,
    };
    let mut reply = call.run(session, || reached(bucket, session.caller).map(|_| String::new()))?;
    if let Reply::Sent(response) = &mut reply {
        response.body_mut().clear();
        response
            .headers_mut()
            .extend(region.map(|region| (http::HeaderName::from_static("x-amz-bucket-region"), region)));
    }
    Ok(reply)
}

fn reached<'a>(bucket: Option<Bucket<'a>>, caller: &Place) -> Result<Bucket<'a>, Stop> {
    match bucket {
        None => refuse(404, "NoSuchBucket", "The specified bucket does not exist"),
        Some(bucket) if bucket.place().region != caller.region => {
            refuse(301, "PermanentRedirect", "The bucket must be addressed using the endpoint of its region")
        }
        Some(bucket) if bucket.place().account != caller.account => refuse(403, "AccessDenied", "Access Denied"),
        Some(bucket) => Ok(bucket),
    }
}

struct Bucket<'a> {
    store: Store<'a>,
    stored: Stored,
}

impl<'a> Bucket<'a> {
    fn find(store: Store<'a>, name: &str) -> rusqlite::Result<Option<Bucket<'a>>> {
        Ok(store.resource_anywhere(BUCKET, name)?.map(|stored| Bucket { store, stored }))
    }

    fn place(&self) -> &Place {
        &self.stored.resource.place
    }

    fn property(&self, pointer: &str) -> Option<&Json> {
        self.stored.resource.properties.pointer(pointer)
    }

    /// What was last put, or an empty text after a delete.
    fn kept(&self, setting: BucketSetting) -> rusqlite::Result<Option<String>> {
        detail(self.store, self.stored.id, &format!("{setting:?}"))
    }

    fn keep(&self, setting: BucketSetting, text: &str) -> rusqlite::Result<()> {
        set_detail(self.store, self.stored.id, &format!("{setting:?}"), text)
    }

    fn versioning(&self) -> Option<&str> {
        self.property("/VersioningConfiguration/Status")?.as_str()
    }

    fn is_locked(&self) -> bool {
        self.property("/ObjectLockEnabled") == Some(&json!(true))
    }

    /// A new bucket has ACLs switched off.
    fn ownership(&self) -> rusqlite::Result<Option<&str>> {
        let default = self.kept(Ownership)?.is_none().then_some("BucketOwnerEnforced");
        Ok(self.property("/OwnershipControls/Rules/0/ObjectOwnership").and_then(Json::as_str).or(default))
    }

    /// A new bucket has every switch on.
    fn blocks(&self, switch: &str) -> rusqlite::Result<Option<bool>> {
        let default = self.kept(PublicAccessBlock)?.is_none().then_some(true);
        Ok(self.property("/PublicAccessBlockConfiguration").map(|switches| switches[switch] == true).or(default))
    }

    fn get(&self, kind: &Kind) -> Result<String, Stop> {
        let kept = self.kept(kind.setting)?.filter(|text| !text.is_empty());
        let content = match (kind.setting, kept) {
            (Acl, acl) => Some(grants(acl.as_deref().unwrap_or("private"))),
            (Versioning, _) => self.versioning().map(|status| element("Status", status)),
            (Ownership, _) => self.ownership()?.map(|ownership| element("Rule", element("ObjectOwnership", ownership))),
            (PublicAccessBlock, _) => {
                let switch = |name| Ok(self.blocks(name)?.map(|is_on| element(name, is_on)));
                SWITCHES.into_iter().map(switch).collect::<rusqlite::Result<Option<String>>>()?
            }
            (_, Some(xml)) => return Ok(xml),
            (Encryption, None) => {
                let by_default = element("ApplyServerSideEncryptionByDefault", element("SSEAlgorithm", "AES256"));
                Some(element("Rule", by_default + &element("BucketKeyEnabled", false)))
            }
            (ObjectLock, None) => self.is_locked().then(|| element("ObjectLockEnabled", "Enabled")),
            (_, None) => None,
        };
        match (content, kind.absent) {
            (None, Some(code)) => refuse(404, code, "The specified configuration does not exist"),
            (content, _) => Ok(element(kind.root, content.unwrap_or_default())),
        }
    }

    fn put(&mut self, kind: &Kind, xml: &str) -> Result<(), Stop> {
        let document = Document::parse(xml).ok().filter(|document| document.root_element().has_tag_name(kind.root));
        let Some(document) = document else { return rules::malformed() };
        let root = document.root_element();
        rules::check(self, kind.setting, root)?;
        let property = match kind.setting {
            Versioning => json!({"Status": text(root, "Status")}),
            Ownership => json!({"Rules": [{"ObjectOwnership": text(root, "ObjectOwnership")}]}),
            PublicAccessBlock => SWITCHES.map(|name| (name, text(root, name) == Some("true"))).into_iter().collect(),
            _ => json!(true),
        };
        self.set_property(kind.setting, Some(property))?;
        Ok(self.keep(kind.setting, &as_s3_keeps_it(kind.setting, root, xml))?)
    }

    fn delete(&mut self, setting: BucketSetting) -> rusqlite::Result<()> {
        self.set_property(setting, None)?;
        self.keep(setting, "")
    }

    fn set_property(&mut self, setting: BucketSetting, value: Option<Json>) -> rusqlite::Result<()> {
        let name = match setting {
            Versioning => "VersioningConfiguration",
            Ownership => "OwnershipControls",
            PublicAccessBlock => "PublicAccessBlockConfiguration",
            ObjectLock => "ObjectLockEnabled",
            _ => return Ok(()),
        };
        if let Some(properties) = self.stored.resource.properties.as_object_mut() {
            properties.remove(name);
            properties.extend(value.map(|value| (name.to_owned(), value)));
        }
        self.store.set_properties(self.stored.id, &self.stored.resource.properties)
    }
}

/// S3 makes up an ID for a rule that has none, and writes a filter's name with a capital.
fn as_s3_keeps_it(setting: BucketSetting, root: Node, xml: &str) -> String {
    let id = match setting {
        Lifecycle | Replication => "ID",
        Notification => "Id",
        _ => return xml.to_owned(),
    };
    let mut xml = xml.to_owned();
    for rule in root.children().rev().filter(|rule| rule.first_element_child().is_some() && text(*rule, id).is_none()) {
        let start = rule.first_element_child().map_or(0, |first| first.range().start);
        xml.insert_str(start, &element(id, crate::sample::uuid(&mut fastrand::Rng::new())));
    }
    xml.replace("<Name>prefix<", "<Name>Prefix<").replace("<Name>suffix<", "<Name>Suffix<")
}

fn grants(acl: &str) -> String {
    let grant = |kind: &str, who: String, permission: &str| {
        let namespace = "xmlns:xsi=\"http://www.w3.org/2001/XMLSchema-instance\"";
        let grantee = format!("<Grantee {namespace} xsi:type=\"{kind}\">{who}</Grantee>");
        element("Grant", grantee + &element("Permission", permission))
    };
    let group = |name: &str, permission| {
        grant("Group", element("URI", format!("http://acs.amazonaws.com/groups/global/{name}")), permission)
    };
    let others = match acl {
        "public-read" => group("AllUsers", "READ"),
        "public-read-write" => group("AllUsers", "READ") + &group("AllUsers", "WRITE"),
        "authenticated-read" => group("AuthenticatedUsers", "READ"),
        _ => String::new(),
    };
    let owner = element("ID", "5a4db0c5");
    element("Owner", &owner) + &element("AccessControlList", grant("CanonicalUser", owner, "FULL_CONTROL") + &others)
}

fn element(name: &str, content: impl std::fmt::Display) -> String {
    format!("<{name}>{content}</{name}>")
}

fn all<'a, 'x>(node: Node<'a, 'x>, name: &'static str) -> impl Iterator<Item = Node<'a, 'x>> {
    node.descendants().filter(move |node| node.tag_name().name() == name)
}

fn text<'a>(node: Node<'a, '_>, name: &'static str) -> Option<&'a str> {
    all(node, name).next()?.text()
}
