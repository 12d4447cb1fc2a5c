//! `aws.s3.Object`, and the types that copy one.
//!
//! It has no schema in AWS, since most of it is ours: which file to send, and the digest that stands for its bytes.

use std::sync::LazyLock;
use std::time::Duration;

use serde::Deserialize;

use crate::facts::{Facts, FieldName};
use crate::{
    Bounds, Handler, Handlers, PathPattern, Pattern, ProviderKind, ResourceType, Shape, StringShape, TypeName,
};

pub const PATH: &str = "s3.Object";

pub const BUCKET: &str = "bucket";
pub const KEY: &str = "key";
pub const CONTENT: &str = "content";
pub const SOURCE: &str = "source";
pub const ARCHIVE: &str = "archive";
pub const CONTENT_TYPE: &str = "content_type";
pub const CACHE_CONTROL: &str = "cache_control";
/// Loading works this and the manifest out, so they are read-only and yet compared like what is written.
pub const DIGEST: &str = "digest";
pub const MANIFEST: &str = "manifest";
pub const ETAG: &str = "etag";
pub const VERSION_ID: &str = "version_id";
/// Of a type that copies an object: the digest of what it last took. It is never sent.
pub const OBJECT_DIGEST: &str = "object_digest";

/// Goes before secret content in its digest. Making a text secret thus uploads it again, without its plain digest.
pub const BEFORE_SECRET: &str = "secret:";

/// Where a type names an object that AWS copies when the resource is written, and never looks at again.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CopiedObject {
    /// The top-level struct that has the two fields.
    pub attribute: String,
    pub bucket: String,
    pub key: String,
}

pub fn is_object(name: &TypeName) -> bool {
    name.provider() == ProviderKind::Aws && name.path() == PATH
}

pub fn copied_by(name: &TypeName) -> Option<&'static CopiedObject> {
    Facts::of(name).first(|facts| facts.copies_object.as_ref())
}

/// The attribute that names the resource whose code this type keeps for good, as a function's version does.
pub fn frozen_by(name: &TypeName) -> Option<&'static str> {
    Facts::of(name).first(|facts| facts.freezes_code_of.as_deref())
}

/// The bucket and the key, from `bucket|key` or `s3://bucket/key`. A bucket's name has neither separator.
pub fn split_identifier(identifier: &str) -> Option<(&str, &str)> {
    let parts = identifier.strip_prefix("s3://").map_or_else(|| identifier.split_once('|'), |url| url.split_once('/'));
    parts.filter(|(bucket, key)| !bucket.is_empty() && !bucket.contains(['/', '|']) && !key.is_empty())
}

/// An `import`'s id as state spells it.
pub fn imported_identifier(name: &TypeName, id: String) -> String {
    match split_identifier(&id).filter(|_| is_object(name)) {
        Some((bucket, key)) => format!("{bucket}|{key}"),
        None => id,
    }
}

pub(crate) fn build(name: &TypeName) -> ResourceType {
    static NEW_WITH_EACH_UPLOAD: LazyLock<[FieldName; 2]> =
        LazyLock::new(|| [ETAG, VERSION_ID].map(|name| FieldName(name.to_owned())));
    let handler = |permissions: &[&str]| Handler {
        timeout: Duration::from_secs(15 * 60),
        permissions: permissions.iter().map(|action| (*action).to_owned()).collect(),
    };
    // Without `s3:ListBucket`, S3 answers "forbidden" for an object that is not there.
    let write = handler(&["s3:PutObject", "s3:GetObject", "s3:ListBucket"]);
    let mut ty = ResourceType {
        managed: true,
        primary_identifier: [BUCKET, KEY].map(PathPattern::attribute).into(),
        handlers: Handlers {
            create: write.clone(),
            read: handler(&["s3:GetObject", "s3:ListBucket"]),
            update: Some(write),
            delete: handler(&["s3:ListBucketVersions", "s3:DeleteObject", "s3:DeleteObjectVersion"]),
            list: None,
        },
        docs_url: "https://docs.aws.amazon.com/AmazonS3/latest/API/API_PutObject.html".to_owned(),
        changed_by_updates: NEW_WITH_EACH_UPLOAD.iter().collect(),
        ..ResourceType::empty(name)
    };
    let text = |min, max, pattern| {
        let (length, pattern) = (Bounds { min: Some(min), max: Some(max) }, Some(Pattern::new(pattern)));
        Shape::String(StringShape { length, pattern, ..StringShape::default() })
    };
    for (part, shape) in [(BUCKET, text(3, 255, "^[A-Za-z0-9._-]+$")), (KEY, text(1, 1024, r"^[^\x00-\x1f\x7f]+$"))] {
        ty.add_attribute(part, shape).required = true;
        ty.create_only.insert(&PathPattern::attribute(part));
    }
    // They are HTTP headers, which lose the spaces at their ends.
    for header in [CONTENT_TYPE, CACHE_CONTROL] {
        ty.add_attribute(header, text(1, 1024, "^[!-~]([ -~]*[!-~])?$"));
    }
    let bodies = [CONTENT, SOURCE, ARCHIVE];
    bodies.iter().for_each(|body| _ = ty.add_attribute(body, Shape::string()));
    ty.structs[0].exactly_one_of.push(bodies.map(str::to_owned).into());
    ty.write_only.insert(&PathPattern::attribute(CONTENT));
    [DIGEST, MANIFEST, ETAG, VERSION_ID].iter().for_each(|output| ty.add_output(output, Shape::string()));
    ty
}

/// New bytes under the same key change nothing that AWS is sent, so the digest is what makes the plan differ.
pub(crate) fn add_object_digest(ty: &mut ResourceType, copied: &CopiedObject) {
    let path = PathPattern::attribute(OBJECT_DIGEST);
    ty.add_attribute(OBJECT_DIGEST, Shape::string());
    ty.write_only.insert(&path);
    ty.sent_only_when_changed.insert(&path);
    if ty.create_only.has_attribute(&copied.attribute) {
        ty.create_only.insert(&path);
    }
}
